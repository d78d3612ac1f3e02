/* Every change to the tree is a step of the transaction (txn) under way. A step first shows the node to any
 * running snapshot, and is then kept in the undo log, so that a write ends either with its events or with no
 * trace. Nodes that were removed or replaced stay readable until then. */
#pragma once

#include "state/tree.h"

/* Without this, steps may overwrite nodes in place, and the write must end in a commit. */
void txn_make_undoable(struct state *state);

/* Leaves the parent's pzxid and count of children created alone, as txn_remove does. */
struct node *txn_add(struct state *state, struct node *parent, struct slice name,
                     const struct node_content *content);
void txn_remove(struct state *state, struct node *node);
/* Returns the node, which may have moved. `announce` makes it a change of data that watchers hear of. */
struct node *txn_rewrite(struct state *state, struct node *node, const struct node_content *content,
                         bool announce);
void txn_set_child_history(struct state *state, struct node *node, int64_t pzxid, int32_t children_created);

/* Takes the next zxid, and tells the observer. */
void txn_commit(struct state *state, const struct state_context *context);
/* Keeps the steps, with no zxid and no event. */
void txn_settle(struct state *state);
void txn_undo(struct state *state);

/* The zxid that the write under way will take. */
static inline int64_t txn_zxid(const struct state *state)
{
    return state->zxid + 1;
}
