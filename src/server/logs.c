#include "server/logs.h"

#include "base/log_format.h"
#include "server/log_stream.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { FINISH_WAIT_MS = 1000, LAST_RESORT_WAIT_MS = 5000 };

enum destination { TO_STDERR, TO_FILE, TO_AUDIT_FILE, DESTINATIONS };

static struct log_stream *streams[DESTINATIONS]; /* NULL for those that are not configured */
static _Atomic(enum log_format) format;
static struct buf held; /* for each line a byte with its level, and the text with its NUL */

static void hold_line(void *arg, enum log_level level, const char *line)
{
    (void)arg;
    buf_put_u8(&held, (uint8_t)level);
    buf_put(&held, line, strlen(line) + 1);
}

void logs_hold(void)
{
    log_redirect(hold_line, NULL);
}

static void route_line(void *arg, enum log_level level, const char *line)
{
    (void)arg;
    enum destination to = level == LOG_LEVEL_AUDIT && streams[TO_AUDIT_FILE] ? TO_AUDIT_FILE
                          : streams[TO_FILE]                                 ? TO_FILE
                                                                             : TO_STDERR;
    struct buf whole = {0};
    log_format_line(&whole, format, level, line);
    log_stream_put(streams[to], level, buf_slice(&whole));
    if (level == LOG_LEVEL_FATAL && to != TO_STDERR) { /* Whoever started the server looks there. */
        log_stream_put(streams[TO_STDERR], level, buf_slice(&whole));
    }
    buf_free(&whole);
}

static void report_panic(const char *file, int line, const char *what)
{
    (void)alarm(10); /* It ends the process if the thread that failed holds a stream's lock. */
    log_fatal("%s:%d: cannot go on: %s", file, line, what);
    logs_finish();
}

static enum log_level threshold_of(const struct config *config)
{
    static const char *const names[] = {[LOG_LEVEL_DEBUG] = "debug",
                                        [LOG_LEVEL_INFO] = "info",
                                        [LOG_LEVEL_WARN] = "warn",
                                        [LOG_LEVEL_ERROR] = "error"};
    enum log_level level = LOG_LEVEL_DEBUG;
    while (level < ARRAY_COUNT(names) && strcmp(names[level], config->log.level) != 0) {
        level++;
    }
    return level;
}

static int open_file(const struct config *config, const char *const *setting, const char *fallback_path,
                     enum destination to, struct error *err)
{
    streams[to] = *setting ? log_stream_open(*setting, fallback_path, err) : NULL;
    return *setting && !streams[to] ? config_blame(config, setting, err) : 0;
}

static int open_streams(const struct config *config, struct error *err)
{
    char *fallback = must_format("%s/unwritten.log", config->data_dir);
    char *audit_fallback = must_format("%s/unwritten-audit.log", config->data_dir);
    int rc = open_file(config, &config->log.file, fallback, TO_FILE, err);
    if (rc == 0 && config->auth.audit) {
        rc = open_file(config, &config->log.audit_file, audit_fallback, TO_AUDIT_FILE, err);
    }
    streams[TO_STDERR] =
        log_stream_of_stderr(getenv(LOGS_STDERR_VARIABLE), streams[TO_FILE] ? NULL : fallback);
    free(fallback);
    free(audit_fallback);
    return rc;
}

int logs_open(const struct config *config, struct error *err)
{
    int rc = 0;
    if (config) {
        format = strcmp(config->log.format, "json") == 0 ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
        log_set_threshold(threshold_of(config));
        rc = open_streams(config, err);
    } else {
        streams[TO_STDERR] = log_stream_of_stderr(NULL, NULL);
    }
    log_redirect(route_line, NULL);
    panic_redirect(report_panic);
    for (size_t at = 0; at < held.len;) {
        const char *line = (const char *)held.data + at + 1;
        log_verbatim(held.data[at], line);
        at += 1 + strlen(line) + 1;
    }
    buf_free(&held);
    return rc;
}

static int check_file(const struct config *config, const char *const *setting, struct error *err)
{
    if (*setting == NULL || access(*setting, W_OK) == 0) {
        return 0;
    }
    char *copy = must_strdup(*setting);
    int code = errno == ENOENT && access(dirname(copy), W_OK | X_OK) == 0 ? 0 : errno;
    free(copy);
    return code && error_set(err, code, "open %s", *setting) ? config_blame(config, setting, err) : 0;
}

int logs_check(const struct config *config, struct error *err)
{
    int rc = check_file(config, &config->log.file, err);
    return rc == 0 && config->auth.audit ? check_file(config, &config->log.audit_file, err) : rc;
}

void logs_settle(void)
{
    struct error err;
    for (enum destination to = 0; to < DESTINATIONS; to++) {
        if (streams[to] && log_stream_settle(streams[to], &err) &&
            log_stream_drain(streams[to], LAST_RESORT_WAIT_MS, &err)) {
            log_fatal("stopping, so that no write is acknowledged without its audit line: %s", err.text);
            logs_finish();
            _exit(EXIT_FAILURE);
        }
    }
}

void logs_reopen(void)
{
    for (enum destination to = 0; to < DESTINATIONS; to++) {
        if (streams[to]) {
            log_stream_reopen(streams[to]);
        }
    }
}

uint64_t logs_dropped(void)
{
    uint64_t dropped = 0;
    for (enum destination to = 0; to < DESTINATIONS; to++) {
        dropped += streams[to] ? log_stream_dropped(streams[to]) : 0;
    }
    return dropped;
}

void logs_finish(void)
{
    struct error nowhere_to_tell;
    for (enum destination to = 0; to < DESTINATIONS; to++) {
        if (streams[to]) {
            (void)log_stream_drain(streams[to], FINISH_WAIT_MS, &nowhere_to_tell);
        }
    }
}

#define EARLY_STOP "stopped by a signal while starting"

void logs_note_early_stop(void)
{
    const char *line =
        format == LOG_FORMAT_JSON ? "{\"level\":\"INFO\",\"message\":\"" EARLY_STOP "\"}\n" : EARLY_STOP "\n";
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 1) {
        ssize_t written = write(STDERR_FILENO, line, strlen(line));
        (void)written;
    }
}
