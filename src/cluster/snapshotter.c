#include "cluster/snapshotter.h"

#include "base/log.h"

#include <inttypes.h>

enum { JOBS_MAX = 4, RETRY_MS = 10000, OVERDUE_PERCENT = 150 };

struct snapshotter {
    const struct raft_parts *raft;
    const struct machine *machine;
    const struct statuses *statuses;
    const struct cluster_options *options;
    const struct cluster_host *host;
    struct cluster_metrics *metrics;

    enum { IDLE, WALKING, WALKED, FINISHING } stage;
    uint64_t index, attempt, started_ms;
    size_t jobs;

    bool requested;
    uint64_t unreadable_mended; /* how many of the sender's failed reads a new snapshot has answered */
    uint64_t retry_ms;
    uint64_t waiting_since_ms; /* for its turn, with no peer taking one */
    int64_t zxid;              /* this and the sizes are of the last one that was begun */
    uint64_t snapshot_bytes, log_bytes;
};

struct snapshotter *snapshotter_new(const struct raft_parts *raft, const struct machine *machine,
                                    const struct statuses *statuses, const struct cluster_options *options,
                                    const struct cluster_host *host, struct cluster_metrics *metrics)
{
    return MUST_NEW(struct snapshotter, raft, machine, statuses, options, host, .metrics = metrics);
}

void snapshotter_note_leap(struct snapshotter *snapshotter)
{
    snapshotter->zxid = state_zxid(snapshotter->machine->state);
}

void snapshotter_start_from(struct snapshotter *snapshotter, uint64_t snapshot_bytes, uint64_t log_bytes)
{
    snapshotter->snapshot_bytes = snapshot_bytes;
    snapshotter->log_bytes = log_bytes;
    snapshotter_note_leap(snapshotter);
}

void snapshotter_note_entry(struct snapshotter *snapshotter, const struct log_entry *entry)
{
    snapshotter->log_bytes += sizeof *entry + entry->size;
}

void snapshotter_request(struct snapshotter *snapshotter)
{
    snapshotter->requested = true;
}

uint64_t snapshotter_newest_bytes(const struct snapshotter *snapshotter)
{
    return snapshotter->snapshot_bytes;
}

bool snapshotter_is_busy(const struct snapshotter *snapshotter)
{
    return snapshotter->stage != IDLE;
}

bool snapshotter_has_just_failed(const struct snapshotter *snapshotter)
{
    return snapshotter->raft->context->now_ms < snapshotter->retry_ms;
}

void snapshotter_abandon(struct snapshotter *snapshotter)
{
    if (snapshotter->stage == WALKING) {
        state_snapshot_abandon(snapshotter->machine->state);
    }
    if (snapshotter->stage != IDLE) {
        raft_submit(snapshotter->raft->context,
                    (struct store_job){STORE_DROP_SNAPSHOT, .drop_snapshot = STORE_SNAPSHOT_OWN});
        snapshotter->stage = IDLE;
        snapshotter->attempt++;
    }
}

static void finish(struct snapshotter *snapshotter, uint64_t bytes)
{
    const struct raft_parts *raft = snapshotter->raft;
    snapshotter->stage = IDLE;
    snapshotter->unreadable_mended = snapshot_sender_totals(raft->sender).unreadable;
    if (snapshotter->index == raft->log->snapshot_index) {
        log_info("wrote the snapshot at zxid 0x%" PRIx64 " again", (uint64_t)snapshotter->zxid);
        return;
    }
    snapshotter->snapshot_bytes = bytes;
    engine_snapshot_taken(raft->engine, snapshotter->index);

    uint64_t took_ms = raft->context->now_ms - snapshotter->started_ms;
    histogram_add(&snapshotter->metrics->snapshot_ms, took_ms, 1);
    snapshotter->metrics->snapshot_zxid = snapshotter->zxid;
    snapshotter->metrics->snapshot_time_ms = snapshotter->host->wall_clock_ms(snapshotter->host->arg);
    log_info("took a snapshot at zxid 0x%" PRIx64 ": %" PRIu64 " bytes in %" PRIu64 " ms",
             (uint64_t)snapshotter->zxid, bytes, took_ms);
}

static void job_done(void *arg, struct store_job *job)
{
    struct snapshotter *snapshotter = arg;
    snapshotter->jobs--;
    if (job->attempt == snapshotter->attempt && job->error) {
        log_warn("could not take a snapshot, and will try again: %s", job->error->text);
        snapshotter_abandon(snapshotter);
        snapshotter->requested = true;
        snapshotter->retry_ms = snapshotter->raft->context->now_ms + RETRY_MS;
    } else if (job->attempt == snapshotter->attempt && job->kind == STORE_FINISH_SNAPSHOT) {
        finish(snapshotter, job->finish_snapshot.size);
    }
}

