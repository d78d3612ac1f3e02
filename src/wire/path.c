#include "wire/path.h"

#include "base/utf8.h"

/* The length of the character at the front of `text`, or 0 if a path may not hold it. ZooKeeper tests UTF-16
 * units, so all above U+FFFF fails as a surrogate, and malformed UTF-8 as U+FFFD. */
static size_t allowed_character_bytes(struct slice text)
{
    uint32_t code;
    size_t bytes = utf8_printable_bytes(text, &code);
    return code < 0xd800 || (code > 0xf8ff && code < 0xfff0) ? bytes : 0;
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
