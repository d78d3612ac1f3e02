/* The data of an instance's node: Curator's JSON, a bare count, or anything else. */
#pragma once

#include "base/slice.h"
#include "recipes/block.h"

#include <paddock/registry.h>

extern const struct block_shape instance_shape;

/* The caller frees `*instance`, which is NULL for one that is disabled or out of service. False if
 * memory ran out. */
bool instance_read(const char *id, struct slice data, pdk_instance **instance);

/* These set pdk_error when they fail. The caller frees `*text`. */
pdk_status instance_write(const char *path, const char *address, int port, char **text);
pdk_status instance_write_load(const char *path, struct slice data, int64_t load, char **text);
