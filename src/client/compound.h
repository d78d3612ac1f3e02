/* Creating parents and deleting subtrees. The request goes out as a plain one. Only if the server finds
 * something in its way is it set aside, and sent again once that has been dealt with. */
#pragma once

#include "client/request.h"

bool client_compound_is_needed(const struct client *client, const struct request *request, int32_t code,
                               struct reader body);
/* Takes a request that is in no queue. */
void client_compound_start(struct client *client, struct request *request);
