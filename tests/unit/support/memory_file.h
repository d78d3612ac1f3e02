/* The bytes of one file of memory_fs.h, as the page cache has them and as the disk does. */
#pragma once

#include "base/buf.h"

struct memory_file {
    struct buf cached, stored;
    size_t dirty_start, dirty_end; /* outside this range the two differ only in length */
};

void memory_file_resize(struct memory_file *file, size_t size);
/* Writes the part that lies within the file. */
void memory_file_write(struct memory_file *file, size_t offset, struct slice bytes);
void memory_file_sync(struct memory_file *file);
/* Leaves the file as the disk might have it, with nothing unsynced. */
void memory_file_lose_cache(struct memory_file *file, uint64_t *random);
void memory_file_flip(struct memory_file *file, size_t offset);
