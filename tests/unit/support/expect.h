/* cmocka, with the headers that it needs and an assertion that names the row of a table. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static inline void expect_at(const char *file, int line, const char *name, int64_t got, int64_t wanted)
{
    if (got != wanted) {
        fail_msg("%s:%d: %s: got %lld, wanted %lld", file, line, name, (long long)got, (long long)wanted);
    }
}

#define expect_in_case(name, got, wanted)                                                                    \
    expect_at(__FILE__, __LINE__, name, (int64_t)(got), (int64_t)(wanted))

static inline void expect_words(const char *text, const char *words)
{
    if (strstr(text, words) == NULL) {
        fail_msg("\"%s\" is not in \"%s\"", words, text);
    }
}

#define expect_slice(slice, text)                                                                            \
    (assert_int_equal((slice).len, strlen(text)), assert_memory_equal((slice).data, text, strlen(text)))
