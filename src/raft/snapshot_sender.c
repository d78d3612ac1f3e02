#include "raft/snapshot_sender.h"

#include "base/log.h"

#include <inttypes.h>

enum { CHUNKS_AHEAD_MAX = 4, RETRY_MS = 500 };

struct transfer {
    uint64_t index; /* of the snapshot; 0 while none is being sent */
    uint64_t serial;
    uint64_t deadline_ms; /* for its next progress; with no index, before which none begins */
    uint64_t offset, chunks_sent, chunks_stored;
    bool reading, read_all;
};

struct snapshot_sender {
    const struct raft_context *context;
    const struct storage *storage;
    struct peers *peers;
    struct snapshot_sender_totals totals;
    struct log_limit log_limit;
    struct transfer transfers[PEERS_MAX];
};

struct snapshot_sender *snapshot_sender_new(const struct raft_context *context, const struct storage *storage,
                                            struct peers *peers)
{
    return MUST_NEW(struct snapshot_sender, context, storage, .peers = peers);
}

void snapshot_sender_cancel(struct snapshot_sender *sender, const struct peer *peer)
{
    if (sender->transfers[peer->slot].index != 0) {
        sender->transfers[peer->slot] = (struct transfer){0};
    }
}

static void give_up(struct snapshot_sender *sender, const struct peer *peer, const char *why)
{
    if (log_limit_allows(&sender->log_limit, sender->context->now_ms)) {
        log_warn("the snapshot for server %" PRIu64 " will be sent again: %s", peer->id, why);
    }
    sender->transfers[peer->slot] = (struct transfer){.deadline_ms = sender->context->now_ms + RETRY_MS};
}

static void chunk_read(void *arg, struct store_job *job)
{
    struct snapshot_sender *sender = arg;
    const struct store_read_chunk *read = &job->read_chunk;
    PEERS_EACH (peer, sender->peers) {
        struct transfer *transfer = &sender->transfers[peer->slot];
        if (transfer->serial == job->attempt && job->error) {
            give_up(sender, peer, job->error->text);
            sender->totals.unreadable++;
        } else if (transfer->serial == job->attempt) {
            struct snapshot_chunk chunk = {transfer->index, transfer->serial, transfer->chunks_sent++,
                                           read->last, buf_slice(&read->bytes)};
            transfer->reading = false;
            transfer->read_all = read->last;
            transfer->offset = read->offset;
            peers_send(sender->peers, peer->id,
                       (struct message){MESSAGE_SNAPSHOT, storage_hard_state(sender->storage)->term,
                                        .snapshot = chunk});
        }
    }
}

void snapshot_sender_run(struct snapshot_sender *sender, const struct peer *peer)
{
    const struct raft_context *context = sender->context;
    struct transfer *transfer = &sender->transfers[peer->slot];
    if (transfer->index == 0) {
        if (context->now_ms < transfer->deadline_ms) {
            return;
        }
        *transfer = (struct transfer){storage_log(sender->storage)->snapshot_index, ++sender->totals.begun,
                                      .deadline_ms = context->now_ms + context->catch_up_timeout_ms};
        log_info("server %" PRIu64 " is further behind than the log reaches; sending it a snapshot",
                 peer->id);
    }
    if (context->now_ms >= transfer->deadline_ms) {
        give_up(sender, peer, "it made no progress for initLimit ticks");
    } else if (!transfer->reading && !transfer->read_all &&
               transfer->chunks_sent < transfer->chunks_stored + CHUNKS_AHEAD_MAX) {
        transfer->reading = true;
        raft_submit(context, (struct store_job){STORE_READ_CHUNK,
                                                .read_chunk = {transfer->index, .offset = transfer->offset},
                                                .done = chunk_read, sender, transfer->serial});
    }
}

void snapshot_sender_hear_result(struct snapshot_sender *sender, const struct peer *peer,
                                 const struct snapshot_result *result)
{
    struct transfer *transfer = &sender->transfers[peer->slot];
    if (transfer->index == 0 || result->transfer != transfer->serial) {
        return;
    }
    if (result->refused) {
        give_up(sender, peer, "it could not take it in");
    } else if (result->chunks_stored > transfer->chunks_stored &&
               result->chunks_stored <= transfer->chunks_sent) {
        transfer->chunks_stored = result->chunks_stored;
        transfer->deadline_ms = sender->context->now_ms + sender->context->catch_up_timeout_ms;
    }
}

uint64_t snapshot_sender_progress(const struct snapshot_sender *sender, const struct peer *peer)
{
    const struct transfer *transfer = &sender->transfers[peer->slot];
    return transfer->index != 0 ? 1 + transfer->chunks_stored : 0;
}

uint64_t snapshot_sender_oldest(const struct snapshot_sender *sender)
{
    uint64_t oldest = UINT64_MAX;
    PEERS_EACH (peer, sender->peers) {
        uint64_t index = sender->transfers[peer->slot].index;
        oldest = index != 0 ? MIN(oldest, index) : oldest;
    }
    return oldest;
}

struct snapshot_sender_totals snapshot_sender_totals(const struct snapshot_sender *sender)
{
    return sender->totals;
}
