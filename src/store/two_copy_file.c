#include "store/two_copy_file.h"

#include "base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

/* A block each, so that writing one copy leaves the other's sectors alone. */
#define COPY_BYTES (4 * KIB)
#define CHECKED_BYTES (COPY_BYTES - sizeof(uint64_t))

void two_copy_init(struct two_copy_file *pair, struct fs *fs, const char *dir, const char *name,
                   const struct format *format)
{
    *pair = (struct two_copy_file){.fs = fs, .format = format, .path = must_format("%s/%s", dir, name)};
}

void two_copy_free(struct two_copy_file *pair)
{
    fs_close(pair->file);
    free(pair->path);
    buf_free(&pair->loaded);
}

static struct buf encode_copy(const struct two_copy_file *pair, struct slice value)
{
    static const uint8_t zeros[COPY_BYTES];
    struct buf copy = {0};
    format_put(&copy, pair->format);
    buf_put_u32(&copy, (uint32_t)value.len);
    buf_put_slice(&copy, value);
    ASSERT(copy.len <= CHECKED_BYTES);
    buf_put(&copy, zeros, CHECKED_BYTES - copy.len);
    buf_put_u64(&copy, XXH3_64bits(copy.data, copy.len));
    return copy;
}

static bool is_whole(struct slice copy)
{
    struct reader checksum = reader_of(slice_from(copy, CHECKED_BYTES));
    return reader_u64(&checksum) == XXH3_64bits(copy.data, CHECKED_BYTES);
}

static int decode_copy(struct two_copy_file *pair, struct slice copy, struct error *err)
{
    struct reader reader = reader_of(copy);
    int rc = format_check(&reader, pair->format, pair->path, err);
    if (rc != 0) {
        return rc;
    }
    buf_put_slice(&pair->loaded, reader_sized(&reader));
    return reader.failed ? format_damage(err, pair->path, FORMAT_BYTES, "its length is impossible") : 0;
}

static int write_weak_copy(struct two_copy_file *pair, struct slice copy, struct error *err)
{
    int rc = fs_write(pair->file, pair->weak_copy * COPY_BYTES, copy, err);
    rc = rc != 0 ? rc : fs_sync(pair->file, err);
    if (rc == 0) {
        pair->weak_copy ^= 1;
    }
    return rc;
}

int two_copy_load(struct two_copy_file *pair, bool read_only, struct error *err)
{
    uint8_t bytes[2 * COPY_BYTES] = {0};
    size_t count = 0;
    int rc = fs_open(pair->fs, pair->path, read_only ? FS_READ : FS_UPDATE, &pair->file, err);
    rc = rc != 0 || read_only ? rc : fs_sync(pair->file, err);
    rc = rc != 0 ? rc : fs_read(pair->file, 0, bytes, sizeof bytes, &count, err);
    if (rc != 0) {
        return rc;
    }
    struct slice copies[] = {slice_of(bytes, COPY_BYTES), slice_of(bytes + COPY_BYTES, COPY_BYTES)};
    unsigned good = is_whole(copies[0]) ? 0 : 1;
    if (!is_whole(copies[good])) {
        /* A newer format may have its checksum elsewhere. */
        struct reader start = reader_of(copies[0]);
        if (format_check(&start, pair->format, pair->path, err) == ENOTSUP) {
            return ENOTSUP;
        }
        return format_damage(err, pair->path, 0, "neither of its two copies has the right checksum");
    }
    rc = decode_copy(pair, copies[good], err);
    if (rc != 0 || read_only || slice_equal(copies[0], copies[1])) {
        return rc;
    }
    pair->weak_copy = good ^ 1;
    log_warn("%s: restoring the copy at offset %zu, which is damaged or was being written", pair->path,
             pair->weak_copy * COPY_BYTES);
    return write_weak_copy(pair, copies[good], err);
}

static int create(struct two_copy_file *pair, struct slice copy, struct error *err)
{
    char *temporary = must_format("%s.tmp", pair->path);
    struct fs_file *file = NULL;
    int rc = fs_create(pair->fs, temporary, &file, err);
    rc = rc != 0 ? rc : fs_write(file, 0, copy, err);
    rc = rc != 0 ? rc : fs_write(file, COPY_BYTES, copy, err);
    rc = rc != 0 ? rc : fs_sync(file, err);
    fs_close(file);
    rc = rc != 0 ? rc : fs_rename(pair->fs, temporary, pair->path, err);
    free(temporary);
    return rc != 0 ? rc : fs_open(pair->fs, pair->path, FS_UPDATE, &pair->file, err);
}

int two_copy_save(struct two_copy_file *pair, struct slice value, struct error *err)
{
    struct buf copy = encode_copy(pair, value);
    int rc = 0;
    if (pair->file) {
        rc = write_weak_copy(pair, buf_slice(&copy), err);
        rc = rc != 0 ? rc : write_weak_copy(pair, buf_slice(&copy), err);
    } else {
        rc = create(pair, buf_slice(&copy), err);
    }
    buf_free(&copy);
    return rc;
}

int two_copy_remove(struct two_copy_file *pair, struct error *err)
{
    fs_close(pair->file);
    pair->file = NULL;
    return fs_remove(pair->fs, pair->path, err);
}
