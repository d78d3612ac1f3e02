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
/* The same for many nodes in a row: a quota's usage is stored only when the next node has another quota, and
 * by quota_settle. Start with a zeroed bill. */
struct quota_bill {
    struct node *usage;
    struct quota_usage sum;
};
void quota_add_to_bill(struct state *state, struct quota_bill *bill, const struct node *node,
                       struct quota_usage change);
void quota_settle(struct state *state, struct quota_bill *bill);
/* If this is a quota's usage node, fills it in from the tree. */
void quota_recount(struct state *state, struct node *node);
