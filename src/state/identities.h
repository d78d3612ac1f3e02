/* A caller's identities, as people are shown them. */
#pragma once

#include "base/buf.h"

/* Appends a sized "scheme:name" for each but the address, and never a digest's hash. A list that is longer
 * than `bytes_max` is cut there, and ends in "...". */
void identities_put_users(struct slice identities, size_t bytes_max, struct buf *users);
