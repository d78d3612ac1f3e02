/* Reading a fresh snapshot back from disk, a piece at a time, for a backup. The reader asks again and again,
 * so nothing ever waits for it, and at most one chunk is in memory. */
#pragma once

#include "cluster/snapshotter.h"

enum { BACKUPS_MAX = 4 };

/* Each reply to WIRE_BACKUP starts with one of these bytes. */
enum backup_step {
    BACKUP_WAIT,   /* nothing is ready: ask again */
    BACKUP_PART,   /* bytes of a chunk, with more of it to come */
    BACKUP_CHUNK,  /* the bytes that end a chunk */
    BACKUP_END,    /* the bytes that end the last chunk */
    BACKUP_FAILED, /* the cause, as text */
};

/* A WIRE_BACKUP request has one of these as its version. The first may bring the server's backup key.
 * The last is for monitoring, and a server of the first release answers it with BACKUP_FAILED. */
enum backup_request { BACKUP_BEGIN, BACKUP_NEXT, BACKUP_SAVED };

/* The caller frees it, once each backup has been ended. */
struct backups *backups_new(const struct raft_context *context, const struct raft_log *log,
                            const struct machine *machine, struct snapshotter *snapshotter);
/* The oldest snapshot that one is reading, or UINT64_MAX. */
uint64_t backups_oldest_needed(const struct backups *backups);

/* It will hold all that this server has applied by now. NULL if BACKUPS_MAX are under way. */
struct backup *backup_begin(struct backups *backups);
/* `content` is lent until the backup or the cluster is next called. After BACKUP_END or BACKUP_FAILED, only
 * backup_end may follow. */
enum backup_step backup_next(struct backup *backup, struct slice *content);
/* The size of its snapshot's file, once it has given bytes. */
uint64_t backup_snapshot_bytes(const struct backup *backup);
/* Frees it. */
void backup_end(struct backup *backup);
