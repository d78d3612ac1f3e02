/* Splitting borrowed bytes at a separator. */
#pragma once

#include "base/slice.h"

/* Takes all before the first `separator` from the front of `text`, which becomes null if there is none. */
static inline struct slice slice_cut(struct slice *text, char separator)
{
    struct slice whole = *text;
    const uint8_t *found = (ptrdiff_t)whole.len > 0 ? memchr(whole.data, separator, whole.len) : NULL;
    size_t head_len = found ? (size_t)(found - whole.data) : whole.len;
    *text = found ? slice_from(whole, head_len + 1) : SLICE_NULL;
    return slice_of(whole.data, head_len);
}
