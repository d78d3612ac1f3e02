#include "store/trash.h"

#include <stdlib.h>

struct doomed {
    struct list_link link;
    struct fs_file *file;
    uint64_t size;
};

int trash_add(struct trash *trash, struct fs *fs, const char *path, struct error *err)
{
    struct fs_file *file = NULL;
    (void)fs_open(fs, path, FS_UPDATE, &file, err); /* Without a descriptor it goes in one step. */
    int rc = fs_remove(fs, path, err);
    struct fs_status status;
    /* A file that still has a name is someone's backup by hard link, and must stay whole. */
    if (rc != 0 || !file || fs->status(file, &status) != 0 || status.named) {
        fs_close(file);
        return rc;
    }
    struct doomed *doomed = MUST_NEW(struct doomed, .file = file, .size = status.size);
    list_append(&trash->files, &doomed->link);
    return 0;
}

static void close_first(struct trash *trash)
{
    struct doomed *doomed = CONTAINER_OF(list_pop(&trash->files), struct doomed, link);
    fs_close(doomed->file);
    free(doomed);
}

void trash_step(struct trash *trash)
{
    if (trash_empty(trash)) {
        return;
    }
    struct doomed *doomed = CONTAINER_OF(trash->files.first, struct doomed, link);
    doomed->size -= MIN(doomed->size, TRASH_STEP_BYTES);
    if (doomed->size == 0 || doomed->file->fs->truncate(doomed->file, doomed->size) != 0) {
        close_first(trash);
    }
}

void trash_clear(struct trash *trash)
{
    while (!trash_empty(trash)) {
        close_first(trash);
    }
}
