/* Text files as editors save them. */
#pragma once

#include "base/slice.h"

/* Without the byte-order mark that some put at the start of UTF-8. */
static inline struct slice text_without_mark(struct slice text)
{
    struct slice mark = SLICE_LITERAL("\xef\xbb\xbf");
    return slice_starts_with(text, mark) ? slice_from(text, mark.len) : text;
}
