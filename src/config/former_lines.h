/* A member keeps a copy of the last server lines that named it among others. If zoo.cfg is then edited to
 * leave it out, or to make it standalone, it needs them to reach the others until the members have changed.
 *
 * The copy names its machine and its folder. Anywhere else it is passed over, so that a member's data which
 * was copied for a trial never calls the real ensemble. */
#pragma once

#include "config/config.h"

/* The caller frees it. */
char *former_lines_path(const struct config *config);
/* The text of the copy, for the lines in force. Nothing, if dataDir cannot be resolved. */
void former_lines_format(const struct config *config, struct buf *out);
