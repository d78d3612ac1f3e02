/* What signals do to a server, from its first moment to its last. */
#pragma once

#include "base/base.h"

#include <uv.h>

/* Before anything that takes time, and before any thread starts. From here on SIGTERM and SIGINT end the
 * process at once with status 0, SIGHUP waits for signals_watch, and those that a JVM survives do nothing. */
void signals_take(void);

struct signals {
    void (*heard)(void *arg, int number);
    void *arg;
    int fd;
    uv_poll_t poll;
};

/* From here on SIGTERM, SIGINT and SIGHUP go to `heard`, on the loop. */
void signals_watch(struct signals *signals, uv_loop_t *loop, void (*heard)(void *arg, int number), void *arg);
/* From here on they do nothing. `signals` must last until the loop has run dry. */
void signals_close(struct signals *signals);
