#include "cli/control/terminate.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum { EXIT_WAIT_S = 120, LOOK_EVERY_MS = 50 };

/* By a signal, and not by a tracer. */
static bool is_paused(pid_t pid)
{
    char *path = must_format("/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL) {
        return false;
    }
    char line[128]; /* "PID (NAME) STATE ..." */
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    (void)fclose(file);
    return name_end && strncmp(name_end, ") T", 3) == 0;
}

/* SIGCONT goes only to a process that needs it. It also cancels the stop that a tracer is waiting for, such
 * as a leak checker at exit, which then waits for ever. */
static int await_exit(pid_t pid, int process_fd, struct error *err)
{
    struct pollfd exit = {.fd = process_fd, .events = POLLIN};
    for (int waited_ms = 0; waited_ms < EXIT_WAIT_S * 1000; waited_ms += LOOK_EVERY_MS) {
        if (poll(&exit, 1, LOOK_EVERY_MS) == 1) {
            return 0;
        }
        if (is_paused(pid)) {
            (void)kill(pid, SIGCONT);
        }
    }
    return error_invalid(err, "process %d still runs %d s after SIGTERM", pid, EXIT_WAIT_S);
}

int terminate_process(pid_t pid, struct error *err)
{
    int process_fd = pidfd_open(pid, 0);
    int rc = 0;
    if (process_fd >= 0 && kill(pid, SIGTERM) == 0) {
        rc = await_exit(pid, process_fd, err);
    } else if (errno != ESRCH) {
        rc = error_set(err, errno, "signal process %d", pid);
    }
    (void)close(process_fd);
    return rc;
}
