/* The leader's sweep for empty containers and TTL nodes, a slice a turn. It only names them in the log:
 * each server checks again, as it applies the entry, that they are still due. */
#pragma once

#include "service/context.h"

/* For a server that has begun to lead. The caller frees it with free(). */
struct reaper *reaper_new(const struct service_context *context);
void reaper_run(struct reaper *reaper);
