#include "raft/storage.h"

#include "base/log.h"

#include <errno.h>
#include <stdlib.h>

#define READ_BYTES (512 * KIB)

/* The synced position is recorded once the log has been idle this long, or is this far ahead of the record.
 */
enum { MARK_IDLE_MS = 500, MARK_BUSY_MS = 1000, MARK_RETRY_MS = 10000 };

struct storage {
    struct raft_context *context;
    struct hard_state_encoder encoder;
    struct raft_log log;
    struct hard_state hard_state;
    enum phase durable_phase;

    size_t jobs, saves; /* out in the log queue: all, and those for the hard state */
    uint64_t progress_ms;
    struct list gathered; /* appends that wait to share a sync */
    uint64_t gathered_due_ms;

    struct log_position synced;
    uint64_t unmarked_since_ms; /* NEVER if the store's mark has it */
    bool marking;
};

struct storage *storage_new(struct raft_context *context, struct raft_log log, struct log_position log_end,
                            struct hard_state hard_state, struct hard_state_encoder encoder)
{
    return MUST_NEW(struct storage, context, encoder, log, hard_state, hard_state.phase, .synced = log_end,
                    .unmarked_since_ms = log_end.segment ? 0 : NEVER);
}

void storage_free(struct storage *storage)
{
    for (struct store_job *job; (job = store_job_pop(&storage->gathered));) {
        store_job_free(job);
    }
    raft_log_free(&storage->log);
    free(storage);
}

const struct raft_log *storage_log(const struct storage *storage)
{
    return &storage->log;
}

const struct hard_state *storage_hard_state(const struct storage *storage)
{
    return &storage->hard_state;
}

static void submit_gathered(struct storage *storage)
{
    for (struct store_job *job; (job = store_job_pop(&storage->gathered));) {
        storage->context->submit(storage->context->arg, job);
    }
}

static void submit(struct storage *storage, struct store_job job, bool may_wait)
{
    if (storage->jobs++ == 0) {
        storage->progress_ms = storage->context->now_ms;
    }
    if (list_empty(&storage->gathered)) {
        storage->gathered_due_ms = storage->context->now_ms + GATHER_MS;
    }
    list_append(&storage->gathered, &store_job_new(job)->link);
    if (!may_wait) {
        submit_gathered(storage);
    }
}

void storage_save(struct storage *storage, struct hard_state hard_state)
{
    struct store_job job = {.kind = STORE_SAVE_META};
    storage->hard_state = hard_state;
    storage->encoder.encode(storage->encoder.arg, &hard_state, &job.save_meta);
    storage->saves++;
    submit(storage, job, false);
}

bool storage_is_saving(const struct storage *storage)
{
    return storage->saves > 0;
}

enum phase storage_durable_phase(const struct storage *storage)
{
    return storage->durable_phase;
}

void storage_append(struct storage *storage, struct store_entries entries, uint64_t commit_index,
                    bool may_wait)
{
    ASSERT(entries.all[0]->index > commit_index);
    if (entries.all[0]->index <= storage->log.last) {
        raft_log_truncate(&storage->log, entries.all[0]->index);
    }
    for (size_t i = 0; i < entries.count; i++) {
        raft_log_append(&storage->log, entries.all[i]);
    }
    struct store_job job = {STORE_APPEND, .append = {entries, .commit_index = commit_index},
                            .attempt = storage->log.generation};
    submit(storage, job, may_wait);
}

void storage_reset(struct storage *storage, const struct snapshot_metadata *snapshot)
{
    raft_log_reset(&storage->log, snapshot);
    submit(storage, (struct store_job){STORE_RESET_LOG, .reset_next_index = snapshot->index + 1}, false);
}

void storage_compact(struct storage *storage, uint64_t snapshot_index, uint64_t through)
{
    raft_log_compact(&storage->log, snapshot_index, through);
    if (through > 0) {
        submit(storage, (struct store_job){STORE_COMPACT, .compact_through = through}, false);
    }
}

void storage_note_applied(struct storage *storage, uint64_t index)
{
    raft_log_evict(&storage->log, index);
}

