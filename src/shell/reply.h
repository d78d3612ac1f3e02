/* What a command prints. Results go to stdout, as zkCli.sh's text or as one line of JSON. A command gives
 * both forms, and the one that was not asked for is dropped. All else goes to stderr. */
#pragma once

#include "cmdline/output.h"
#include "shell/call.h"

void reply_text(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
void reply_bytes(struct call *call, struct slice bytes);
/* Each takes `value` over. reply_item adds it to the array at `key`; NULL only makes that array. */
void reply_field(struct call *call, const char *key, json_t *value);
void reply_item(struct call *call, const char *key, json_t *value);

/* These give both forms. */
void reply_stat(struct call *call, const pdk_stat *stat);
void reply_path(struct call *call, const char *path); /* one of "paths" */
void reply_names(struct call *call, const char *key, const char *const *names, size_t count);
/* Gives the data as JSON only. */
void reply_data(struct call *call, struct slice data);

/* Prints any JSON. False if stdout cannot be written. */
bool reply_finish(struct call *call);

/* A remark on stderr that is no failure. */
void reply_note(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);

/* These say why the command failed, and give false. */
bool reply_refuse(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
bool reply_refuse_as(struct call *call, pdk_status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool reply_usage(struct call *call);
/* For the library's last call on this thread. `path` may be NULL. */
bool reply_fail(struct call *call, pdk_status status, const char *path);
/* For a failure whose text is at hand. */
bool reply_fail_with(struct call *call, pdk_status status, const char *path, const char *error);

/* As Java prints a date. */
struct reply_time {
    char text[64];
};
struct reply_time reply_time(int64_t since_1970_ms);
