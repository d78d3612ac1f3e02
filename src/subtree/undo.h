/* Putting a subtree back as it was.
 *
 *     rows of the past ─▶ subtree_add_row ─▶ subtree_keep_lasting ─┐
 *     the present subtree ─────────────────────────────────────────┴─▶ subtree_compare, with `spares_remade`
 *
 * Show those changes. Once someone has agreed, read the present again, and go on only if the fingerprint is
 * the same: to subtree_plan, with `raises_first`, and subtree_requests. */
#pragma once

#include "subtree/compare.h"
#include "wire/past.h"

/* `top` is the subtree's path with any chroot. False, and it adds nothing, if the row is from elsewhere. Sort
 * the subtree after the last. */
bool subtree_add_row(struct subtree *tree, struct slice top, const struct past_row *row);
/* Takes out the ephemeral nodes, and says how many they were. */
size_t subtree_keep_lasting(struct subtree *tree);

/* It differs once there are other changes, or anyone has written to a node that they change. Counters move by
 * themselves, and do not count. */
uint32_t subtree_fingerprint(const struct subtree_changes *changes);
