/* A wide node's children in the bytewise order of their names, so that a page costs no look at them all.
 *
 * It is a cache of this server's, which only a request for a page makes. It holds the children below some
 * position. A create appends its node beyond that and pays nothing, and sorted_extend catches up later, a
 * part at a time. A delete pays for a search, until that has cost more than sorting afresh would. */
#pragma once

#include "state/node.h"

/* Takes in up to `budget` more of the children, and returns how many it took. */
size_t sorted_extend(struct branch *branch, size_t budget);
/* How many children it lacks. */
size_t sorted_backlog(const struct branch *branch);
void sorted_free(struct branch *branch);

/* For tree.c, if the branch has one: just before the node leaves its children, or gives way to `next`. */
void sorted_remove(struct branch *above, const struct node *node);
void sorted_swap(struct branch *above, const struct node *node, struct node *next);

/* These need all children to be in it. */
enum sorted_bound { SORTED_BEFORE, SORTED_THROUGH, SORTED_THROUGH_PREFIX };
/* How many names come before `key`, up to it, or up to the last that starts with it. */
size_t sorted_rank(const struct branch *branch, enum sorted_bound bound, struct slice key);
void sorted_copy_names(const struct branch *branch, size_t rank, size_t count, struct slice *names);

/* For state_check. */
bool sorted_is_sound(const struct branch *branch);
