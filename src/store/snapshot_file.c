#include "store/snapshot_file.h"

#include "store/buffered.h"
#include "store/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define CHUNK_HEADER_BYTES 16
#define END_MARK UINT32_MAX /* in place of a chunk's size */
#define READ_AHEAD_BYTES (256 * KIB)
/* A log sync may have to wait for the disk to take this much. */
#define UNSYNCED_BYTES_MAX (2 * MIB)

static const struct format file_format = {"PDKIMAGE", 1, "snapshot or backup"};

struct snapshot_file_writer {
    struct appender out;
    char *path; /* NULL for a stream */
    uint64_t synced;
};

static uint64_t chunk_checksum(struct slice chunk, uint64_t offset)
{
    return XXH3_64bits_withSeed(chunk.data, chunk.len, offset);
}

static struct snapshot_file_writer *writer_new(struct fs_file *file)
{
    struct snapshot_file_writer *writer = MUST_NEW(struct snapshot_file_writer, .out.file = file);
    format_put(&writer->out.pending, &file_format);
    return writer;
}

static void writer_free(struct snapshot_file_writer *writer)
{
    fs_close(writer->out.file);
    buf_free(&writer->out.pending);
    free(writer->path);
    free(writer);
}

struct snapshot_file_writer *snapshot_file_writer_create(struct fs *fs, const char *path, struct error *err)
{
    char *temporary = must_format("%s" SNAPSHOT_FILE_TEMPORARY_SUFFIX, path);
    struct fs_file *file = NULL;
    int rc = fs_create(fs, temporary, &file, err);
    free(temporary);
    if (rc != 0) {
        return NULL;
    }
    struct snapshot_file_writer *writer = writer_new(file);
    snapshot_file_writer_redirect(writer, path);
    return writer;
}

struct snapshot_file_writer *snapshot_file_writer_to_stream(int fd, const char *name)
{
    return writer_new(fs_posix_stream(fd, name));
}

void snapshot_file_writer_redirect(struct snapshot_file_writer *writer, const char *path)
{
    free(writer->path);
    writer->path = must_strdup(path);
}

static void put_chunk_header(struct buf *out, uint64_t offset, uint32_t size, struct slice chunk)
{
    buf_put_u32(out, size);
    buf_put_u32(out, ~size);
    buf_put_u64(out, chunk_checksum(chunk, offset));
}

void snapshot_file_put_chunk(struct buf *out, uint64_t *offset, struct slice chunk)
{
    if (*offset == 0) {
        format_put(out, &file_format);
        *offset = FORMAT_BYTES;
    }
    put_chunk_header(out, *offset, (uint32_t)chunk.len, chunk);
    buf_put_slice(out, chunk);
    *offset += CHUNK_HEADER_BYTES + chunk.len;
}

void snapshot_file_put_end(struct buf *out, uint64_t offset)
{
    put_chunk_header(out, offset, END_MARK, SLICE_LITERAL(""));
}

int snapshot_file_writer_add(struct snapshot_file_writer *writer, struct slice chunk, struct error *err)
{
    if (chunk.len > SNAPSHOT_FILE_CHUNK_BYTES_MAX) {
        return error_invalid(err, "write %s: a chunk of %zu bytes is over the limit of %zu",
                             writer->out.file->path, chunk.len, SNAPSHOT_FILE_CHUNK_BYTES_MAX);
    }
    put_chunk_header(&writer->out.pending, appender_offset(&writer->out), (uint32_t)chunk.len, chunk);
    int rc = appender_put(&writer->out, chunk, err);
    if (rc == 0 && writer->path && writer->out.written - writer->synced >= UNSYNCED_BYTES_MAX) {
        writer->synced = writer->out.written;
        rc = fs_sync(writer->out.file, err);
    }
    return rc;
}

int snapshot_file_writer_commit(struct snapshot_file_writer *writer, uint64_t *size, struct error *err)
{
    struct fs_file *file = writer->out.file;
    snapshot_file_put_end(&writer->out.pending, appender_offset(&writer->out));
    int rc = appender_flush(&writer->out, err);
    if (rc == 0 && writer->path) {
        rc = fs_sync(file, err);
        rc = rc != 0 ? rc : fs_rename(file->fs, file->path, writer->path, err);
    }
    if (rc != 0) {
        snapshot_file_writer_abandon(writer);
        return rc;
    }
    if (size) {
        *size = writer->out.written;
    }
    writer_free(writer);
    return 0;
}

void snapshot_file_writer_abandon(struct snapshot_file_writer *writer)
{
    if (!writer) {
        return;
    }
    struct fs_file *file = writer->out.file;
    if (writer->path) {
        (void)file->fs->remove(file->fs, file->path); /* The caller has a better error to report. */
    }
    writer_free(writer);
}

bool snapshot_file_is_one(struct fs *fs, const char *path)
{
    struct error ignored;
    char magic[8];
    size_t count = 0;
    return fs_read_start(fs, path, magic, sizeof magic, &count, &ignored) == 0 && count == sizeof magic &&
           memcmp(magic, file_format.magic, sizeof magic) == 0;
}

