/* The server process: it wires the service and the cluster to the loop, the disk and signals. */
#pragma once

#include "config/config.h"

/* Serves until it is signalled or fails, and returns the exit status. The reason for a failure is logged.
 * Call signals_take first. */
int server_run(const struct config *config);
