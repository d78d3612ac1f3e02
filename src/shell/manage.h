/* What the operator's commands share: the `manage` request, and waiting between two of them. */
#pragma once

#include "shell/call.h"
#include "shell/columns.h"
#include "wire/tally.h"

/* It adds the shell's key, and says nothing. The reply points into `*result`, which it replaces, and may hold
 * a refusal. PDK_UNIMPLEMENTED if the server knows no such request. */
pdk_status manage_try(const struct shell *shell, const char *path, struct manage_request request,
                      pdk_deadline deadline, pdk_result **result, struct manage_reply *reply);
/* The same on any ensemble. Only the shell's own gets the key. */
pdk_status manage_try_on(const struct shell *shell, pdk_client *client, const char *path,
                         struct manage_request request, pdk_deadline deadline, pdk_result **result,
                         struct manage_reply *reply);
/* Reports what that gave, unless it went well. */
bool manage_check(struct call *call, pdk_status status, const char *path, const struct manage_reply *reply);
/* Both, with the call's result. */
bool manage_ask(struct call *call, struct manage_request request, struct manage_reply *reply);

/* The ids of members that gave no full answer, as an array that the caller has made. */
void manage_note_missing(const struct manage_reply *reply, json_t *missing);
/* Every page. The caller frees the list either way. */
bool manage_list_sessions(struct call *call, bool is_brief, struct session_list *list, json_t *missing);
/* Gives both as fields, and remarks on them. It takes `missing` over. */
void manage_reply_gaps(struct call *call, uint64_t hidden, json_t *missing);

/* The start of a session's JSON: who it is, and its rates. */
json_t *manage_describe_session(const struct session_row *row);
/* Three columns. */
void manage_add_rates(struct columns *table, const struct session_row *row);
/* With commas between, or "-". It lasts as long as the call. */
const char *manage_users(struct call *call, const struct session_row *row);

/* False, and it says nothing, after Ctrl-C. */
bool manage_pause(const struct call *call, int64_t ms);
