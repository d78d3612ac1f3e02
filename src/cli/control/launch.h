/* Running `paddock server` as a child, and learning whether it came up. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct launch {
    const char *config_path; /* may be NULL */
    const char *log_path;    /* its output is appended here */
    int pid_fd;              /* a claimed pid file, for the server to fill in and keep; -1 for none */
    int peers_wait_ms;       /* how long launch_await waits for others: to answer, and later to serve too */
    int serving_wait_ms;     /* and for a server that reaches a majority to serve */
    bool ends_with_us;       /* or else it outlives this process and its terminal */

    /* Set by launch_start. */
    pid_t pid;
    int ready_fd;
    off_t log_offset;
};

int launch_start(struct launch *launch, struct error *err);
/* Follows every successful launch_start. Waits until the server listens, however long it takes to read its
 * data, and then for it to serve. If it exits meanwhile, it is reaped and `pid` becomes 0. */
int launch_await(struct launch *launch, struct error *err);
/* Copies to stderr the end of what it has logged since launch_start. */
void launch_show_log(const struct launch *launch);

/* "exited with status 1" or "was ended by signal 9", for the caller to free. */
char *process_describe_end(int wait_status);
