#include "base/log_format.h"

#include "base/utf8.h"

#include <time.h>

static void put_text(struct buf *out, enum log_format format, struct slice text)
{
    while (text.len > 0) {
        uint8_t first = text.data[0];
        uint32_t code = first;
        size_t count = first < 0x80 ? 1 : utf8_printable_bytes(text, &code);
        count = code == 0x2028 || code == 0x2029 ? 0 : count; /* These end a line too. */
        if (format == LOG_FORMAT_JSON && (count == 0 || first == '"' || first == '\\')) {
            buf_put_u8(out, '\\');
        }
        if (count == 0) {
            buf_printf(out, "\\x%02x", first);
        } else {
            buf_put(out, text.data, count);
        }
        text = slice_from(text, MAX(count, 1));
    }
}

static void put_member(struct buf *out, struct slice key, struct slice value)
{
    buf_printf(out, ",\"%.*s\":\"", SLICE_ARGS(key));
    put_text(out, LOG_FORMAT_JSON, value);
    buf_put_u8(out, '"');
}

static void put_audit_members(struct buf *out, const char *fields)
{
    put_member(out, SLICE_LITERAL("log"), SLICE_LITERAL("audit"));
    while (*fields) {
        struct slice field = slice_of(fields, strcspn(fields, "\t"));
        struct slice key = slice_of(fields, strcspn(fields, "="));
        put_member(out, key, slice_from(field, key.len + 1));
        fields += field.len + (fields[field.len] == '\t');
    }
}

void log_format_line(struct buf *out, enum log_format format, enum log_level level, const char *line)
{
    static const char *const names[] = {
        [LOG_LEVEL_DEBUG] = "DEBUG", [LOG_LEVEL_INFO] = "INFO",   [LOG_LEVEL_WARN] = "WARN",
        [LOG_LEVEL_ERROR] = "ERROR", [LOG_LEVEL_FATAL] = "ERROR", [LOG_LEVEL_AUDIT] = "INFO"};
    struct timespec now;
    struct tm utc;
    char date[sizeof "2000-01-01T00:00:00"];
    (void)clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    long ms = now.tv_nsec / 1000000;
    if (format == LOG_FORMAT_TEXT) {
        buf_printf(out, "%s.%03ldZ %-5s %s", date, ms, names[level],
                   level == LOG_LEVEL_AUDIT ? "audit: " : "");
        put_text(out, format, slice_of_text(line));
        buf_put_u8(out, '\n');
        return;
    }
    buf_printf(out, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\"", date, ms, names[level]);
    if (level == LOG_LEVEL_AUDIT) {
        put_audit_members(out, line);
    } else {
        put_member(out, SLICE_LITERAL("message"), slice_of_text(line));
    }
    buf_put(out, "}\n", 2);
}
