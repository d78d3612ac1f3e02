/* A line of the log as it is written out, with the time and the level. */
#pragma once

#include "base/buf.h"
#include "base/log.h"

enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* Appends it, with its newline. `line` is as a log_sink gets it. The result is valid UTF-8: broken bytes, and
 * the characters beyond ASCII that end a line or command a terminal, become \xNN. */
void log_format_line(struct buf *out, enum log_format format, enum log_level level, const char *line);
