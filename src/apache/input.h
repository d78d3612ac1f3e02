/* One of Apache's files as a stream of plain bytes, however compressed. It holds one record at a time. */
#pragma once

#include "apache/listing.h"
#include "base/queue.h"

#include <zlib.h>

struct input {
    const struct apache_file *source;
    const struct apache_listener *listener;
    gzFile file;
    bool snappy, ended;
    struct buf block;
    struct queue plain;
    uint64_t offset;   /* of the front of that queue among the file's plain bytes */
    uint32_t checksum; /* Adler-32 of all that input_take has taken */
    uint64_t reported_bytes;
};

/* Call input_close afterwards, whatever the result. */
int input_open(struct input *input, const struct apache_file *source, const struct apache_listener *listener,
               struct error *err);
void input_close(struct input *input);

/* Lends, until the next call, the bytes ahead: at least `count`, unless the file ends sooner. */
int input_peek(struct input *input, size_t count, struct slice *ahead, struct error *err);
/* These move past bytes that were peeked at. */
void input_skip(struct input *input, size_t count);
void input_take(struct input *input, size_t count);

/* Takes the file's header, which must be whole. */
int input_take_header(struct input *input, uint32_t magic, struct error *err);

/* Puts the file and an offset before the recorded text, and returns its code. */
int input_blame(const struct input *input, uint64_t offset, struct error *err);
void apache_warn(const struct apache_listener *listener, const char *format, ...) PRINTF_LIKE(2, 3);
