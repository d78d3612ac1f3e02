#include "cluster/backup.h"

#include <stdlib.h>

/* A chunk can be as large as a node, and a reply should stay below a connection's output bound. */
#define PIECE_BYTES_MAX (512 * KIB)

struct backups {
    const struct raft_context *context;
    const struct raft_log *log;
    const struct machine *machine;
    struct snapshotter *snapshotter;
    struct list all;
    size_t count;
    uint64_t last_serial;
};

struct backup {
    struct backups *backups;
    struct list_link link;
    uint64_t serial;
    uint64_t wanted_index;
    uint64_t index; /* of its snapshot; 0 until there is one */
    uint64_t offset, bytes;
    uint64_t asked_ms;
    bool reading, last;
    struct buf chunk;
    size_t given_bytes;   /* of the chunk */
    struct error failure; /* its code is 0 if there is none */
};

struct backups *backups_new(const struct raft_context *context, const struct raft_log *log,
                            const struct machine *machine, struct snapshotter *snapshotter)
{
    return MUST_NEW(struct backups, context, log, machine, .snapshotter = snapshotter);
}

struct backup *backup_begin(struct backups *backups)
{
    if (backups->count == BACKUPS_MAX) {
        return NULL;
    }
    struct backup *backup = MUST_NEW(struct backup, backups, .serial = ++backups->last_serial,
                                     .wanted_index = backups->machine->applied);
    list_append(&backups->all, &backup->link);
    backups->count++;
    return backup;
}

uint64_t backup_snapshot_bytes(const struct backup *backup)
{
    return backup->bytes;
}

void backup_end(struct backup *backup)
{
    list_remove(&backup->backups->all, &backup->link);
    backup->backups->count--;
    buf_free(&backup->chunk);
    free(backup);
}

/* Its backup may have ended meanwhile. */
static void chunk_read(void *arg, struct store_job *job)
{
    LIST_EACH (link, &((struct backups *)arg)->all) {
        struct backup *backup = CONTAINER_OF(link, struct backup, link);
        if (backup->serial == job->attempt) {
            backup->failure = job->error ? *job->error : backup->failure;
            backup->reading = false;
            backup->offset = job->read_chunk.offset;
            backup->last = job->read_chunk.last;
            backup->chunk.len = backup->given_bytes = 0;
            buf_put_slice(&backup->chunk, buf_slice(&job->read_chunk.bytes));
        }
    }
}

static void read_chunk(struct backup *backup)
{
    backup->reading = true;
    raft_submit(backup->backups->context,
                (struct store_job){STORE_READ_CHUNK, .read_chunk = {backup->index, .offset = backup->offset},
                                   .done = chunk_read, backup->backups, backup->serial});
}

/* A reader that has stalled must not fill the disk with snapshots. */
uint64_t backups_oldest_needed(const struct backups *backups)
{
    uint64_t oldest = UINT64_MAX;
    LIST_EACH (link, &backups->all) {
        const struct backup *backup = CONTAINER_OF(link, struct backup, link);
        if (backup->index != 0 &&
            backups->context->now_ms - backup->asked_ms < backups->context->catch_up_timeout_ms) {
            oldest = MIN(oldest, backup->index);
        }
    }
    return oldest;
}

static void await_snapshot(struct backup *backup)
{
    struct backups *backups = backup->backups;
    if (backups->log->snapshot_index >= backup->wanted_index) {
        backup->index = backups->log->snapshot_index;
        backup->bytes = snapshotter_newest_bytes(backups->snapshotter);
        read_chunk(backup);
    } else if (snapshotter_has_just_failed(backups->snapshotter)) {
        (void)error_invalid(&backup->failure, "the server could not write a snapshot; its log says why");
    } else if (!snapshotter_is_busy(backups->snapshotter)) {
        snapshotter_request(backups->snapshotter);
    }
}

enum backup_step backup_next(struct backup *backup, struct slice *content)
{
    backup->asked_ms = backup->backups->context->now_ms;
    if (backup->index == 0) {
        await_snapshot(backup);
    }
    if (backup->failure.code != 0) {
        *content = slice_of_text(backup->failure.text);
        return BACKUP_FAILED;
    }
    if (backup->index == 0 || backup->reading) {
        *content = SLICE_NULL;
        return BACKUP_WAIT;
    }
    *content = slice_from(buf_slice(&backup->chunk), backup->given_bytes);
    if (content->len > PIECE_BYTES_MAX) {
        backup->given_bytes += PIECE_BYTES_MAX;
        content->len = PIECE_BYTES_MAX;
        return BACKUP_PART;
    }
    if (!backup->last) {
        read_chunk(backup);
    }
    return backup->last ? BACKUP_END : BACKUP_CHUNK;
}
