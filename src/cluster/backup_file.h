/* A backup as the bytes of the file that `paddock backup` would write, for a reader that cannot convert it.
 * The snapshot's header gives way to a seed's, and the state's chunks pass through. */
#pragma once

#include "cluster/backup.h"

/* Begin with `backup` set and the rest zeroed. */
struct backup_file {
    struct backup *backup;
    /* These are known once there have been bytes. */
    int64_t zxid;
    uint64_t bytes;

    /* Private */
    struct buf chunk, snapshot_header;
    uint64_t offset;
};

/* Appends the file's next bytes, if any are ready. It returns BACKUP_WAIT if none are, and BACKUP_END with
 * the last. After that or BACKUP_FAILED, only backup_file_end may follow. */
enum backup_step backup_file_next(struct backup_file *file, struct buf *out, struct error *err);
/* Ends the backup too. */
void backup_file_end(struct backup_file *file);
