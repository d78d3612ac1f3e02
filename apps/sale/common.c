#include "common.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

bool problem_set(struct problem *problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
    for (char *at = problem->text; *at; at++) {
        if (iscntrl((unsigned char)*at)) {
            *at = ' ';
        }
    }
    return false;
}

void report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    (void)fputs("paddock-sale: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    funlockfile(stderr);
    va_end(arguments);
}

void out_of_memory(void)
{
    report("out of memory");
    abort();
}

void *must(void *allocated)
{
    if (!allocated) {
        out_of_memory();
    }
    return allocated;
}

bool parse_number(const char *text, int64_t min, int64_t max, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && errno == 0 && *number >= min && *number <= max;
}

bool is_plain_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at)) {
            return false;
        }
    }
    json_t *utf8 = json_string(text);
    bool valid = utf8 != NULL;
    json_decref(utf8);
    return valid;
}

char *fill_in_id(const char *pattern, int64_t id)
{
    const char *mark = strstr(pattern, "{id}");
    if (!mark) {
        return must(strdup(pattern));
    }
    char *filled;
    int length =
        asprintf(&filled, "%.*s%" PRId64 "%s", (int)(mark - pattern), pattern, id, mark + strlen("{id}"));
    return must(length < 0 ? NULL : filled);
}

int64_t monotonic_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

void sleep_ms(int64_t ms)
{
    (void)nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * NS_PER_MS}, NULL);
}

int64_t raise_file_limit(void)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (int64_t)(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur);
}
