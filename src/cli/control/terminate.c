/* The process is not our child, and kernels before 5.3 have no way to wait for such a one. So we look. */
#include "cli/control/terminate.h"

#include "cmdline/system.h"

#include <errno.h>
#include <unistd.h>

enum { EXIT_WAIT_S = 120, LOOK_EVERY_MS = 10 };

/* It stays a zombie until its parent asks. Its files are open until its last thread has ended. */
static bool has_ended(pid_t pid)
{
    return kill(pid, 0) != 0 || (process_file_has(pid, "status", "\nState:\tZ") &&
                                 process_file_has(pid, "status", "\nThreads:\t1\n"));
}

/* SIGCONT goes only to a process that a signal has paused. It also cancels the stop that a tracer is waiting
 * for, such as a leak checker at exit, which then waits for ever. */
int terminate_process(pid_t pid, struct error *err)
{
    if (kill(pid, SIGTERM) != 0) {
        return errno == ESRCH ? 0 : error_set(err, errno, "signal process %d", pid);
    }
    for (int waited_ms = 0; waited_ms < EXIT_WAIT_S * 1000; waited_ms += LOOK_EVERY_MS) {
        (void)usleep(LOOK_EVERY_MS * 1000);
        if (has_ended(pid)) {
            return 0;
        }
        if (process_file_has(pid, "status", "\nState:\tT")) {
            (void)kill(pid, SIGCONT);
        }
    }
    return error_invalid(err, "process %d still runs %d s after SIGTERM", pid, EXIT_WAIT_S);
}
