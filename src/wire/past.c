#include "wire/past.h"

static void moment_put(struct buf *out, struct moment moment)
{
    buf_put_u8(out, (uint8_t)moment.kind);
    buf_put_i64(out, moment.value);
}

/* One of the first `count` values of an enum. */
static uint8_t read_below(struct reader *in, unsigned count)
{
    uint8_t value = reader_u8(in);
    if (value >= count) {
        reader_fail(in);
    }
    return in->failed ? 0 : value;
}

static struct moment moment_read(struct reader *in)
{
    struct moment moment = {.kind = read_below(in, MOMENT_AGE + 1)};
    moment.value = reader_i64(in);
    if (moment.value < 0) {
        reader_fail(in);
    }
    return moment;
}

void past_question_put(struct buf *out, const struct past_question *question)
{
    moment_put(out, question->from);
    moment_put(out, question->until);
    buf_put_u8(out, (uint8_t)question->depth);
}

struct past_question past_question_read(struct reader *in)
{
    struct past_question question = {.from = moment_read(in)};
    question.until = moment_read(in);
    question.depth = read_below(in, PAST_SUBTREE + 1);
    return question;
}

void past_span_put(struct buf *out, const struct past_span *span)
{
    buf_put_i64(out, span->zxid);
    buf_put_i64(out, span->reach_ms);
    buf_put_i64(out, span->reach_zxid);
    buf_put_u8(out, span->is_cut);
    buf_put_u8(out, span->has_more);
    buf_put_u64(out, span->further_id);
    buf_put_i64(out, span->further_ms);
}

struct past_span past_span_read(struct reader *in)
{
    struct past_span span = {.zxid = reader_i64(in)};
    span.reach_ms = reader_i64(in);
    span.reach_zxid = reader_i64(in);
    span.is_cut = reader_bool(in);
    span.has_more = reader_bool(in);
    span.further_id = reader_u64(in);
    span.further_ms = reader_i64(in);
    return span;
}

const char *past_change_name(enum past_change change)
{
    static const char *const names[PAST_CHANGES] = {"none",   "create",        "delete",      "setData",
                                                    "setAcl", "createSession", "closeSession"};
    return names[change];
}

const char *past_cause_name(enum past_cause cause)
{
    static const char *const names[PAST_CAUSES] = {"request",      "multi",  "deleteSubtree",
                                                   "closeSession", "expiry", "container",
                                                   "ttl",          "turn",   "reconfig"};
    return names[cause];
}

void past_row_put(struct buf *rows, const struct past_row *row)
{
    size_t start = buf_begin_sized(rows);
    buf_put_sized(rows, row->path);
    buf_put_u8(rows, row->is_readable);
    buf_put_u8(rows, row->is_administered);
    buf_put_sized(rows, row->data);
    buf_put_sized(rows, row->acl);
    wire_put_stat(rows, &row->stat);
    buf_put_u8(rows, (uint8_t)row->mode);
    buf_put_i64(rows, row->ttl_ms);
    buf_put_i32(rows, row->next_sequence);
    buf_put_u8(rows, (uint8_t)row->change);
    if (row->change != PAST_NO_CHANGE) {
        buf_put_u8(rows, (uint8_t)row->cause);
        buf_put_u8(rows, row->is_apaches);
        buf_put_i64(rows, row->zxid);
        buf_put_i64(rows, row->time_ms);
        buf_put_sized(rows, row->top);
        buf_put_u64(rows, row->nodes);
        buf_put_i64(rows, row->author.session_id);
        buf_put_sized(rows, row->author.address);
        buf_put_sized(rows, row->author.users);
    }
    buf_end_sized(rows, start);
}

struct past_row past_row_read(struct reader *rows)
{
    struct reader in = reader_of(reader_sized(rows));
    struct past_row row = {.path = reader_sized(&in)};
    row.is_readable = reader_bool(&in);
    row.is_administered = reader_bool(&in);
    row.data = reader_sized(&in);
    row.acl = reader_sized(&in);
    row.stat = wire_read_stat(&in);
    row.mode = read_below(&in, WIRE_TTL + 1);
    row.ttl_ms = reader_i64(&in);
    row.next_sequence = reader_i32(&in);
    row.change = read_below(&in, PAST_CHANGES);
    if (row.change != PAST_NO_CHANGE) {
        row.cause = read_below(&in, PAST_CAUSES);
        row.is_apaches = reader_bool(&in);
        row.zxid = reader_i64(&in);
        row.time_ms = reader_i64(&in);
        row.top = reader_sized(&in);
        row.nodes = reader_u64(&in);
        row.author.session_id = reader_i64(&in);
        row.author.address = reader_sized(&in);
        row.author.users = reader_sized(&in);
    }
    struct reader acl = reader_of(row.acl);
    (void)wire_read_acl_vector(&acl);
    if (in.failed || row.next_sequence < 0 || (row.acl.data && !reader_done(&acl))) {
        reader_fail(rows);
    }
    return row;
}
