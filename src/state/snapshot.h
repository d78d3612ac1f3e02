/* What a running snapshot must be told, to stay exact. */
#pragma once

#include "state/core.h"

void snapshot_write_early(struct snapshot *snapshot, struct node *node);

/* Before any change to the node or to the set of its children. */
static inline void snapshot_preserve(struct snapshot *snapshot, struct node *node)
{
    if (snapshot->running && node->snapshot_epoch != snapshot->epoch) {
        snapshot_write_early(snapshot, node);
    }
}

/* Before the node, and any branch of its own, is freed. */
void snapshot_forget_branch(struct snapshot *snapshot, const struct node *node);
