/* Moments as people type and read them. Times without a zone are local. */
#pragma once

#include "base/error.h"
#include "wire/past.h"

/* A zxid in hex; an age; or a time in ISO's form, in that of `stat`, or as @ and seconds since 1970. The
 * error says what is wrong or ambiguous. */
int moment_parse(const char *text, struct moment *moment, struct error *err);

/* In ISO's form, with milliseconds and the local zone. */
struct moment_text {
    char text[64];
};
struct moment_text moment_format(int64_t since_1970_ms);
