/* Stopping a server's process. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Sends SIGTERM, and waits two minutes at most for the exit. A process that is paused is continued, and one
 * that is gone already is no failure. A child is not reaped. */
int terminate_process(pid_t pid, struct error *err);
