/* The few helpers that all of paddock-sale shares. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum { NS_PER_MS = 1000000 };

/* Why something failed: one line for a person, with no secret in it. */
struct problem {
    char text[768];
};

/* Returns false, so that a check can end with `return problem_set(...)`. */
bool problem_set(struct problem *problem, const char *format, ...) PRINTF_LIKE(2);

/* Writes one line to stderr. */
void report(const char *format, ...) PRINTF_LIKE(1);

/* Ends the process. To the store and the other instances that is a crash like any other. */
_Noreturn void out_of_memory(void);

/* Returns what an allocation gave, unless that is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* Accepts decimal digits and nothing else. */
bool parse_number(const char *text, int64_t min, int64_t max, int64_t *number);

/* True for UTF-8 without control characters. */
bool is_plain_text(const char *text);

/* A copy of `pattern` with `id` in place of its first "{id}". The caller frees it. */
char *fill_in_id(const char *pattern, int64_t id);

int64_t monotonic_ns(void);
void sleep_ms(int64_t ms);

/* Raises the limit on open files as far as allowed, and returns it. */
int64_t raise_file_limit(void);
