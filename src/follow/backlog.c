#include "follow/backlog.h"

enum { STALL_MS = 500, STAND_IN_MS = 10000 };

struct record {
    int64_t zxid;
    uint64_t added_ms;
    struct slice step; /* the body of a FOLLOW_STEP_TRANSACTION */
};

static struct record read_record(struct reader *in)
{
    struct record record;
    record.zxid = reader_i64(in);
    record.added_ms = reader_u64(in);
    record.step = reader_sized(in);
    return record;
}

void backlog_restart(struct backlog *backlog, int64_t zxid)
{
    queue_free(&backlog->records);
    *backlog = (struct backlog){.start_zxid = zxid, .end_zxid = zxid};
}

void backlog_add(struct backlog *backlog, int64_t previous, const struct transaction *transaction,
                 uint64_t now_ms)
{
    struct buf *out = &backlog->records.buf;
    buf_put_i64(out, transaction->zxid);
    buf_put_u64(out, now_ms);
    size_t start = buf_begin_sized(out);
    buf_put_i64(out, previous);
    buf_put_slice(out, transaction->payload);
    buf_end_sized(out, start);
    backlog->progress_ms = backlog->count++ == 0 ? now_ms : backlog->progress_ms;
    backlog->end_zxid = transaction->zxid;
}

bool backlog_is_ahead(const struct backlog *backlog, const struct state *state)
{
    return backlog->start_zxid > state_zxid(state);
}

uint64_t backlog_age_ms(const struct backlog *backlog, uint64_t now_ms)
{
    struct reader in = reader_of(queue_peek(&backlog->records));
    return backlog->count > 0 ? now_ms - read_record(&in).added_ms : 0;
}

static void drop_through(struct backlog *backlog, int64_t zxid, uint64_t now_ms)
{
    struct reader rest = reader_of(queue_peek(&backlog->records));
    for (struct reader in = rest; in.left > 0 && read_record(&in).zxid <= zxid; rest = in) {
        backlog->count--;
        backlog->progress_ms = now_ms;
    }
    size_t bytes = queue_length(&backlog->records) - rest.left;
    queue_drop(&backlog->records, bytes);
    backlog->proposed_bytes -= MIN(backlog->proposed_bytes, bytes);
    if (backlog->count == 0 && backlog->records.buf.cap > MIB) {
        queue_free(&backlog->records);
    }
}

void backlog_run(struct backlog *backlog, const struct relay_parts *parts)
{
    uint64_t now_ms = parts->raft->context->now_ms;
    drop_through(backlog, state_zxid(parts->machine->state), now_ms);
    if (backlog->count == 0 || backlog_is_ahead(backlog, parts->machine->state) ||
        election_leader(parts->raft->election) == NO_SERVER) {
        backlog->progress_ms = now_ms;
        return;
    }
    if (now_ms - backlog->progress_ms > STALL_MS) {
        backlog->proposes_until_ms = now_ms + STAND_IN_MS;
    }
    if (!election_leads(parts->raft->election) && now_ms >= backlog->proposes_until_ms) {
        return;
    }
    struct reader in = reader_of(slice_from(queue_peek(&backlog->records), backlog->proposed_bytes));
    while (in.left > 0 && steps_have_room(parts)) {
        steps_propose(parts, FOLLOW_STEP_TRANSACTION, read_record(&in).step);
    }
    backlog->proposed_bytes = queue_length(&backlog->records) - in.left;
}
