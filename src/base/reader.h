/* Reads what base/buf.h writes, from bytes that nobody vouches for. Reading past the end sets `failed` and
 * gives zeros from then on, so a decoder checks once, at its end. Slices point into the input. */
#pragma once

#include "base/slice.h"

#include <endian.h>

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_of(struct slice bytes)
{
    return (struct reader){bytes.data ? bytes.data : (const uint8_t *)"", bytes.len, false};
}

static inline void reader_fail(struct reader *reader)
{
    reader->failed = true;
    reader->left = 0;
}

/* Whether all of the input was read, and no more. */
static inline bool reader_done(const struct reader *reader)
{
    return !reader->failed && reader->left == 0;
}

static inline struct slice reader_take(struct reader *reader, size_t count)
{
    if (count > reader->left) {
        reader_fail(reader);
        return SLICE_NULL;
    }
    struct slice taken = {reader->at, count};
    reader->at += count;
    reader->left -= count;
    return taken;
}

static inline struct slice reader_rest(struct reader *reader)
{
    return reader_take(reader, reader->left);
}

static inline void reader_copy(struct reader *reader, void *out, size_t count)
{
    if (count > reader->left) {
        reader_fail(reader);
        memset(out, 0, count);
    } else {
        memcpy(out, reader_take(reader, count).data, count);
    }
}

static inline uint8_t reader_u8(struct reader *reader)
{
    uint8_t value;
    reader_copy(reader, &value, sizeof value);
    return value;
}

static inline bool reader_bool(struct reader *reader)
{
    return reader_u8(reader) != 0;
}

static inline uint32_t reader_u32(struct reader *reader)
{
    uint32_t value;
    reader_copy(reader, &value, sizeof value);
    return be32toh(value);
}

static inline uint64_t reader_u64(struct reader *reader)
{
    uint64_t value;
    reader_copy(reader, &value, sizeof value);
    return be64toh(value);
}

static inline int32_t reader_i32(struct reader *reader)
{
    return (int32_t)reader_u32(reader);
}

static inline int64_t reader_i64(struct reader *reader)
{
    return (int64_t)reader_u64(reader);
}

/* A length and the bytes. Length -1 is null; any other negative length fails. */
static inline struct slice reader_sized(struct reader *reader)
{
    int32_t length = reader_i32(reader);
    return length == -1 || reader->failed ? SLICE_NULL : reader_take(reader, (uint32_t)length);
}
