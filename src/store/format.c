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
    /* Versions stay below 256, so this is ours with other bytes harmed. */
    if (version > UINT8_MAX && (uint8_t)version == format->version) {
        return format_damage(err, path, MAGIC_BYTES, "its format version is garbled");
    }
    if (version > format->version) {
        return error_too_new(err,
                             "%s needs a newer Paddock: it has format version %" PRIu32
                             " at offset %d, and this "
                             "one reads up to version %" PRIu32,
                             path, version, MAGIC_BYTES, format->version);
    }
    if (version == 0) {
        return format_damage(err, path, MAGIC_BYTES, "it has no format version");
    }
    return 0;
}

int format_damage(struct error *err, const char *path, uint64_t offset, const char *what)
{
    return error_invalid(err, "%s is damaged at offset %" PRIu64 ": %s", path, offset, what);
}