static int read_format(struct cursor *cursor, struct error *err)
{
    struct slice bytes;
    int rc = cursor_peek(cursor, FORMAT_BYTES, &bytes, err);
    if (rc != 0) {
        return rc;
    }
    struct reader reader = reader_of(bytes);
    rc = format_check(&reader, &file_format, cursor->file->path, err);
    if (rc == 0) {
        cursor_skip(cursor, FORMAT_BYTES);
    }
    return rc;
}

struct chunk_header {
    uint32_t size;
    uint64_t checksum;
};

static int damage(const struct cursor *cursor, const char *what, struct error *err)
{
    return format_damage(err, cursor->file->path, cursor->offset, what);
}

/* Checks an end mark fully, and that nothing follows it. */
static int peek_header(struct cursor *cursor, struct chunk_header *header, struct error *err)
{
    struct slice bytes;
    int rc = cursor_peek(cursor, CHUNK_HEADER_BYTES + 1, &bytes, err);
    if (rc != 0) {
        return rc;
    }
    struct reader reader = reader_of(bytes);
    header->size = reader_u32(&reader);
    uint32_t complement = reader_u32(&reader);
    header->checksum = reader_u64(&reader);
    if (reader.failed) {
        return damage(cursor, "the file is cut short", err);
    }
    if (header->size != ~complement ||
        (header->size > SNAPSHOT_FILE_CHUNK_BYTES_MAX && header->size != END_MARK)) {
        return damage(cursor, "a chunk's size is wrong", err);
    }
    if (header->size != END_MARK) {
        return 0;
    }
    if (header->checksum != chunk_checksum(SLICE_LITERAL(""), cursor->offset)) {
        return damage(cursor, "the end mark's checksum is wrong", err);
    }
    return reader_done(&reader) ? 0 : damage(cursor, "bytes follow the end mark", err);
}

/* Lends the next chunk, or gives null and stays at the end mark. */
static int next_chunk(struct cursor *cursor, struct slice *chunk, struct error *err)
{
    struct chunk_header header;
    *chunk = SLICE_NULL;
    int rc = peek_header(cursor, &header, err);
    if (rc != 0 || header.size == END_MARK) {
        return rc;
    }
    size_t total = CHUNK_HEADER_BYTES + (size_t)header.size;
    struct slice bytes;
    rc = cursor_peek(cursor, total, &bytes, err);
    if (rc != 0) {
        return rc;
    }
    if (bytes.len < total) {
        return damage(cursor, "the file is cut short", err);
    }
    *chunk = slice_of(bytes.data + CHUNK_HEADER_BYTES, header.size);
    if (header.checksum != chunk_checksum(*chunk, cursor->offset)) {
        return damage(cursor, "a chunk's checksum is wrong", err);
    }
    cursor_skip(cursor, total);
    return 0;
}

int snapshot_file_read_from(struct fs_file *file, store_chunk_visitor visit, void *arg, uint64_t *size,
                            struct error *err)
{
    struct cursor cursor = {.file = file, .read_ahead = READ_AHEAD_BYTES};
    int rc = read_format(&cursor, err);
    while (rc == 0) {
        uint64_t offset = cursor.offset;
        struct slice chunk;
        rc = next_chunk(&cursor, &chunk, err);
        if (rc != 0 || !chunk.data) {
            break;
        }
        rc = visit(arg, chunk, err);
        if (rc != 0) {
            error_wrap(err, "%s at offset %" PRIu64, file->path, offset);
        }
    }
    if (rc == 0 && size) {
        *size = cursor.offset + CHUNK_HEADER_BYTES;
    }
    buf_free(&cursor.window);
    return rc;
}

int snapshot_file_read(struct fs *fs, const char *path, store_chunk_visitor visit, void *arg, uint64_t *size,
                       struct error *err)
{
    struct fs_file *file = NULL;
    int rc = fs_open(fs, path, FS_READ, &file, err);
    rc = rc != 0 ? rc : snapshot_file_read_from(file, visit, arg, size, err);
    fs_close(file);
    return rc;
}

int snapshot_file_read_chunk(struct fs *fs, const char *path, uint64_t *offset, struct buf *chunk, bool *last,
                             struct error *err)
{
    struct cursor cursor = {.offset = *offset, .read_ahead = 2 * (size_t)CHUNK_HEADER_BYTES};
    struct slice bytes = SLICE_NULL;
    struct chunk_header following = {0};
    int rc = fs_open(fs, path, FS_READ, &cursor.file, err);
    rc = rc != 0 || *offset > 0 ? rc : read_format(&cursor, err);
    rc = rc != 0 ? rc : next_chunk(&cursor, &bytes, err);
    if (rc == 0) {
        buf_put_slice(chunk, bytes);
        rc = peek_header(&cursor, &following, err);
    }
    if (rc == 0) {
        *offset = cursor.offset;
        *last = following.size == END_MARK;
    }
    buf_free(&cursor.window);
    fs_close(cursor.file);
    return rc;
}
