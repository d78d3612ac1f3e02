/* Finding nodes, and putting them into and out of every index, total and digest.
 * Writes use these through undo.h, which looks after snapshots and undoing. */
#pragma once

#include "state/core.h"

/* The empty path is the root too. A path that is not valid is simply not found. */
struct node *tree_find(const struct state *state, struct slice path);
struct node *tree_child(const struct state *state, const struct node *parent, struct slice name);
/* The node after `node` in a parents-first walk of `top` and all below it, or NULL. */
struct node *tree_next(const struct node *top, const struct node *node);
/* The same, past all that is below `node`. */
struct node *tree_next_after(const struct node *top, const struct node *node);

/* For nodes from a file: why this one cannot be a child of `parent`, which may be NULL. NULL if it can. */
const char *tree_fault(const struct state *state, const struct node *parent, struct slice name,
                       const struct state_stored_stat *stored);

void tree_plant_root(struct state *state, struct node *root);
/* Gives the node a branch if it has none. */
struct branch *tree_branch(struct state *state, struct node *node);
void tree_set_child_history(struct state *state, struct node *node, int64_t pzxid, int32_t children_created);

void tree_attach(struct state *state, struct branch *above, struct node *node);
/* For loading: leaves the ancestors' totals wrong until tree_sum_descendants, so that depth costs nothing. */
void tree_attach_unsummed(struct state *state, struct branch *above, struct node *node);
void tree_sum_descendants(struct state *state);

/* The node must have no children. It keeps its name and parent, and can be attached again or discarded. */
void tree_detach(struct state *state, struct node *node);
void tree_discard(struct state *state, struct node *node);

/* `next` takes the place, and the branch, of `node`, which the caller frees or swaps back. */
void tree_swap(struct state *state, struct node *node, struct node *next);
/* node_fits must hold. */
void tree_overwrite(struct state *state, struct node *node, const struct node_content *content);

/* True once all are gone. From the first call on, the state can only be freed. */
bool tree_free_some(struct state *state, size_t count);
