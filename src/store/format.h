/* How each of the store's files begins: eight letters that tell its kind, and a version. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/reader.h"

#define FORMAT_BYTES 12

struct format {
    const char *magic;
    uint32_t version;
    const char *noun; /* for messages */
};

void format_put(struct buf *out, const struct format *format);
int format_check(struct reader *reader, const struct format *format, const char *path, struct error *err);
/* The one wording for bytes that are not what was written. Returns EINVAL. */
int format_damage(struct error *err, const char *path, uint64_t offset, const char *what);
