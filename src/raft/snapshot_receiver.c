/* libraft hears of the snapshot only when it is whole and durable, so the install itself is one step. Storing
 * it before that is safe: it holds only what is committed, and recovery drops a log that does not lead up to
 * it. */
#include "raft/snapshot_receiver.h"

#include "base/log.h"

#include <errno.h>
#include <inttypes.h>

/* A sound leader stays a few chunks ahead. */
enum { JOBS_MAX = 64 };

struct snapshot_receiver {
    struct raft_context *context;
    const struct storage *storage;
    struct peers *peers;
    struct engine *engine;
    struct snapshot_restorer restorer;
    struct log_limit log_limit;
    size_t jobs;
    uint64_t attempt; /* rises when one ends, so that its late jobs are ignored */
    struct reception {
        bool active, complete;
        uint64_t from, term, transfer, index;
        uint64_t chunks_received, chunks_stored, deadline_ms;
    } current;
    struct snapshot_metadata snapshot; /* once it is complete */
};

struct snapshot_receiver *snapshot_receiver_new(struct raft_context *context, const struct storage *storage,
                                                struct peers *peers, struct engine *engine)
{
    return MUST_NEW(struct snapshot_receiver, context, storage, peers, .engine = engine);
}

void snapshot_receiver_listen(struct snapshot_receiver *receiver, struct snapshot_restorer restorer)
{
    receiver->restorer = restorer;
}

bool snapshot_receiver_is_active(const struct snapshot_receiver *receiver)
{
    return receiver->current.active;
}

static void answer(struct snapshot_receiver *receiver, uint64_t to, uint64_t term,
                   struct snapshot_result result)
{
    peers_send(receiver->peers, to,
               (struct message){MESSAGE_SNAPSHOT_RESULT, term, .snapshot_result = result});
}

static void end(struct snapshot_receiver *receiver)
{
    receiver->current.active = false;
    receiver->attempt++;
    receiver->restorer.end(receiver->restorer.arg);
}

static void abandon(struct snapshot_receiver *receiver, const char *why)
{
    const struct reception *current = &receiver->current;
    if (log_limit_allows(&receiver->log_limit, receiver->context->now_ms)) {
        log_warn("dropped the snapshot from server %" PRIu64 ": %s", current->from, why);
    }
    answer(receiver, current->from, current->term,
           (struct snapshot_result){current->transfer, .refused = true});
    raft_submit(receiver->context,
                (struct store_job){STORE_DROP_SNAPSHOT, .drop_snapshot = STORE_SNAPSHOT_RECEIVED});
    end(receiver);
}

static void install(struct snapshot_receiver *receiver, uint64_t bytes)
{
    const struct snapshot_metadata *snapshot = &receiver->snapshot;
    if (raft_log_term(storage_log(receiver->storage), snapshot->index) == snapshot->term) {
        engine_commit(receiver->engine, snapshot->index); /* Our log has it after all, so it will stay. */
    } else if (snapshot->index <= engine_commit_index(receiver->engine)) {
        abandon(receiver, "it contradicts what is committed");
        return;
    }
    if (engine_install(receiver->engine, receiver->current.from, receiver->current.term, snapshot)) {
        receiver->restorer.install(receiver->restorer.arg, bytes);
    }
    end(receiver);
}

static void job_done(void *arg, struct store_job *job)
{
    struct snapshot_receiver *receiver = arg;
    struct reception *current = &receiver->current;
    receiver->jobs--;
    if (job->attempt != receiver->attempt) {
        return;
    }
    if (job->error) {
        abandon(receiver, job->error->text);
    } else if (job->kind == STORE_FINISH_SNAPSHOT) {
        install(receiver, job->finish_snapshot.size);
    } else {
        answer(receiver, current->from, current->term,
               (struct snapshot_result){current->transfer, .chunks_stored = ++current->chunks_stored});
    }
}

static void submit(struct snapshot_receiver *receiver, struct store_job job)
{
    job.done = job_done;
    job.arg = receiver;
    job.attempt = receiver->attempt;
    receiver->jobs++;
    raft_submit(receiver->context, job);
}

static int take_chunk(struct snapshot_receiver *receiver, const struct snapshot_chunk *chunk,
                      struct error *err)
{
    struct reception *current = &receiver->current;
    if (chunk->number != current->chunks_received || chunk->index != current->index ||
        receiver->jobs >= JOBS_MAX) {
        return error_invalid(err, "a chunk came out of turn");
    }
    if (receiver->restorer.feed(receiver->restorer.arg, chunk, &receiver->snapshot, err)) {
        return err->code;
    }
    if (chunk->last && receiver->snapshot.term > current->term) {
        return error_invalid(err, "it is from a later term than its sender's");
    }
    struct store_job write = {STORE_WRITE_CHUNK, .write_chunk = {STORE_SNAPSHOT_RECEIVED,
                                                                 .first = current->chunks_received++ == 0}};
    buf_put_slice(&write.write_chunk.bytes, chunk->bytes);
    submit(receiver, write);
    if (chunk->last) {
        submit(receiver,
               (struct store_job){STORE_FINISH_SNAPSHOT,
                                  .finish_snapshot = {STORE_SNAPSHOT_RECEIVED, .index = current->index}});
    }
    current->complete = chunk->last;
    current->deadline_ms = receiver->context->now_ms + receiver->context->catch_up_timeout_ms;
    return 0;
}

void snapshot_receiver_hear_chunk(struct snapshot_receiver *receiver, uint64_t from,
                                  const struct message *message)
{
    struct reception *current = &receiver->current;
    const struct snapshot_chunk *chunk = &message->snapshot;
    bool known = current->active && current->term == message->term && current->transfer == chunk->transfer;
    if (from != engine_leader(receiver->engine) ||
        message->term != storage_hard_state(receiver->storage)->term || (!known && chunk->number != 0) ||
        chunk->index <= storage_log(receiver->storage)->snapshot_index) {
        answer(receiver, from, message->term, (struct snapshot_result){chunk->transfer, .refused = true});
        return;
    }
    if (!known) {
        end(receiver);
        *current = (struct reception){true, .from = from, message->term, chunk->transfer, chunk->index};
        receiver->restorer.begin(receiver->restorer.arg);
        log_info("receiving a snapshot from server %" PRIu64, from);
    } else if (chunk->number < current->chunks_received || current->complete) {
        return;
    }
    struct error err;
    int rc = take_chunk(receiver, chunk, &err);
    if (rc == ENOTSUP) {
        raft_fail(receiver->context, "server %" PRIu64 " leads, and %s", from, err.text);
    } else if (rc != 0) {
        abandon(receiver, err.text);
    }
}

void snapshot_receiver_run(struct snapshot_receiver *receiver)
{
    const struct reception *current = &receiver->current;
    if (current->active && current->term != storage_hard_state(receiver->storage)->term) {
        abandon(receiver, "it no longer leads");
    } else if (current->active && receiver->context->now_ms >= current->deadline_ms) {
        abandon(receiver, "it made no progress for initLimit ticks");
    }
}
