/* How much of the tree a client may read. The sums that the tree keeps are not for everyone: the difference
 * of two is the length of a node's data. */
#pragma once

#include "state/inspect.h"

/* Whether no node is hidden from these identities. Also false if there are too many ACLs to tell quickly. */
bool state_may_read_all(const struct state *state, unsigned rules, struct slice identities);

/* A walk that holds no pointer into the tree. Start with a zeroed one, and free `place`. It may come back
 * from a client: whatever it holds, nothing hidden is counted. */
struct readable_sum {
    int64_t czxid; /* of its top; for another node it starts over */
    uint64_t bytes;
    struct buf place;
};

/* Sums the data of the nodes below `top` that they may read and find. False if it has spent `*budget`, in
 * nodes, and must be called again. Deletions between two calls can make it miss nodes, or count them twice.
 */
bool state_sum_readable(const struct state_node *top, unsigned rules, struct slice identities,
                        struct readable_sum *sum, size_t *budget);
