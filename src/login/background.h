/* A call that may wait for a KDC or a name server, on a thread of its own. Such a call cannot be interrupted,
 * so nothing waits for that thread, not even the end of the process. Call only from the loop's thread. */
#pragma once

#include <uv.h>

struct background;

/* `run` has `data` to itself until `done` runs, from the loop, which also ends the call. NULL for want of
 * memory or of a thread, or while too many abandoned calls still hang. */
struct background *background_start(uv_loop_t *loop, void (*run)(void *data), void *data,
                                    void (*done)(void *arg), void *arg);
/* `done` will not run. `discard` gets the data once `run` has returned, on either thread. */
void background_abandon(struct background *call, void (*discard)(void *data));
