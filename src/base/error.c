#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* `cause` may be NULL, or lie inside `err`. */
static PRINTF_LIKE(4, 0) int record(struct error *err, int code, const char *cause, const char *format,
                                    va_list arguments)
{
    struct error made = {.code = code ? code : EIO};
    (void)vsnprintf(made.text, sizeof made.text, format, arguments);
    size_t length = strlen(made.text);
    if (cause && length + sizeof ": " < sizeof made.text) {
        char *end = mempcpy(made.text + length, ": ", 2);
        memcpy(end, cause, strnlen(cause, sizeof made.text - length - sizeof ": "));
    }
    *err = made;
    return err->code;
}

int error_set(struct error *err, int code, const char *format, ...)
{
    char words[128];
    va_list arguments;
    va_start(arguments, format);
    code = record(err, code, strerror_r(code, words, sizeof words), format, arguments);
    va_end(arguments);
    return code;
}

int error_invalid(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int code = record(err, EINVAL, NULL, format, arguments);
    va_end(arguments);
    return code;
}

int error_too_new(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int code = record(err, ENOTSUP, NULL, format, arguments);
    va_end(arguments);
    return code;
}

int error_wrap(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int code = record(err, err->code, err->text, format, arguments);
    va_end(arguments);
    return code;
}
