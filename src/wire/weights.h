/* ZooKeeper's hierarchical quorums: the group.N and weight.N lines. A quorum has more than half of the weight
 * in more than half of the groups. Paddock counts heads, and needs these only to reason about ZooKeeper. */
#pragma once

#include "base/reader.h"
#include "wire/members.h"

struct weighted_server {
    uint64_t id, group;
    uint32_t weight;
};

/* A zeroed one is empty, which stands for plain majorities. */
struct weights {
    size_t count;
    struct weighted_server all[MEMBERS_MAX];
};

/* Bit i stands for `all[i]`. */
typedef uint32_t weighted_set;

bool weights_own_key(struct slice key);
/* Takes one group.N or weight.N line. */
int weights_put(struct weights *weights, struct slice key, struct slice value, struct error *err);
/* After the last line. Keeps only the participants, and fails if one of them is in no group. */
int weights_finish(struct weights *weights, const struct members *members, struct error *err);
/* As members_parse and weights_finish, for a text that may hold both kinds of line. */
int weights_parse(struct slice text, struct members *members, struct weights *weights, struct error *err);

/* A quorum of the fewest servers among `among`, or 0 if they hold none. */
weighted_set weights_smallest_quorum(const struct weights *weights, weighted_set among);

void weights_encode(const struct weights *weights, struct buf *out);
void weights_decode(struct reader *in, struct weights *weights);
