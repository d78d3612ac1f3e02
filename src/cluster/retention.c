#include "cluster/retention.h"

#include "base/log.h"

#include <errno.h>

struct retention {
    const struct raft_parts *raft;
    const struct backups *backups;
    size_t kept_max, count;
    bool checking;
    uint64_t attempt;
    /* Indexes, oldest first; 0 stands for the start of the log. The newest comes in once the check is over.
     */
    uint64_t kept[];
};

struct retention *retention_new(const struct raft_parts *raft, const struct backups *backups, size_t kept_max)
{
    ASSERT(kept_max >= 2);
    struct retention *retention = must_alloc(sizeof *retention + kept_max * sizeof *retention->kept);
    *retention = (struct retention){raft, backups, .kept_max = kept_max};
    return retention;
}

static void keep(struct retention *retention, uint64_t index)
{
    if (retention->count > 0 && retention->count == retention->kept_max) {
        memmove(retention->kept, retention->kept + 1, --retention->count * sizeof *retention->kept);
    }
    retention->kept[retention->count++] = index;
}

void retention_start_from(struct retention *retention, const uint64_t *older, size_t older_count)
{
    retention->count = 0;
    retention->checking = false;
    retention->attempt++;
    while (older_count > 0) {
        keep(retention, older[--older_count]);
    }
    keep(retention, retention->raft->log->snapshot_index);
}

static uint64_t *fall_back(struct retention *retention)
{
    return &retention->kept[retention->count - 1];
}

static void drop_older(struct retention *retention)
{
    uint64_t newest = retention->raft->log->snapshot_index;
    uint64_t checked = *fall_back(retention);
    keep(retention, newest);
    /* A snapshot that is being sent stays. So does the log that a follower is catching up on, or it would
     * need one snapshot after another. */
    uint64_t needed = MIN(retention->kept[0], snapshot_sender_oldest(retention->raft->sender));
    uint64_t unsent = replication_oldest_needed(retention->raft->replication);
    uint64_t for_backups = backups_oldest_needed(retention->backups);
    storage_compact(retention->raft->storage, newest, MIN(MIN(checked, needed), unsent));
    raft_submit(retention->raft->context,
                (struct store_job){STORE_PRUNE, .prune_before = MIN(needed, for_backups)});
}

static void chunk_read(void *arg, struct store_job *job);

static void read_back(struct retention *retention, uint64_t offset)
{
    retention->checking = true;
    raft_submit(retention->raft->context,
                (struct store_job){STORE_READ_CHUNK, .read_chunk = {*fall_back(retention), .offset = offset},
                                   .done = chunk_read, retention, retention->attempt});
}

static void chunk_read(void *arg, struct store_job *job)
{
    struct retention *retention = arg;
    if (job->attempt != retention->attempt) {
        return;
    }
    retention->checking = false;
    if (job->error) {
        log_error("%s; keeping the snapshots and the log from before it", job->error->text);
        if (job->error->code == EINVAL) {
            raft_submit(retention->raft->context,
                        (struct store_job){STORE_REMOVE_SNAPSHOT, .remove_snapshot = *fall_back(retention)});
        }
        *fall_back(retention) = retention->raft->log->snapshot_index;
    } else if (job->read_chunk.last) {
        drop_older(retention);
    } else {
        read_back(retention, job->read_chunk.offset);
    }
}

bool retention_run(struct retention *retention)
{
    if (!retention->checking && *fall_back(retention) != retention->raft->log->snapshot_index) {
        if (*fall_back(retention) == 0) {
            drop_older(retention);
        } else {
            read_back(retention, 0);
        }
    }
    return !retention->checking;
}
