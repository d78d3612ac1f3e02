#include "raft/proposals.h"

#include <stdlib.h>

/* Past these, proposals are dropped and their servers send them again. */
#define QUEUED_BYTES_MAX (64 * MIB)
#define UNSYNCED_BYTES_MAX (64 * MIB)

/* Commits are slow once this many in a row have each taken this long. */
enum { SLOW_STREAK = 8, SLOW_COMMIT_MS = 4 };

struct proposals {
    const struct raft_context *context;
    const struct raft_log *log;
    const struct hard_state *hard_state;
    struct engine *engine;
    struct store_entries queue;
    size_t queued_bytes;
    uint64_t first_index;
    uint64_t earlier_submit;              /* the last index before the newest submit */
    uint64_t timed_index, timed_since_ms; /* of the submit whose commit is being timed; the index may be 0 */
    unsigned slow_streak;
};

struct proposals *proposals_new(const struct raft_context *context, const struct storage *storage,
                                struct engine *engine)
{
    return MUST_NEW(struct proposals, context, storage_log(storage), storage_hard_state(storage),
                    .engine = engine);
}

void proposals_free(struct proposals *proposals)
{
    store_entries_free(&proposals->queue);
    free(proposals);
}

static void enqueue(struct proposals *proposals, uint8_t type, struct slice head, struct slice body)
{
    store_entries_add(&proposals->queue, log_entry_new(0, proposals->hard_state->term, type, head, body));
    proposals->queued_bytes += sizeof(struct log_entry) + head.len + body.len;
}

static void empty_queue(struct proposals *proposals, uint64_t earlier_submit)
{
    store_entries_free(&proposals->queue);
    proposals->queued_bytes = 0;
    proposals->earlier_submit = earlier_submit;
}

void proposals_leader_changed(struct proposals *proposals, bool leads)
{
    empty_queue(proposals, 0);
    proposals->timed_index = 0;
    proposals->first_index = proposals->log->last + 1;
    if (leads) {
        /* libraft adds one only sometimes, and would accept a change of configuration before it. */
        enqueue(proposals, ENTRY_NO_OP, SLICE_NULL, SLICE_NULL);
    }
}

uint64_t proposals_first_index(const struct proposals *proposals)
{
    return proposals->first_index;
}

bool proposals_add(struct proposals *proposals, struct slice head, struct slice body)
{
    bool has_room = proposals->queued_bytes < QUEUED_BYTES_MAX;
    if (has_room) {
        enqueue(proposals, ENTRY_COMMAND, head, body);
    }
    return has_room;
}

size_t proposals_queued_bytes(const struct proposals *proposals)
{
    return proposals->queued_bytes;
}

/* Alone, since a refused batch with a configuration in it leaves phantom entries in libraft. */
bool proposals_change_configuration(struct proposals *proposals, const struct configuration *configuration)
{
    struct log_entry *entry = raft_log_configuration_entry(configuration, proposals->hard_state->term);
    bool submitted = engine_submit(proposals->engine, &(struct store_entries){&entry, 1});
    log_entry_release(entry);
    return submitted;
}

/* Where commits are quick, two submits are in flight at most: one being synced, and one for the disks to
 * start on at once. That makes for large batches. On slow disks or links, the wait would cost more than they
 * save. */
static bool has_room(struct proposals *proposals)
{
    uint64_t commit_index = engine_commit_index(proposals->engine);
    if (proposals->timed_index != 0 && commit_index >= proposals->timed_index) {
        bool slow = proposals->context->now_ms - proposals->timed_since_ms >= SLOW_COMMIT_MS;
        proposals->slow_streak = slow ? MIN(proposals->slow_streak + 1, SLOW_STREAK) : 0;
        proposals->timed_index = 0;
    }
    return proposals->slow_streak == SLOW_STREAK || commit_index >= proposals->earlier_submit;
}

void proposals_run(struct proposals *proposals, bool paused)
{
    uint64_t last = proposals->log->last;
    bool may_submit = (has_room(proposals) && !paused) || last < proposals->first_index;
    if (may_submit && proposals->queue.count > 0 && proposals->log->cache_bytes < UNSYNCED_BYTES_MAX &&
        engine_submit(proposals->engine, &proposals->queue)) {
        empty_queue(proposals, last);
        if (proposals->timed_index == 0) {
            proposals->timed_index = proposals->log->last;
            proposals->timed_since_ms = proposals->context->now_ms;
        }
    }
}
