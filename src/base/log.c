#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { MESSAGE_BYTES_MAX = 2048, LINES_PER_SECOND_MAX = 10 };

static log_sink current_sink;
static void *current_sink_arg;

void log_redirect(log_sink sink, void *arg)
{
    current_sink = sink;
    current_sink_arg = arg;
}

static void write_to_stderr(enum log_level level, const char *line)
{
    static const char *const names[] = {"INFO ", "WARN ", "ERROR"};
    struct timespec now;
    struct tm utc;
    char date[sizeof "2000-01-01T00:00:00"];
    (void)clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    (void)fprintf(stderr, "%s.%03ldZ %s %s\n", date, now.tv_nsec / 1000000, names[level], line);
}

void log_verbatim(enum log_level level, const char *line)
{
    if (current_sink) {
        current_sink(current_sink_arg, level, line);
    } else {
        write_to_stderr(level, line);
    }
}

void log_write(enum log_level level, const char *format, ...)
{
    char message[MESSAGE_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char line[4 * MESSAGE_BYTES_MAX];
    size_t length = 0;
    for (const char *at = message; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == 0x7f) {
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", byte);
        } else {
            line[length++] = *at;
        }
    }
    line[length] = '\0';
    log_verbatim(level, line);
}

bool log_limit_allows(struct log_limit *limit, uint64_t now_ms)
{
    if (limit->second != now_ms / 1000) {
        *limit = (struct log_limit){.second = now_ms / 1000};
    }
    return limit->count++ < LINES_PER_SECOND_MAX;
}
