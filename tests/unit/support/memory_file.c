#include "support/memory_file.h"

#include "base/random.h"

#define SECTOR_BYTES 512

static void resize(struct buf *buf, size_t size)
{
    if (size > buf->cap) {
        buf_grow(buf, size - buf->len);
    }
    if (size > buf->len) {
        memset(buf->data + buf->len, 0, size - buf->len);
    }
    buf->len = size;
}

static void mark_dirty(struct memory_file *file, size_t start, size_t end)
{
    file->dirty_start = file->dirty_end > 0 ? MIN(file->dirty_start, start) : start;
    file->dirty_end = MAX(file->dirty_end, end);
}

static void write_back(struct memory_file *file, size_t start, size_t end)
{
    end = MIN(end, MIN(file->cached.len, file->stored.len));
    if (start < end) {
        memcpy(file->stored.data + start, file->cached.data + start, end - start);
    }
}

void memory_file_lose_cache(struct memory_file *file, uint64_t *random)
{
    if (file->dirty_end == 0 && file->cached.len == file->stored.len) {
        return;
    }
    size_t shorter = MIN(file->cached.len, file->stored.len);
    size_t longer = MAX(file->cached.len, file->stored.len);
    size_t sizes[] = {shorter, longer, longer, shorter + random_below(random, longer - shorter + 1)};
    resize(&file->stored, sizes[random_below(random, ARRAY_COUNT(sizes))]);
    uint64_t quarters_kept = random_below(random, 5);
    for (size_t at = file->dirty_start / SECTOR_BYTES * SECTOR_BYTES; at < file->dirty_end;
         at += SECTOR_BYTES) {
        if (random_below(random, 4) < quarters_kept) {
            bool torn = random_below(random, 8) == 0;
            write_back(file, at, at + (torn ? random_below(random, SECTOR_BYTES) : SECTOR_BYTES));
        }
    }
    file->cached.len = 0;
    buf_put_slice(&file->cached, buf_slice(&file->stored));
    file->dirty_start = file->dirty_end = 0;
}

void memory_file_resize(struct memory_file *file, size_t size)
{
    if (size < file->cached.len) {
        mark_dirty(file, size, file->cached.len);
    }
    resize(&file->cached, size);
}

void memory_file_write(struct memory_file *file, size_t offset, struct slice bytes)
{
    if (offset < file->cached.len && bytes.len > 0) {
        size_t count = MIN(bytes.len, file->cached.len - offset);
        memcpy(file->cached.data + offset, bytes.data, count);
        mark_dirty(file, offset, offset + count);
    }
}

void memory_file_sync(struct memory_file *file)
{
    resize(&file->stored, file->cached.len);
    write_back(file, file->dirty_start, file->dirty_end);
    file->dirty_start = file->dirty_end = 0;
}

void memory_file_flip(struct memory_file *file, size_t offset)
{
    ASSERT(offset < file->cached.len);
    file->cached.data[offset] ^= 0xff;
    if (offset < file->stored.len) {
        file->stored.data[offset] ^= 0xff;
    }
}
