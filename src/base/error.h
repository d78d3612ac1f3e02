/* A failure as an operator should read it: what failed, on which file, and why.
 * A function that takes a `struct error` returns 0, or the nonzero code that it recorded there. */
#pragma once

#include "base/base.h"

struct error {
    int code; /* an errno value */
    char text[1024];
};

/* Records the text followed by ": " and the system's words for `code`, and returns `code`. */
int error_set(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Records the text alone, for bad input or damage, and returns EINVAL. */
int error_invalid(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Records the text alone, for what only a newer Paddock can read, and returns ENOTSUP. That is no damage,
 * so nothing may be repaired, skipped or removed on account of it. */
int error_too_new(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts context and ": " before the recorded text, and returns its code. */
int error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
