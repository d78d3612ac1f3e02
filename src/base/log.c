#include "base/log.h"

#include "base/log_format.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES_MAX = 2048, LINES_PER_SECOND_MAX = 10 };

static void write_to_stderr(void *arg, enum log_level level, const char *line)
{
    (void)arg;
    struct buf whole = {0};
    log_format_line(&whole, LOG_FORMAT_TEXT, level, line);
    (void)fwrite(whole.data, 1, whole.len, stderr);
    buf_free(&whole);
}

static enum log_level threshold = LOG_LEVEL_INFO;
static log_sink current_sink = write_to_stderr;
static void *current_sink_arg;

void log_redirect(log_sink sink, void *arg)
{
    current_sink = sink ? sink : write_to_stderr;
    current_sink_arg = arg;
}

void log_set_threshold(enum log_level level)
{
    threshold = MIN(level, LOG_LEVEL_FATAL);
}

void log_verbatim(enum log_level level, const char *line)
{
    if (level >= threshold) {
        current_sink(current_sink_arg, level, line);
    }
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < threshold) {
        return;
    }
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
