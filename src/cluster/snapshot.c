/* Taking snapshots, a chunk a turn. One is due when the log has grown by the size of the last, so their cost
 * per write is the same for any tree. */
#include "cluster/internal.h"

enum { JOBS_MAX = 4, RETRY_MS = 10000, OVERDUE_PERCENT = 150 };

static void submit(struct cluster *cluster, struct store_job *job)
{
    job->draft = STORE_DRAFT_OWN;
    job->index = cluster->snapshotter.index;
    job->tag = cluster->snapshotter.serial;
    cluster->snapshotter.jobs++;
    disk_submit(cluster, job);
}

void snapshot_abandon(struct cluster *cluster)
{
    struct snapshotter *snapshotter = &cluster->snapshotter;
    if (snapshotter->index == 0) {
        return;
    }
    if (snapshotter->walking) {
        state_snapshot_abandon(cluster->machine->state);
    }
    submit(cluster, store_job_new(STORE_DROP_DRAFT));
    snapshotter->index = 0;
    snapshotter->serial++;
    snapshotter->walking = snapshotter->committing = false;
}

void snapshot_start_from(struct cluster *cluster, uint64_t bytes)
{
    cluster->snapshotter.log_bytes = 0;
    cluster->snapshotter.last_bytes = bytes;
    cluster->snapshotter.zxid = state_zxid(cluster->machine->state);
}

static void finish(struct cluster *cluster, uint64_t bytes)
{
    struct snapshotter *snapshotter = &cluster->snapshotter;
    uint64_t index = snapshotter->index;
    snapshotter->index = 0;
    snapshotter->committing = false;
    snapshotter->unreadable = false;
    if (index == cluster->journal.snapshot_index) {
        log_info("wrote the snapshot at zxid 0x%" PRIx64 " again", (uint64_t)snapshotter->zxid);
        return;
    }
    snapshotter->last_bytes = bytes;
    engine_snapshot_taken(cluster, index);
    journal_compact(&cluster->journal, index, 0);
    retention_snapshot_taken(cluster);

    uint64_t took_ms = cluster->now_ms - snapshotter->started_ms;
    histogram_add(&cluster->metrics.snapshot_ms, took_ms, 1);
    cluster->metrics.snapshot_zxid = snapshotter->zxid;
    cluster->metrics.snapshot_time_ms = cluster->host.wall_clock_ms(cluster->host.arg);
    log_info("took a snapshot at zxid 0x%" PRIx64 ": %" PRIu64 " bytes in %" PRIu64 " ms",
             (uint64_t)snapshotter->zxid, bytes, took_ms);
}

void snapshot_job_done(struct cluster *cluster, const struct store_job *job)
{
    struct snapshotter *snapshotter = &cluster->snapshotter;
    snapshotter->jobs--;
    if (job->tag != snapshotter->serial) {
        return;
    }
    if (job->error) {
        log_warn("could not take a snapshot, and will try again: %s", job->error->text);
        snapshot_abandon(cluster);
        snapshotter->requested = true;
        snapshotter->retry_ms = cluster->now_ms + RETRY_MS;
    } else if (job->kind == STORE_COMMIT_DRAFT) {
        finish(cluster, job->size);
    }
}

void cluster_request_snapshot(struct cluster *cluster)
{
    cluster->snapshotter.requested = true;
}

/* A commit needs only a majority, so snapshots that are taken one after another delay none. The lowest id
 * goes first. Each other leaves a heartbeat for every voter ahead of it to say that it has begun. */
static bool has_its_turn(struct cluster *cluster, bool wanted)
{
    uint64_t ahead = 0;
    for (size_t i = 0; wanted && i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        if (peer_answers(cluster, peer->id) && roster_votes(current_roster(cluster), peer->id)) {
            wanted = !peer->status.snapshotting;
            ahead += peer->id < own_id(cluster);
        }
    }
    if (!wanted) {
        cluster->snapshotter.waiting_since_ms = cluster->now_ms;
    }
    return wanted &&
           cluster->now_ms - cluster->snapshotter.waiting_since_ms >= ahead * cluster_heartbeat_ms(cluster);
}

/* How far the log has grown since the last snapshot, in percent of the nearest limit. */
static uint64_t growth_percent(const struct cluster *cluster)
{
    const struct snapshotter *snapshotter = &cluster->snapshotter;
    const struct cluster_options *options = &cluster->options;
    uint64_t bytes = MAX(options->snapshot_bytes_min, snapshotter->last_bytes);
    bytes = options->snapshot_bytes_max != 0 ? MIN(bytes, options->snapshot_bytes_max) : bytes;
    uint64_t writes = (uint64_t)(state_zxid(cluster->machine->state) - snapshotter->zxid);
    return MAX(100 * snapshotter->log_bytes / bytes,
               options->snapshot_writes != 0 ? 100 * MIN(writes, UINT32_MAX) / options->snapshot_writes : 0);
}

static bool is_due(struct cluster *cluster)
{
    const struct snapshotter *snapshotter = &cluster->snapshotter;
    uint64_t growth = growth_percent(cluster);
    bool wanted = has_its_turn(cluster, growth >= 100) || growth >= OVERDUE_PERCENT || snapshotter->requested;
    bool is_newer = cluster->machine->applied > cluster->journal.snapshot_index;
    return (snapshotter->unreadable || (wanted && is_newer)) && cluster_has_history(cluster) &&
           cluster->now_ms >= snapshotter->retry_ms && !cluster->receiver.active &&
           cluster->machine->seed_loader == NULL && cluster->retention.check_serial == 0;
}

static void begin(struct cluster *cluster)
{
    struct snapshotter *snapshotter = &cluster->snapshotter;
    snapshotter->index = cluster->machine->applied;
    snapshotter->zxid = state_zxid(cluster->machine->state);
    snapshotter->started_ms = cluster->now_ms;
    snapshotter->log_bytes = 0;
    snapshotter->requested = false;
    snapshotter->walking = true;
    state_snapshot_begin(cluster->machine->state);
    peers_send_status(cluster);

    struct store_job *job = store_job_new(STORE_WRITE_CHUNK);
    job->first = true;
    checkpoint_encode_head(cluster->machine, &cluster->journal, &job->bytes);
    submit(cluster, job);
}

bool snapshot_run(struct cluster *cluster)
{
    struct snapshotter *snapshotter = &cluster->snapshotter;
    if (snapshotter->index == 0 && is_due(cluster)) {
        begin(cluster);
    }
    if (snapshotter->walking && snapshotter->jobs < JOBS_MAX) {
        struct store_job *job = store_job_new(STORE_WRITE_CHUNK);
        snapshotter->walking =
            state_snapshot_next(cluster->machine->state, cluster->options.snapshot_chunk_bytes, &job->bytes);
        submit(cluster, job);
    }
    /* Commits run ahead of our own disk, and libraft must not learn of a snapshot beyond what it stored. */
    if (snapshotter->index != 0 && !snapshotter->walking && !snapshotter->committing &&
        cluster->journal.durable >= snapshotter->index) {
        snapshotter->committing = true;
        submit(cluster, store_job_new(STORE_COMMIT_DRAFT));
    }
    return snapshotter->walking && snapshotter->jobs < JOBS_MAX;
}
