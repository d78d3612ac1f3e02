/* Quotas. As in ZooKeeper they are ordinary nodes that clients make, under /zookeeper/quota. Limits and usage
 * live only in those nodes' text, so undoing, snapshots and the digest need not know of them. */
#pragma once

#include "state/core.h"

struct quota_usage {
    int64_t count, bytes;
};

/* Whether a write at `path` that adds `change` stays within the hard limits. */
bool quota_admits(const struct state *state, const struct state_context *context, struct slice path,
                  struct quota_usage change);

/* These may move any node under /zookeeper/quota. */

/* Adds `change` to the usage of the nearest quota at or above the node, which may just have been removed. */
void quota_charge(struct state *state, const struct node *node, struct quota_usage change);
/* If this is a quota's usage node, fills it in from the tree. */
void quota_recount(struct state *state, struct node *node);
