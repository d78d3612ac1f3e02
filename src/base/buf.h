/* A growing byte buffer that writes numbers big-endian, as ZooKeeper's protocol and our own formats do.
 * A zeroed one is empty and ready. */
#pragma once

#include "base/slice.h"

#include <endian.h>

struct buf {
    uint8_t *data;
    size_t len, cap;
    /* Running out of memory ends the process unless `fallible` is set, as libpaddock does.
     * It then sets `failed`, the contents are incomplete, and the owner checks once at the end. */
    bool fallible, failed;
};

/* Releases the memory. The buffer stays usable, and fallible if it was. */
void buf_free(struct buf *buf);
bool buf_grow(struct buf *buf, size_t extra);
void buf_drop_front(struct buf *buf, size_t count);
/* Appends text. A NUL follows it, which `len` does not count. */
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

static inline struct slice buf_slice(const struct buf *buf)
{
    return buf->data ? slice_of(buf->data, buf->len) : SLICE_LITERAL("");
}

static inline void buf_put(struct buf *buf, const void *bytes, size_t count)
{
    if (count > 0 && (buf->cap - buf->len >= count || buf_grow(buf, count))) {
        memcpy(buf->data + buf->len, bytes, count);
        buf->len += count;
    }
}

static inline void buf_put_slice(struct buf *buf, struct slice bytes)
{
    buf_put(buf, bytes.data, bytes.len);
}

static inline void buf_put_u8(struct buf *buf, uint8_t value)
{
    buf_put(buf, &value, sizeof value);
}

static inline void buf_put_u32(struct buf *buf, uint32_t value)
{
    value = htobe32(value);
    buf_put(buf, &value, sizeof value);
}

static inline void buf_put_u64(struct buf *buf, uint64_t value)
{
    value = htobe64(value);
    buf_put(buf, &value, sizeof value);
}

static inline void buf_put_i32(struct buf *buf, int32_t value)
{
    buf_put_u32(buf, (uint32_t)value);
}

static inline void buf_put_i64(struct buf *buf, int64_t value)
{
    buf_put_u64(buf, (uint64_t)value);
}

/* A length and the bytes; length -1 for null. */
static inline void buf_put_sized(struct buf *buf, struct slice bytes)
{
    buf_put_i32(buf, bytes.data ? (int32_t)bytes.len : -1);
    buf_put_slice(buf, bytes);
}

static inline void buf_patch_u32(struct buf *buf, size_t offset, uint32_t value)
{
    if (!buf->failed) {
        ASSERT(offset + sizeof value <= buf->len);
        value = htobe32(value);
        memcpy(buf->data + offset, &value, sizeof value);
    }
}

/* Reserves a length, which buf_end_sized fills in with the count of the bytes written since. */
static inline size_t buf_begin_sized(struct buf *buf)
{
    size_t start = buf->len;
    buf_put_u32(buf, 0);
    return start;
}

static inline void buf_end_sized(struct buf *buf, size_t start)
{
    buf_patch_u32(buf, start, (uint32_t)(buf->len - start - sizeof(uint32_t)));
}
