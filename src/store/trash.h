/* Removes large files a little at a time. Freeing many blocks at once can hold up every sync
 * on the same file system, the log's included. */
#pragma once

#include "base/list.h"
#include "store/fs.h"

#define TRASH_STEP_BYTES (256 * KIB)

/* Open files that have lost their names. A zeroed one is empty. */
struct trash {
    struct list files;
};

/* The name goes now, though not durably, and the blocks in later steps. A missing file is no error. */
int trash_add(struct trash *trash, struct fs *fs, const char *path, struct error *err);
/* Does nothing if the trash is empty. */
void trash_step(struct trash *trash);
/* Frees the rest at once. */
void trash_clear(struct trash *trash);

static inline bool trash_empty(const struct trash *trash)
{
    return list_empty(&trash->files);
}
