/* Which snapshots to keep, and how much of the log. The snapshot before the newest is the fall-back, so the
 * log stays back to it. Nothing older goes until that fall-back has been read back whole. */
#include "cluster/internal.h"

#include <errno.h>

static void keep(struct cluster *cluster, uint64_t index)
{
    struct retention *retention = &cluster->retention;
    if (retention->count > 0 && retention->count == cluster->options.snapshots_kept) {
        memmove(retention->kept, retention->kept + 1, --retention->count * sizeof *retention->kept);
    }
    retention->kept[retention->count++] = index;
}

void retention_start_from(struct cluster *cluster, const uint64_t *older, size_t older_count)
{
    cluster->retention.count = 0;
    cluster->retention.check_serial = 0;
    while (older_count > 0) {
        keep(cluster, older[--older_count]);
    }
    keep(cluster, cluster->journal.snapshot_index);
}

/* A snapshot that is being sent stays, with the log after it, or a slow follower would need another. */
static uint64_t oldest_needed(const struct cluster *cluster)
{
    uint64_t oldest = cluster->retention.kept[0];
    for (size_t i = 0; i < cluster->peer_count; i++) {
        uint64_t sending = cluster->peers[i].feed.transfer.index;
        oldest = sending != 0 ? MIN(oldest, sending) : oldest;
    }
    return oldest;
}

/* 0 stands for the start of the log. */
static uint64_t *fall_back(struct cluster *cluster)
{
    return &cluster->retention.kept[cluster->retention.count - 1];
}

static void drop_older(struct cluster *cluster)
{
    uint64_t checked = *fall_back(cluster);
    keep(cluster, cluster->journal.snapshot_index);
    uint64_t through = MIN(checked, oldest_needed(cluster));
    journal_compact(&cluster->journal, cluster->journal.snapshot_index, through);
    disk_submit_simple(cluster, STORE_COMPACT, through);
    disk_submit_simple(cluster, STORE_PRUNE, MIN(oldest_needed(cluster), backup_oldest_needed(cluster)));
}

static void read_back(struct cluster *cluster, uint64_t offset)
{
    struct store_job *job = store_job_new(STORE_READ_CHUNK);
    job->index = *fall_back(cluster);
    job->offset = offset;
    job->tag2 = cluster->retention.check_serial;
    disk_submit(cluster, job);
}

void retention_snapshot_taken(struct cluster *cluster)
{
    if (*fall_back(cluster) == 0) {
        drop_older(cluster);
    } else {
        cluster->retention.check_serial = ++cluster->last_serial;
        read_back(cluster, 0);
    }
}

bool retention_chunk_read(struct cluster *cluster, const struct store_job *job)
{
    struct retention *retention = &cluster->retention;
    if (retention->check_serial == 0 || job->tag2 != retention->check_serial) {
        return false;
    }
    if (job->error == NULL && !job->last) {
        read_back(cluster, job->offset);
        return true;
    }
    retention->check_serial = 0;
    if (job->error == NULL) {
        drop_older(cluster);
        return true;
    }
    log_error("%s; keeping the snapshots and the log from before it", job->error->text);
    if (job->error->code == EINVAL) {
        disk_submit_simple(cluster, STORE_REMOVE_SNAPSHOT, job->index);
    }
    *fall_back(cluster) = cluster->journal.snapshot_index;
    return true;
}
