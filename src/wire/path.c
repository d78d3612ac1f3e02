#include "wire/path.h"

static bool is_continuation(struct slice text, size_t at)
{
    return at < text.len && (text.data[at] & 0xc0) == 0x80;
}

/* The length of the character at the front of `text`, or 0 if a path may not hold it. ZooKeeper tests UTF-16
 * units, so all above U+FFFF fails as a surrogate, and malformed UTF-8 as U+FFFD. */
static size_t allowed_character_bytes(struct slice text)
{
    unsigned lead = text.data[0];
    if (lead < 0x80) {
        return lead >= 0x20 && lead != 0x7f;
    }
    if ((lead & 0xe0) == 0xc0 && is_continuation(text, 1)) {
        unsigned code = (lead & 0x1f) << 6 | (text.data[1] & 0x3fU);
        return code >= 0xa0 ? 2 : 0;
    }
    if ((lead & 0xf0) == 0xe0 && is_continuation(text, 1) && is_continuation(text, 2)) {
        unsigned code = (lead & 0x0f) << 12 | (text.data[1] & 0x3fU) << 6 | (text.data[2] & 0x3fU);
        return (code >= 0x800 && code < 0xd800) || (code > 0xf8ff && code < 0xfff0) ? 3 : 0;
    }
    return 0;
}

enum wire_path_fault wire_path_check(struct slice path, size_t *at)
{
    *at = 0;
    if (path.len == 0 || path.data[0] != '/') {
        return WIRE_PATH_NOT_ABSOLUTE;
    }
    if (path.len > 1 && path.data[path.len - 1] == '/') {
        *at = path.len - 1;
        return WIRE_PATH_TRAILING_SLASH;
    }
    for (*at = 1; *at < path.len; ++*at) {
        size_t start = *at;
        while (*at < path.len && path.data[*at] != '/') {
            size_t bytes = allowed_character_bytes(slice_from(path, *at));
            if (bytes == 0) {
                return WIRE_PATH_BAD_CHARACTER;
            }
            *at += bytes;
        }
        struct slice name = slice_of(path.data + start, *at - start);
        if (name.len == 0) {
            return WIRE_PATH_EMPTY_NAME;
        }
        if (slice_is(name, ".") || slice_is(name, "..")) {
            --*at;
            return WIRE_PATH_RELATIVE_NAME;
        }
    }
    return WIRE_PATH_VALID;
}

static const uint8_t *last_slash(struct slice path)
{
    return path.len ? memrchr(path.data, '/', path.len) : NULL;
}

struct slice wire_path_parent(struct slice path)
{
    const uint8_t *slash = last_slash(path);
    return slash ? slice_of(path.data, MAX((size_t)(slash - path.data), 1)) : SLICE_NULL;
}

struct slice wire_path_name(struct slice path)
{
    const uint8_t *slash = last_slash(path);
    return slash ? slice_from(path, (size_t)(slash - path.data) + 1) : path;
}