static void submit(struct snapshotter *snapshotter, struct store_job job)
{
    job.done = job_done;
    job.arg = snapshotter;
    job.attempt = snapshotter->attempt;
    snapshotter->jobs++;
    raft_submit(snapshotter->raft->context, job);
}

/* A commit needs only a majority, so snapshots that are taken one after another delay none. The lowest id
 * goes first. Each other leaves a heartbeat for every voter ahead of it to say that it has begun. */
static bool has_its_turn(struct snapshotter *snapshotter, bool wanted)
{
    const struct raft_parts *raft = snapshotter->raft;
    uint64_t ahead = 0;
    PEERS_EACH (peer, raft->peers) {
        if (wanted && peers_answers(raft->peers, peer->id) &&
            configuration_votes(raft_log_configuration(raft->log), peer->id)) {
            wanted = !snapshotter->statuses->by_slot[peer->slot].snapshotting;
            ahead += peer->id < raft->context->id;
        }
    }
    if (!wanted) {
        snapshotter->waiting_since_ms = raft->context->now_ms;
    }
    return wanted &&
           raft->context->now_ms - snapshotter->waiting_since_ms >= ahead * raft->context->heartbeat_ms;
}

/* How far the log has grown since the last snapshot, in percent of the nearest limit. */
static uint64_t growth_percent(const struct snapshotter *snapshotter)
{
    const struct cluster_options *options = snapshotter->options;
    uint64_t bytes = MAX(options->snapshot_bytes_min, snapshotter->snapshot_bytes);
    bytes = options->snapshot_bytes_max != 0 ? MIN(bytes, options->snapshot_bytes_max) : bytes;
    uint64_t writes = (uint64_t)(state_zxid(snapshotter->machine->state) - snapshotter->zxid);
    return MAX(100 * snapshotter->log_bytes / bytes,
               options->snapshot_writes != 0 ? 100 * MIN(writes, UINT32_MAX) / options->snapshot_writes : 0);
}

static bool is_due(struct snapshotter *snapshotter)
{
    const struct machine *machine = snapshotter->machine;
    uint64_t growth = growth_percent(snapshotter);
    bool wanted =
        has_its_turn(snapshotter, growth >= 100) || growth >= OVERDUE_PERCENT || snapshotter->requested;
    bool is_newer = machine->applied > snapshotter->raft->log->snapshot_index;
    bool unreadable =
        snapshot_sender_totals(snapshotter->raft->sender).unreadable > snapshotter->unreadable_mended;
    return (unreadable || (wanted && is_newer)) && machine->ensemble_id != 0 &&
           machine->seed_loader == NULL && machine->unfinished_write_session_id == 0 &&
           !snapshotter_has_just_failed(snapshotter) &&
           !snapshot_receiver_is_active(snapshotter->raft->receiver);
}

bool snapshotter_run(struct snapshotter *snapshotter, bool may_begin)
{
    const struct machine *machine = snapshotter->machine;
    if (snapshotter->stage == IDLE && is_due(snapshotter) && may_begin) {
        struct store_job header = {STORE_WRITE_CHUNK, .write_chunk = {STORE_SNAPSHOT_OWN, .first = true}};
        snapshotter->stage = WALKING;
        snapshotter->index = machine->applied;
        snapshotter->started_ms = snapshotter->raft->context->now_ms;
        snapshotter->requested = false;
        snapshotter_start_from(snapshotter, snapshotter->snapshot_bytes, 0);
        state_snapshot_begin(machine->state);
        snapshot_encode_header(machine, snapshotter->raft->log, &header.write_chunk.bytes);
        submit(snapshotter, header);
    }
    if (snapshotter->stage == WALKING && snapshotter->jobs < JOBS_MAX) {
        struct store_job chunk = {STORE_WRITE_CHUNK, .write_chunk.file = STORE_SNAPSHOT_OWN};
        bool more = state_snapshot_next(machine->state, snapshotter->options->snapshot_chunk_bytes,
                                        &chunk.write_chunk.bytes);
        snapshotter->stage = more ? WALKING : WALKED;
        submit(snapshotter, chunk);
    }
    /* Commits run ahead of our own disk, and a snapshot must not. */
    if (snapshotter->stage == WALKED && snapshotter->raft->log->durable >= snapshotter->index) {
        snapshotter->stage = FINISHING;
        submit(snapshotter,
               (struct store_job){STORE_FINISH_SNAPSHOT,
                                  .finish_snapshot = {STORE_SNAPSHOT_OWN, .index = snapshotter->index}});
    }
    return snapshotter->stage == WALKING && snapshotter->jobs < JOBS_MAX;
}
