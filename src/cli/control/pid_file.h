/* The file that names a server in the background, kept so that any number of `start` and `stop` commands may
 * run at once. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* The running server that the file names, or 0. It does not wait for a `start` that is under way. */
pid_t pid_file_peek(const char *path);
/* The same, but it waits. Fails with ENOENT if there is no such file. */
int pid_file_find(const char *path, pid_t *running, struct error *err);

/* For a start: makes the file and claims it, unless it gives a `running` server. Only in the first case is
 * `*fd` open, and the claim lasts until every copy of that is closed. */
int pid_file_claim(const char *path, int *fd, pid_t *running, struct error *err);
/* For the process that is about to become the server, and that must keep `fd` open. Sets errno if false. */
bool pid_file_publish(int fd);

/* Removes the file, unless a server runs or another command has claimed it. */
void pid_file_tidy(const char *path);
