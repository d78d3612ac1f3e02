/* Finding a member in the text of a JSON object, and leaving all the others unread.
 *
 * Jansson refuses a whole text over one value that it cannot hold: a NUL in a name, half a surrogate pair, a
 * number past 64 bits, deep nesting. Other languages write all of these, in payloads that are no business of
 * ours. So the values are only skipped here, and not checked. Each result points into its argument. */
#pragma once

#include "base/slice.h"

/* Without a byte order mark, white space, or the NUL that a C program may store with a string. */
struct slice json_text_trim(struct slice text);

/* These take trimmed text, such as a member's. */
bool json_text_is_object(struct slice text);
/* The value of the last member with this ASCII name. Null if there is none, or `text` is no object. */
struct slice json_text_member(struct slice text, const char *name);
