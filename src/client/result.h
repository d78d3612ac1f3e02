/* Replies into results. Those that make one return NULL for want of memory. */
#pragma once

#include "client/request.h"
#include "client/status.h"

/* A malformed reply sets `body->failed`. */
pdk_result *client_result_of_reply(const struct request *request, int32_t code, struct reader *body);
pdk_result *client_result_of_failure(const struct request *request, pdk_status status, const char *cause);
/* Says where the answer came from, in its parts too. */
void client_result_stamp(pdk_result *result, int64_t session_id, int64_t zxid);

/* Sets pdk_error() to "get /a: cause", and returns `status`. */
pdk_status client_result_refuse(const struct request *request, pdk_status status, const char *cause);
/* "no server reachable: a:2181: cause; ..." */
void client_result_explain_unreachable(const struct client *client, char *text, size_t size);
/* A path that starts with the prefix, as the caller spells it. */
struct slice client_result_visible_path(struct slice path, size_t prefix_len);
