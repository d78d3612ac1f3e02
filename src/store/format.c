#include "store/format.h"

#include <inttypes.h>

#define MAGIC_BYTES 8

void format_put(struct buf *out, const struct format *format)
{
    buf_put(out, format->magic, MAGIC_BYTES);
    buf_put_u32(out, format->version);
}

int format_check(struct reader *reader, const struct format *format, const char *path, struct error *err)
{
    struct slice magic = reader_take(reader, MAGIC_BYTES);
    uint32_t version = reader_u32(reader);
    if (reader->failed || !slice_is(magic, format->magic)) {
        return error_invalid(err, "%s is damaged at offset 0, or is not a Paddock %s", path, format->noun);
    }
    if (version != format->version) {
        return error_invalid(err,
                             "%s is damaged at offset %d, or is from a newer Paddock: it has format version "
                             "%" PRIu32 ", and this one reads version %" PRIu32,
                             path, MAGIC_BYTES, version, format->version);
    }
    return 0;
}

int format_damage(struct error *err, const char *path, uint64_t offset, const char *what)
{
    return error_invalid(err, "%s is damaged at offset %" PRIu64 ": %s", path, offset, what);
}