const struct log_entry *storage_entry(struct storage *storage, struct log_reader *reader, uint64_t index)
{
    ASSERT(index >= storage->log.first && index <= storage->log.last);
    struct store_entries *fetched = &reader->fetched;
    uint64_t position = fetched->count > 0 ? index - fetched->all[0]->index : 0;
    /* One that was read before a truncation is still good if it has the term that the log has there. */
    if (position < fetched->count && fetched->all[position]->term == raft_log_term(&storage->log, index)) {
        return fetched->all[position];
    }
    store_entries_free(fetched);
    const struct log_entry *entry = raft_log_cached(&storage->log, index);
    if (entry == NULL && !reader->loading) {
        reader->loading = true;
        submit(storage,
               (struct store_job){STORE_READ_ENTRIES, .read_entries = {index, .bytes = READ_BYTES},
                                  .arg = reader},
               false);
    }
    return entry;
}

bool storage_is_syncing(const struct storage *storage)
{
    return storage->jobs > 0 && list_empty(&storage->gathered);
}

bool storage_is_stalled(const struct storage *storage)
{
    const struct raft_context *context = storage->context;
    return storage->jobs > 0 &&
           context->now_ms - storage->progress_ms > 2 * (uint64_t)context->election_timeout_ms;
}

void storage_job_done(struct storage *storage, struct store_job *job)
{
    storage->jobs--;
    storage->progress_ms = storage->context->now_ms;
    if (job->error && (job->kind != STORE_READ_ENTRIES || job->error->code != ENOENT)) {
        /* After a failed sync the kernel may have dropped the pages, so trying again would prove nothing. */
        raft_fail(storage->context, "%s", job->error->text);
    } else if (job->kind == STORE_READ_ENTRIES) {
        struct log_reader *reader = job->arg;
        store_entries_free(&reader->fetched);
        *reader = (struct log_reader){job->read_entries.entries, .loading = false};
        job->read_entries.entries = (struct store_entries){0};
    } else if (job->kind == STORE_SAVE_META && --storage->saves == 0) {
        storage->durable_phase = storage->hard_state.phase;
    } else if (job->kind == STORE_APPEND) {
        const struct store_entries *entries = &job->append.entries;
        storage->synced = job->append.synced;
        storage->unmarked_since_ms = MIN(storage->unmarked_since_ms, storage->context->now_ms);
        /* Otherwise these entries have been replaced since, and their successors are not durable yet. */
        if (job->attempt == storage->log.generation) {
            storage->log.durable = MAX(storage->log.durable, entries->all[entries->count - 1]->index);
        }
    }
}

static void mark_saved(void *arg, struct store_job *job)
{
    struct storage *storage = arg;
    storage->marking = false;
    if (job->error) {
        storage->unmarked_since_ms = storage->context->now_ms + MARK_RETRY_MS;
        log_warn("could not record how far the log is synced, and will try again: %s", job->error->text);
    }
}

static bool mark_is_due(const struct storage *storage)
{
    uint64_t now_ms = storage->context->now_ms;
    uint64_t since_ms = storage->unmarked_since_ms;
    return since_ms != NEVER && !storage->marking && storage->hard_state.ensemble_id != 0 &&
           now_ms >= since_ms + MARK_IDLE_MS &&
           now_ms >= MIN(storage->progress_ms + MARK_IDLE_MS, since_ms + MARK_BUSY_MS);
}

uint64_t storage_run(struct storage *storage)
{
    if (mark_is_due(storage)) {
        struct log_mark mark = {storage->hard_state.ensemble_id, storage->synced};
        storage->marking = true;
        storage->unmarked_since_ms = NEVER;
        raft_submit(storage->context, (struct store_job){STORE_SAVE_MARK, .save_mark = mark,
                                                         .done = mark_saved, .arg = storage});
    }
    if (storage->context->now_ms >= storage->gathered_due_ms) {
        submit_gathered(storage);
    }
    return list_empty(&storage->gathered) ? NEVER : storage->gathered_due_ms;
}
