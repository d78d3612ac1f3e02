/* Keeps the files about membership up to date, off the loop: the dynamic file, the copy of the server lines,
 * and the `initialize` file. A file that cannot be written costs a warning. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"

#include <uv.h>

/* All arguments must outlive it. */
struct member_files *member_files_new(uv_loop_t *loop, const struct config *config,
                                      const struct cluster *cluster);
/* After each turn. */
void member_files_tend(struct member_files *files);
void member_files_free(struct member_files *files);
