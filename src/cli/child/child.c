#include "cli/child/child.h"

#include "cmdline/output.h"
#include "cmdline/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SIGNALLED_STATUS_BASE = 128,
    GRACE_MS = 5000,
    UNKILLABLE_WAIT_MS = 1000,
    UNGUARDED_CHECK_MS = 50,
};

#define STOP_SIGNALS SIGHUP, SIGINT, SIGQUIT, SIGTERM

static void take_signals(struct child *child)
{
    child->taken =
        signal_set((const int[]){STOP_SIGNALS, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT, SIGCHLD, 0});
    (void)signal(SIGCHLD, SIG_DFL); /* Were it ignored, there would be no status to collect. */
    (void)pthread_sigmask(SIG_BLOCK, &child->taken, &child->mask_before);
    signal_mask(SIG_BLOCK, SIGTTOU); /* We may write, and take the terminal back, from the background. */
}

int child_start(struct child *child, const struct guard_program *program)
{
    *child = (struct child){.terminal_fd = open("/dev/tty", O_RDWR | O_CLOEXEC)};
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    take_signals(child);
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0) { /* We have a child already. */
        child->others = descendants_list(NULL);
    }
    (void)fflush(stdout);
    int error = guard_start(&child->guard, program);
    if (error == 0) {
        return 0;
    }
    output_complain("cannot run %s: %s", program->argv[0], strerror(error));
    child_outwait(child);
    (void)child_finish(child);
    return child->guard.program_pid <= 0 ? EXIT_OWN_FAILURE
           : error == ENOENT             ? EXIT_NOT_FOUND
                                         : EXIT_CANNOT_RUN;
}

/* After the program's end, its group's id may come to mean another group. */
static void signal_group(const struct child *child, int number)
{
    if (!child->ended && child->guard.program_pid > 0) {
        (void)kill(-child->guard.program_pid, number);
    }
}

static bool pass_terminal(const struct child *child, pid_t from, pid_t to)
{
    return tcgetpgrp(child->terminal_fd) == from && tcsetpgrp(child->terminal_fd, to) == 0;
}

/* Job control. The terminal stays with our own group, which may be a pipeline that needs it, until the
 * program stops for want of it. Any other stop is copied, so that the user's shell sees the job stop. */
static void follow_stop(struct child *child, int number)
{
    bool wants_terminal = number == SIGTTIN || number == SIGTTOU;
    if (wants_terminal && pass_terminal(child, getpgrp(), child->guard.program_pid)) {
        signal_group(child, SIGCONT);
        return;
    }
    if (!wants_terminal && number != SIGTSTP) {
        return;
    }
    bool had_terminal = pass_terminal(child, child->guard.program_pid, getpgrp());
    (void)kill(had_terminal || wants_terminal ? 0 : getpid(), SIGTSTP);
    signal_mask(SIG_UNBLOCK, SIGTSTP);
    signal_mask(SIG_BLOCK, SIGTSTP);
    if (!wants_terminal) {
        /* With no shell to continue us, the kernel did not stop us, and no SIGCONT comes to pass on. */
        signal_group(child, SIGCONT);
    }
}

static void note_end(struct child *child, int status)
{
    child->ended = true;
    child->interrupted = WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS_BASE + WTERMSIG(status);
}

static void collect(struct child *child)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == child->guard.pid && WIFSTOPPED(status)) {
            (void)kill(pid, SIGCONT);
        } else if (pid == child->guard.pid) {
            child->guard.pid = 0;
            child->guard_killed = WIFSIGNALED(status);
        }
    }
    while (guard_take_status(&child->guard, &status)) {
        if (WIFSTOPPED(status)) {
            follow_stop(child, WSTOPSIG(status));
        } else {
            note_end(child, status);
        }
    }
    if (child->guard.pid == 0 && !child->ended) {
        signal_group(child, SIGKILL);
        note_end(child, W_EXITCODE(0, SIGKILL));
    }
}

static void pass_on(struct child *child, int number)
{
    sigset_t stopping = signal_set((const int[]){STOP_SIGNALS, 0});
    signal_group(child, number);
    if (sigismember(&stopping, number) == 1 && !signal_is_ignored(number)) {
        child->stop_signal = number;
        signal_group(child, SIGCONT); /* A stopped program could not act on it. */
    }
}

void child_wait(struct child *child, pdk_deadline until)
{
    int64_t left_ms = MAX(until - pdk_after_ms(0), 0);
    struct timespec left = {left_ms / 1000, left_ms % 1000 * 1000000};
    for (int number; (number = sigtimedwait(&child->taken, NULL, &left)) > 0; left = (struct timespec){0}) {
        if (number != SIGCHLD) {
            pass_on(child, number);
        }
    }
    collect(child);
}

void child_wake(void)
{
    (void)kill(getpid(), SIGCHLD);
}

/* False if a descendant is still there at `until`. */
static bool wait_for_all(struct child *child, pdk_deadline until)
{
    while (child->guard.pid > 0 || (child->guard_killed && descendants_signal(&child->others, SIGKILL))) {
        if (pdk_after_ms(0) >= until) {
            return false;
        }
        child_wait(child, child->guard_killed ? MIN(until, pdk_after_ms(UNGUARDED_CHECK_MS)) : until);
    }
    return true;
}

bool child_stop(struct child *child, pdk_deadline kill_at)
{
    guard_kill_at(&child->guard, kill_at);
    guard_terminate(&child->guard);
    if (wait_for_all(child, kill_at) || wait_for_all(child, pdk_after_ms(UNKILLABLE_WAIT_MS))) {
        return true;
    }
    struct descendants left = descendants_list(&child->others);
    for (size_t i = 0; i < left.count; i++) {
        if (left.pids[i] != child->guard.pid) {
            output_complain("process %d, which the command started, survives SIGKILL", left.pids[i]);
        }
    }
    free(left.pids);
    return false;
}

void child_outwait(struct child *child)
{
    (void)wait_for_all(child, PDK_FOREVER);
}

int child_finish(struct child *child)
{
    /* The program may have passed the terminal on, as a shell does, to a group that is gone too. */
    pid_t foreground = tcgetpgrp(child->terminal_fd);
    if (foreground > 1 &&
        (foreground == child->guard.program_pid || (kill(-foreground, 0) != 0 && errno == ESRCH))) {
        (void)pass_terminal(child, foreground, getpgrp());
    }
    (void)close(child->terminal_fd);
    guard_close(&child->guard);
    free(child->others.pids);
    (void)pthread_sigmask(SIG_SETMASK, &child->mask_before, NULL);
    if (child->interrupted) {
        /* A shell breaks off its loop or script only if a command died of Ctrl-C. No status will do. */
        (void)raise(SIGINT);
    }
    return child->status;
}

int child_see_through(struct child *child)
{
    while (!child->ended) {
        child_wait(child, PDK_FOREVER);
    }
    (void)child_stop(child, pdk_after_ms(GRACE_MS));
    return child_finish(child);
}
