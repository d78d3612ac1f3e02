/* Reading and writing a file front to back in few system calls. The file stays the caller's. */
#pragma once

#include "base/buf.h"
#include "store/fs.h"

/* Set the first three fields, and free `window` at the end. */
struct cursor {
    struct fs_file *file;
    uint64_t offset; /* of the next byte */
    size_t read_ahead;
    struct buf window;
    size_t consumed; /* of the window */
};

/* Lends the bytes at the cursor until the next peek: at least `count`, unless the file ends first.
 * Memory grows with what the file holds and not with `count`, which may therefore come from the file. */
int cursor_peek(struct cursor *cursor, size_t count, struct slice *bytes, struct error *err);
/* Moves past bytes that were peeked at. */
void cursor_skip(struct cursor *cursor, size_t count);

/* Set the first two fields, and free `pending` at the end. Small fields go straight into `pending`. */
struct appender {
    struct fs_file *file;
    uint64_t written; /* the offset where `pending` belongs */
    struct buf pending;
};

static inline uint64_t appender_offset(const struct appender *appender)
{
    return appender->written + appender->pending.len;
}

int appender_put(struct appender *appender, struct slice bytes, struct error *err);
int appender_flush(struct appender *appender, struct error *err);
