/* Each parent's queue of tickets, which are its ephemeral children whose names end in ten digits. The queue
 * is in the order of their czxids. Those with the same one share a place, and the first place has the turn.
 *
 * Two kinds of contender do not fit that order, and are called irregular here. A writer that downgrades makes
 * a read node under its own old number, and a recipe's node need not be ephemeral. One with a lower number
 * holds up the turn too. It takes a walk to tell, but only while such a node is there and the numbers may be
 * out of the queue's order. */
#pragma once

#include "state/node.h"

/* For tree.c, with any node. A node that is put back, or `next` in place of `node`, keeps the place. */
void tickets_add(struct branch *above, struct node *node);
void tickets_remove(struct branch *above, struct node *node);
void tickets_swap(struct branch *above, struct node *node, struct node *next);

/* These give NULL if there is none. */
struct node *tickets_first(struct branch *above);
struct node *ticket_next(const struct node *ticket);
/* The first of those that share its place. */
struct node *ticket_first_of_place(const struct node *ticket);

/* For one in the first place. */
bool ticket_is_held_up(const struct node *ticket);
bool ticket_has_turn(const struct node *ticket);
/* Just after `node` was added or removed: the czxid of the place that this may have given the turn, or 0. */
int64_t tickets_turn_after(struct branch *above, const struct node *node, bool added);
