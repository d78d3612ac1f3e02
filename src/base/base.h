/* What every file needs: assertions that stay on, and allocation for code that may not go on without it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* For the rare part of a function that runs at each turn. Every page of a stack frame is touched on entry, so
 * a large one must not be merged into its caller's. */
#define RARE __attribute__((cold, noinline))

/* For our own bugs only: bytes from a socket or a disk get an error. */
#define ASSERT(condition)                                                                                    \
    (__builtin_expect(!!(condition), 1) ? (void)0 : panic(__FILE__, __LINE__, #condition))

_Noreturn void panic(const char *file, int line, const char *what);
/* Has `report` say why, in place of a line on stderr. Call before threads start. */
typedef void (*panic_reporter)(const char *file, int line, const char *what);
void panic_redirect(panic_reporter report);

/* These end the process when memory runs out, so libpaddock never calls them. Release with free(). */
void *must_alloc(size_t size) __attribute__((malloc, returns_nonnull));
void *must_zalloc(size_t size) __attribute__((malloc, returns_nonnull));
void *must_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
/* A new struct on the heap, from initializers. */
#define MUST_NEW(type, ...)                                                                                  \
    ((type *)__builtin_memcpy(must_alloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))
char *must_strdup(const char *text) __attribute__((malloc, returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((malloc, returns_nonnull));
