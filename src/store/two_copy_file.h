/* A small value in a file of its own, replaced in place: saving needs no room once the file exists.
 *
 * The file holds two copies, written and synced one after the other. A crash can tear only one, and a
 * saved value is in both, so damage to either never brings back an older value. */
#pragma once

#include "store/format.h"
#include "store/fs.h"

struct two_copy_file {
    struct fs *fs;
    const struct format *format;
    char *path;
    struct fs_file *file; /* NULL until loaded or saved */
    unsigned weak_copy;   /* the one that a failed write may have torn, so the one to write first */
    struct buf loaded;    /* the value that two_copy_load found, whatever is saved later */
};

void two_copy_init(struct two_copy_file *pair, struct fs *fs, const char *dir, const char *name,
                   const struct format *format);
void two_copy_free(struct two_copy_file *pair);
/* Fills in `loaded`; ENOENT if no value was saved. Unless `read_only`, makes both copies agree. */
int two_copy_load(struct two_copy_file *pair, bool read_only, struct error *err);
/* After a failure the file holds this value or an earlier one, no older than the last that was saved. */
int two_copy_save(struct two_copy_file *pair, struct slice value, struct error *err);
/* Not durable until the folder is synced. */
int two_copy_remove(struct two_copy_file *pair, struct error *err);
