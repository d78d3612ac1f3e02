/* A reader skips what follows the fields that it knows, in a request, a reply and each row. */
#include "wire/manage.h"

void manage_request_put(struct buf *out, const struct manage_request *request)
{
    buf_put_u8(out, (uint8_t)request->kind);
    buf_put_u64(out, request->target);
    buf_put_u32(out, request->amount);
    buf_put_u8(out, request->is_brief);
    buf_put_sized(out, request->cursor);
    buf_put_sized(out, request->key);
    if (manage_is_of_past(request->kind)) {
        past_question_put(out, &request->past);
    }
}

bool manage_request_decode(struct slice bytes, struct manage_request *request)
{
    struct reader in = reader_of(bytes);
    request->kind = reader_u8(&in);
    request->target = reader_u64(&in);
    request->amount = reader_u32(&in);
    request->is_brief = reader_bool(&in);
    request->cursor = reader_sized(&in);
    request->key = reader_sized(&in);
    request->past = manage_is_of_past(request->kind) ? past_question_read(&in) : (struct past_question){0};
    return !in.failed;
}

const char *drain_stage_name(enum drain_stage stage)
{
    static const char *const names[] = {
        [DRAIN_UNDER_WAY] = "under way", [DRAIN_DONE] = "done", [DRAIN_SUSPENDED] = "suspended"};
    return (size_t)stage < ARRAY_COUNT(names) ? names[stage] : NULL;
}

static void end_row(struct reader *rows, const struct reader *row)
{
    if (row->failed) {
        reader_fail(rows);
    }
}

void member_row_put(struct buf *rows, const struct member_row *row)
{
    size_t start = buf_begin_sized(rows);
    buf_put_u64(rows, row->id);
    buf_put_u8(rows, row->votes);
    buf_put_u8(rows, row->is_heard);
    buf_put_u8(rows, row->leads);
    buf_put_u8(rows, row->is_missing);
    buf_put_u8(rows, (uint8_t)row->drain);
    buf_put_u32(rows, row->clients);
    buf_end_sized(rows, start);
}

struct member_row member_row_read(struct reader *rows)
{
    struct reader in = reader_of(reader_sized(rows));
    struct member_row row = {.id = reader_u64(&in)};
    row.votes = reader_bool(&in);
    row.is_heard = reader_bool(&in);
    row.leads = reader_bool(&in);
    row.is_missing = reader_bool(&in);
    row.drain = reader_u8(&in);
    row.clients = reader_u32(&in);
    end_row(rows, &in);
    return row;
}

void session_row_put(struct buf *rows, const struct session_row *row)
{
    size_t start = buf_begin_sized(rows);
    buf_put_i64(rows, row->id);
    buf_put_i32(rows, row->timeout_ms);
    buf_put_u8(rows, row->is_evicted);
    buf_put_u64(rows, row->expires_in_ms);
    buf_put_u64(rows, row->ephemerals);
    buf_put_sized(rows, row->lock_nodes);
    buf_put_u8(rows, row->is_partial);
    buf_put_u8(rows, (uint8_t)row->presence);
    buf_put_sized(rows, row->address);
    buf_put_u64(rows, row->server_id);
    buf_put_u64(rows, row->age_ms);
    buf_put_u64(rows, row->watches);
    buf_put_sized(rows, row->users);
    usage_put(rows, row->total);
    rate_put(rows, row->recent);
    buf_end_sized(rows, start);
}

struct session_row session_row_read(struct reader *rows)
{
    struct reader in = reader_of(reader_sized(rows));
    struct session_row row = {.id = reader_i64(&in)};
    row.timeout_ms = reader_i32(&in);
    row.is_evicted = reader_bool(&in);
    row.expires_in_ms = reader_u64(&in);
    row.ephemerals = reader_u64(&in);
    row.lock_nodes = reader_sized(&in);
    row.is_partial = reader_bool(&in);
    uint8_t presence = reader_u8(&in);
    row.presence = presence <= PRESENCE_DISCONNECTED ? presence : PRESENCE_UNKNOWN;
    row.address = reader_sized(&in);
    row.server_id = reader_u64(&in);
    row.age_ms = reader_u64(&in);
    row.watches = reader_u64(&in);
    row.users = reader_sized(&in);
    row.total = usage_read(&in);
    row.recent = rate_read(&in);
    end_row(rows, &in);
    return row;
}

void path_row_put(struct buf *rows, const struct path_row *row)
{
    size_t start = buf_begin_sized(rows);
    buf_put_sized(rows, row->path);
    buf_put_u8(rows, row->is_below);
    rate_put(rows, row->rate);
    buf_end_sized(rows, start);
}

struct path_row path_row_read(struct reader *rows)
{
    struct reader in = reader_of(reader_sized(rows));
    struct path_row row = {.path = reader_sized(&in)};
    row.is_below = reader_bool(&in);
    row.rate = rate_read(&in);
    end_row(rows, &in);
    return row;
}

void size_row_put(struct buf *rows, const struct size_row *row)
{
    size_t start = buf_begin_sized(rows);
    buf_put_sized(rows, row->name);
    buf_put_u8(rows, row->is_readable);
    buf_put_u64(rows, row->nodes);
    buf_put_u64(rows, row->bytes);
    buf_end_sized(rows, start);
}

struct size_row size_row_read(struct reader *rows)
{
    struct reader in = reader_of(reader_sized(rows));
    struct size_row row = {.name = reader_sized(&in)};
    row.is_readable = reader_bool(&in);
    row.nodes = reader_u64(&in);
    row.bytes = reader_u64(&in);
    end_row(rows, &in);
    return row;
}

void manage_reply_put(struct buf *out, enum manage_kind kind, const struct manage_reply *reply)
{
    buf_put_i32(out, reply->error);
    buf_put_sized(out, reply->reason);
    buf_put_sized(out, reply->members);
    buf_put_sized(out, reply->rows);
    buf_put_sized(out, reply->next);
    buf_put_u64(out, reply->hidden);
    if (manage_is_of_past(kind)) {
        past_span_put(out, &reply->span);
    }
}

static bool rows_are_valid(enum manage_kind kind, struct slice rows)
{
    struct reader in = reader_of(rows);
    while (in.left > 0) {
        if (kind == MANAGE_SESSIONS) {
            (void)session_row_read(&in);
        } else if (kind == MANAGE_PATHS) {
            (void)path_row_read(&in);
        } else if (kind == MANAGE_SIZES) {
            (void)size_row_read(&in);
        } else if (manage_is_of_past(kind)) {
            (void)past_row_read(&in);
        } else {
            (void)member_row_read(&in);
        }
    }
    return !in.failed;
}

bool manage_reply_decode(struct slice bytes, enum manage_kind kind, struct manage_reply *reply)
{
    struct reader in = reader_of(bytes);
    reply->error = reader_i32(&in);
    reply->reason = reader_sized(&in);
    reply->members = reader_sized(&in);
    reply->rows = reader_sized(&in);
    reply->next = reader_sized(&in);
    reply->hidden = reader_u64(&in);
    reply->span = manage_is_of_past(kind) && in.left > 0 ? past_span_read(&in) : (struct past_span){0};
    return !in.failed && rows_are_valid(MANAGE_MEMBERS, reply->members) && rows_are_valid(kind, reply->rows);
}

bool manage_reply_member(const struct manage_reply *reply, uint64_t id, struct member_row *member)
{
    for (struct reader in = reader_of(reply->members); in.left > 0;) {
        *member = member_row_read(&in);
        if (member->id == id) {
            return true;
        }
    }
    return false;
}
