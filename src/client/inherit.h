/* Gives a node that is made without an ACL that of its nearest ancestor. ZooKeeper itself inherits nothing.
 *
 * Such a create is encoded with a placeholder. When it reaches the head of the queue, a read of the
 * ancestor's ACL goes out before it, and so sees all earlier writes. Later requests wait behind it, which
 * keeps the order of calls. Only a recipe's request steps out of the queue meanwhile. */
#pragma once

#include "client/request.h"

bool client_inherit_is_needed(const struct request *request);
/* `request` is first in the queue. This fills in some of its placeholders, fails it, or starts a lookup. */
void client_inherit_start(struct client *client, struct request *request);
/* The request that waited for this lookup is gone. */
void client_inherit_abandon(struct acl_lookup *lookup);
