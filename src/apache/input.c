#include "apache/input.h"

#include "apache/format.h"

#include <errno.h>
#include <inttypes.h>
#include <snappy-c.h>
#include <stdarg.h>
#include <stdio.h>

#define READ_BYTES (128 * KIB)
#define PROGRESS_STEP_BYTES MIB

/* snappy-java's own stream: this mark, two version numbers, then sized blocks, which it cuts at 32 KiB. */
#define SNAPPY_MARK SLICE_LITERAL("\x82SNAPPY\0")
#define SNAPPY_HEADER_BYTES 16
#define SNAPPY_BLOCK_BYTES_MAX (16 * MIB)

static void report_progress(struct input *input)
{
    const struct apache_listener *listener = input->listener;
    if (listener && listener->progress) {
        listener->progress(listener->arg, input->source->path, input->reported_bytes,
                           input->source->size_bytes);
    }
}

/* Appends `count` bytes, or fewer at the end. zlib inflates a gzip file and passes any other through. */
static int read_file(struct input *input, size_t count, struct buf *into, struct error *err)
{
    buf_grow(into, count);
    int got = gzread(input->file, into->data + into->len, (unsigned)count);
    if (got < 0) {
        int cause = errno, code;
        (void)gzerror(input->file, &code);
        return code == Z_ERRNO ? error_set(err, cause, "read")
                               : error_invalid(err, "the gzip stream is damaged");
    }
    into->len += (size_t)got;
    input->ended = (size_t)got < count;
    uint64_t done = (uint64_t)gzoffset(input->file);
    if (done >= input->reported_bytes + PROGRESS_STEP_BYTES) {
        input->reported_bytes = done;
        report_progress(input);
    }
    return 0;
}

static int read_block(struct input *input, size_t count, struct error *err)
{
    input->block.len = 0;
    return read_file(input, count, &input->block, err);
}

static int read_snappy_block(struct input *input, struct error *err)
{
    if (read_block(input, WIRE_LENGTH_BYTES, err) != 0) {
        return err->code;
    }
    struct reader length = reader_of(buf_slice(&input->block));
    size_t packed_bytes = reader_u32(&length), bytes;
    if (packed_bytes > SNAPPY_BLOCK_BYTES_MAX) {
        return error_invalid(err, "a Snappy block's length is damaged");
    }
    if (!input->ended && read_block(input, packed_bytes, err) != 0) {
        return err->code;
    }
    if (input->ended) {
        return 0;
    }
    const char *packed = (const char *)input->block.data;
    struct buf *plain = &input->plain.buf;
    if (snappy_uncompressed_length(packed, packed_bytes, &bytes) != SNAPPY_OK ||
        bytes > SNAPPY_BLOCK_BYTES_MAX || !buf_grow(plain, bytes) ||
        snappy_uncompress(packed, packed_bytes, (char *)plain->data + plain->len, &bytes) != SNAPPY_OK) {
        return error_invalid(err, "a Snappy block is damaged");
    }
    plain->len += bytes;
    return 0;
}

static int start_snappy(struct input *input, struct error *err)
{
    if (read_block(input, SNAPPY_HEADER_BYTES, err) != 0) {
        return err->code;
    }
    bool marked = input->ended || slice_starts_with(buf_slice(&input->block), SNAPPY_MARK);
    return marked ? 0 : error_invalid(err, "it is not a Snappy stream");
}

int input_open(struct input *input, const struct apache_file *source, const struct apache_listener *listener,
               struct error *err)
{
    *input = (struct input){
        .source = source,
        .listener = listener,
        .snappy = strcmp(strrchr(source->path, '.'), ".snappy") == 0,
        .checksum = (uint32_t)adler32(0, NULL, 0),
    };
    input->file = gzopen(source->path, "rbe");
    if (input->file == NULL) {
        return error_set(err, errno, "open %s", source->path);
    }
    report_progress(input);
    return input->snappy && start_snappy(input, err) != 0 ? input_blame(input, 0, err) : 0;
}

void input_close(struct input *input)
{
    if (input->file) {
        (void)gzclose(input->file);
    }
    queue_free(&input->plain);
    buf_free(&input->block);
}

int input_peek(struct input *input, size_t count, struct slice *ahead, struct error *err)
{
    *ahead = SLICE_NULL;
    while (queue_length(&input->plain) < count && !input->ended) {
        if (input->snappy ? read_snappy_block(input, err)
                          : read_file(input, READ_BYTES, &input->plain.buf, err)) {
            return input_blame(input, input->offset + queue_length(&input->plain), err);
        }
    }
    *ahead = queue_peek(&input->plain);
    return 0;
}

void input_skip(struct input *input, size_t count)
{
    queue_drop(&input->plain, count);
    input->offset += count;
}

void input_take(struct input *input, size_t count)
{
    input->checksum = (uint32_t)adler32_z(input->checksum, queue_peek(&input->plain).data, count);
    input_skip(input, count);
}

int input_take_header(struct input *input, uint32_t magic, struct error *err)
{
    struct slice ahead;
    if (input_peek(input, APACHE_HEADER_BYTES, &ahead, err) != 0) {
        return err->code;
    }
    struct reader header = reader_of(ahead);
    if (ahead.len < APACHE_HEADER_BYTES) {
        error_invalid(err, "the file ends inside its header");
    } else if (reader_u32(&header) != magic) {
        error_invalid(err, "it is not a ZooKeeper %s", magic == APACHE_LOG_MAGIC ? "log" : "snapshot");
    } else if (reader_u32(&header) != APACHE_FORMAT_VERSION) {
        error_invalid(err, "its format's version is not %d", APACHE_FORMAT_VERSION);
    } else {
        input_take(input, APACHE_HEADER_BYTES);
        return 0;
    }
    return input_blame(input, 0, err);
}

int input_blame(const struct input *input, uint64_t offset, struct error *err)
{
    bool compressed = input->snappy || !gzdirect(input->file);
    return error_wrap(err, "%s at %soffset %" PRIu64, input->source->path, compressed ? "uncompressed " : "",
                      offset);
}

void apache_warn(const struct apache_listener *listener, const char *format, ...)
{
    if (listener && listener->warn) {
        char text[2 * sizeof(struct error)];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        listener->warn(listener->arg, text);
    }
}
