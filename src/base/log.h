/* The operator's log: one line an event, from any thread. Control characters are escaped, so text from a
 * client cannot forge a line. It goes to stderr unless it is redirected. libpaddock never logs. */
#pragma once

#include "base/base.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
    /* No threshold holds these two back, and a server never drops them. */
    LOG_LEVEL_FATAL, /* why the process ends */
    LOG_LEVEL_AUDIT, /* key=value fields with tabs between them */
};

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_fatal(...) log_write(LOG_LEVEL_FATAL, __VA_ARGS__)

void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
/* For a line of any length that its caller has escaped. */
void log_verbatim(enum log_level level, const char *line);

/* Call these two before threads start. */

/* Lines below this level are passed over. It is LOG_LEVEL_INFO at first. */
void log_set_threshold(enum log_level level);
/* Sends lines to `sink` instead, without time or level; NULL restores stderr. */
typedef void (*log_sink)(void *arg, enum log_level level, const char *line);
void log_redirect(log_sink sink, void *arg);

/* Keeps a message that others can provoke from flooding the log: true for the first ten a second. */
struct log_limit {
    uint64_t second;
    unsigned count;
};
bool log_limit_allows(struct log_limit *limit, uint64_t now_ms);
