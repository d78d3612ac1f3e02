#include "raft/context.h"

#include <stdarg.h>
#include <stdio.h>

enum { REMINDER_MS = 10000 };

void raft_fail(struct raft_context *context, const char *format, ...)
{
    char why[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    if (!context->failed) {
        context->failed = true;
        context->fail(context->arg, why);
    }
}

bool raft_reminder_is_due(const struct raft_context *context, uint64_t *remind_ms)
{
    bool due = context->now_ms >= *remind_ms;
    if (due) {
        *remind_ms = context->now_ms + REMINDER_MS;
    }
    return due;
}
