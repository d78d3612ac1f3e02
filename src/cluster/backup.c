#include "cluster/backup.h"

#include "cluster/internal.h"

#include <stdlib.h>

/* A chunk can be as large as a node, and a reply should stay below a connection's output bound. */
#define PIECE_BYTES_MAX (512 * KIB)

struct backup {
    struct list_link link;
    uint64_t serial;
    uint64_t wanted_index;
    uint64_t index; /* of its snapshot; 0 until there is one */
    uint64_t offset;
    uint64_t asked_ms;
    bool reading, last;
    struct buf chunk;
    size_t given_bytes;   /* of the chunk */
    struct error failure; /* its code is 0 if there is none */
};

struct backup *backup_begin(struct cluster *cluster)
{
    if (cluster->backup_count == BACKUPS_MAX) {
        return NULL;
    }
    struct backup *backup = must_zalloc(sizeof *backup);
    backup->serial = ++cluster->last_serial;
    backup->wanted_index = cluster->machine->applied;
    list_append(&cluster->backups, &backup->link);
    cluster->backup_count++;
    return backup;
}

void backup_end(struct cluster *cluster, struct backup *backup)
{
    list_remove(&cluster->backups, &backup->link);
    cluster->backup_count--;
    buf_free(&backup->chunk);
    free(backup);
}

static void read_chunk(struct cluster *cluster, struct backup *backup)
{
    struct store_job *job = store_job_new(STORE_READ_CHUNK);
    job->index = backup->index;
    job->offset = backup->offset;
    job->tag2 = backup->serial;
    backup->reading = true;
    disk_submit(cluster, job);
}

bool backup_chunk_read(struct cluster *cluster, const struct store_job *job)
{
    LIST_EACH (link, &cluster->backups) {
        struct backup *backup = CONTAINER_OF(link, struct backup, link);
        if (backup->serial != job->tag2) {
            continue;
        }
        if (job->error) {
            backup->failure = *job->error;
        }
        backup->reading = false;
        backup->offset = job->offset;
        backup->last = job->last;
        backup->chunk.len = backup->given_bytes = 0;
        buf_put_slice(&backup->chunk, buf_slice(&job->bytes));
        return true;
    }
    return false;
}

/* A reader that has stalled must not fill the disk with snapshots. */
uint64_t backup_oldest_needed(const struct cluster *cluster)
{
    uint64_t oldest = UINT64_MAX;
    LIST_EACH (link, &cluster->backups) {
        const struct backup *backup = CONTAINER_OF(link, struct backup, link);
        if (backup->index != 0 && cluster->now_ms - backup->asked_ms < cluster->options.catch_up_timeout_ms) {
            oldest = MIN(oldest, backup->index);
        }
    }
    return oldest;
}

static void await_snapshot(struct cluster *cluster, struct backup *backup)
{
    if (cluster->journal.snapshot_index >= backup->wanted_index) {
        backup->index = cluster->journal.snapshot_index;
        read_chunk(cluster, backup);
    } else if (cluster->now_ms < cluster->snapshotter.retry_ms) {
        (void)error_invalid(&backup->failure, "the server could not write a snapshot; its log says why");
    } else if (cluster->snapshotter.index == 0) {
        cluster_request_snapshot(cluster);
    }
}

static enum backup_step give(struct buf *out, enum backup_step step, struct slice bytes)
{
    buf_put_u8(out, (uint8_t)step);
    buf_put_slice(out, bytes);
    return step;
}

enum backup_step backup_next(struct cluster *cluster, struct backup *backup, struct buf *out)
{
    backup->asked_ms = cluster->now_ms;
    if (backup->index == 0) {
        await_snapshot(cluster, backup);
    }
    if (backup->failure.code != 0) {
        return give(out, BACKUP_FAILED, slice_of_text(backup->failure.text));
    }
    if (backup->index == 0 || backup->reading) {
        return give(out, BACKUP_WAIT, SLICE_NULL);
    }
    struct slice rest = slice_from(buf_slice(&backup->chunk), backup->given_bytes);
    if (rest.len > PIECE_BYTES_MAX) {
        backup->given_bytes += PIECE_BYTES_MAX;
        return give(out, BACKUP_PART, slice_of(rest.data, PIECE_BYTES_MAX));
    }
    if (!backup->last) {
        read_chunk(cluster, backup);
    }
    return give(out, backup->last ? BACKUP_END : BACKUP_CHUNK, rest);
}
