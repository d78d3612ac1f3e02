/* Many requests for the price of a round trip, and listings of any length. */
#pragma once

#include "cmdline/text_list.h"

#include <paddock/client.h>

/* Called once for each op, one at a time but on any thread. The result is lent. */
typedef void (*pipeline_taker)(void *arg, size_t index, const pdk_result *result);

/* Sends the ops in order, and returns once all are answered. */
void pipeline_run(pdk_client *client, const pdk_op *ops, size_t count, pdk_deadline deadline,
                  pipeline_taker take, void *arg);

/* The op for as long a page as a server gives. */
pdk_op pipeline_page(const char *path);
/* Adds the names from that page on, after any that `names` holds, until there are no more or it holds
 * `wanted`. Each page has `timeout_ms`. The last page replaces `*last`, which is NULL on failure. */
pdk_status pipeline_list(pdk_client *client, pdk_op page, int64_t timeout_ms, size_t wanted,
                         struct text_list *names, pdk_result **last);
