/* Bytes as the text of a subtree's file, and back. */
#pragma once

#include "base/buf.h"

/* Whether it is UTF-8 with no control characters but tabs and the ends of lines. */
bool subtree_is_text(struct slice bytes);

/* Between double quotes, with \n, \r, \t, \", \\ and \xNN. */
void subtree_put_quoted(struct buf *out, struct slice bytes);
/* Appends what that stands for. Returns NULL, or else what is wrong with it. */
const char *subtree_unquote(struct slice quoted, struct buf *out);
