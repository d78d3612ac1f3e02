/* A subtree as a file that people edit. docs/subtrees.md has the format. */
#pragma once

#include "base/error.h"
#include "subtree/subtree.h"

/* What there is to say of a node, and so what two can differ in. */
enum subtree_aspect {
    SUBTREE_KIND = 1 << 0, /* with the TTL */
    SUBTREE_SEQUENCE = 1 << 1,
    SUBTREE_ACL = 1 << 2,
    SUBTREE_DATA = 1 << 3,
    SUBTREE_ALL_ASPECTS = (1 << 4) - 1,
};

/* Appends the text of a sorted subtree that has no ephemerals. */
void subtree_write(const struct subtree *tree, struct buf *out);
/* The line that begins a node, and those that follow it. */
void subtree_write_path(const char *top, const struct subtree_node *node, struct buf *out);
void subtree_write_aspects(const struct subtree_node *node, unsigned aspects, struct buf *out);

/* Reads a whole file, as any editor may have saved it. The error names the line. On success the caller owns
 * the subtree, which is sorted and has a top. */
int subtree_read(struct slice file, struct subtree *tree, struct error *err);
