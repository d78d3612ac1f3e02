#include "base/base.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(panic_reporter) reporter;

void panic_redirect(panic_reporter report)
{
    reporter = report;
}

void panic(const char *file, int line, const char *what)
{
    panic_reporter report = atomic_exchange(&reporter, NULL); /* It may panic itself, for want of memory. */
    if (report) {
        report(file, line, what);
    } else {
        (void)fprintf(stderr, "%s:%d: cannot go on: %s\n", file, line, what);
    }
    abort();
}

static void *granted(void *memory)
{
    if (memory == NULL) {
        panic(__FILE__, __LINE__, "out of memory");
    }
    return memory;
}

void *must_alloc(size_t size)
{
    return granted(malloc(MAX(size, 1)));
}

void *must_zalloc(size_t size)
{
    return granted(calloc(1, MAX(size, 1)));
}

void *must_realloc(void *memory, size_t size)
{
    return granted(realloc(memory, MAX(size, 1)));
}

char *must_strdup(const char *text)
{
    return granted(strdup(text));
}

char *must_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return granted(length < 0 ? NULL : text);
}
