/* Borrowed bytes. A NULL `data` is the protocol's null, which differs from empty. */
#pragma once

#include "base/base.h"

#include <ctype.h>
#include <string.h>

struct slice {
    const uint8_t *data;
    size_t len;
};

#define SLICE_NULL ((struct slice){NULL, 0})
#define SLICE_LITERAL(text) ((struct slice){(const uint8_t *)(text), sizeof(text) - 1})
/* The two arguments of a "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).len, (slice).data ? (const char *)(slice).data : ""

/* Goes through a slice or a buffer of texts that each end in a NUL. */
#define TEXTS_EACH(text, texts)                                                                              \
    for (const char *text = (const char *)(texts).data;                                                      \
         text && text < (const char *)(texts).data + (texts).len; text += strlen(text) + 1)

static inline struct slice slice_of(const void *data, size_t len)
{
    return (struct slice){data, len};
}

static inline struct slice slice_of_text(const char *text)
{
    return text ? slice_of(text, strlen(text)) : SLICE_NULL;
}

/* Null and empty compare equal here. */
static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* Bytewise, as with strcmp. */
static inline int slice_compare(struct slice a, struct slice b)
{
    int order = a.len && b.len ? memcmp(a.data, b.data, MIN(a.len, b.len)) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of_text(text));
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice.len >= prefix.len && slice_equal(slice_of(slice.data, prefix.len), prefix);
}

static inline bool slice_holds(struct slice text, char wanted)
{
    return (ptrdiff_t)text.len > 0 && memchr(text.data, wanted, text.len) != NULL;
}

static inline bool slice_is_zeros(struct slice bytes)
{
    return bytes.len == 0 || (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.len - 1) == 0);
}

static inline struct slice slice_from(struct slice slice, size_t offset)
{
    ASSERT(offset <= slice.len);
    return offset == 0 ? slice : slice_of(slice.data + offset, slice.len - offset);
}

/* Without the white space at either end. */
static inline struct slice slice_trim(struct slice text)
{
    while (text.len > 0 && isspace(text.data[0])) {
        text = slice_from(text, 1);
    }
    while (text.len > 0 && isspace(text.data[text.len - 1])) {
        text.len--;
    }
    return text;
}

/* False unless it is all digits, with no sign or space, and spells `most` or less. */
static inline bool slice_parse_decimal(struct slice text, uint64_t most, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint64_t digit = text.data[i] - (uint64_t)'0';
        if (digit > 9 || digit > most || *number > (most - digit) / 10) {
            return false;
        }
        *number = *number * 10 + digit;
    }
    return text.len > 0;
}
