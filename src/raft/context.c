#include "raft/context.h"

#include <stdarg.h>
#include <stdio.h>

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
