/* Changes as people read them. */
#pragma once

#include "subtree/compare.h"

/* Appends a change: "+", "-" or "~" and its path below `top`, and then the lines of the file's format that
 * come or go, with a few unchanged ones around them. */
void subtree_print(const char *top, const struct subtree_pair *pair, struct buf *out);
