/* A server in the background, known by its pid file. The first two print zkServer.sh's lines, which scripts
 * look for, and return its exit statuses. */
#pragma once

#include "config/config.h"

#include <sys/types.h>

/* If `config` is NULL, `err` says why. */
int daemon_start(const struct config *config, struct error *err);
int daemon_stop(const char *data_dir);
/* The running server that the pid file names, or 0. */
pid_t daemon_find(const char *data_dir);
