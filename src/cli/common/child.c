#include "cli/common/child.h"

#include "cli/common/output.h"
#include "cli/common/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SIGNALLED_STATUS_BASE = 128,
    GROUP_CHECK_MS = 20,       /* not every member's end is reported to us */
    UNKILLABLE_WAIT_MS = 1000, /* for members that SIGKILL does not reach, such as another user's */
};

static const int stop_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static const int other_signals[] = {SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT, SIGCHLD};

/* After fork() in a process with threads, these two may make only system calls. */

static _Noreturn void become_program(const struct child_options *options, char **environment, int channel)
{
    /* It waits until its guard is there. The kernel is a second guard, for the program alone. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    char go;
    if (read(channel, &go, 1) != 1) {
        _exit(EXIT_OWN_FAILURE);
    }
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)dup2(options->input_fd, STDIN_FILENO);
    (void)execvpe(options->argv[0], options->argv, environment);
    int code = errno;
    (void)send(channel, &code, sizeof code, MSG_NOSIGNAL);
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static _Noreturn void become_guard(const struct child *child, int lifeline_fd)
{
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)prctl(PR_SET_NAME, "paddock-guard");
    (void)dup2(lifeline_fd, 0);
    (void)dup2(child->timer_fd, 1);
    closefrom(2);
    struct pollfd events[] = {{0, POLLIN, 0}, {1, POLLIN, 0}};
    while (poll(events, ARRAY_COUNT(events), -1) < 0) {
    }
    (void)kill(-child->pid, SIGKILL);
    _exit(0);
}

static bool is_overridden(const char *variable, char **added)
{
    for (; added && *added; added++) {
        if (strncmp(variable, *added, strcspn(*added, "=") + 1) == 0) {
            return true;
        }
    }
    return false;
}

/* A copy, since setenv() would race with the client's threads. The caller frees the array alone. */
static char **environment_with(char **added)
{
    struct buf all = {0};
    for (char **variable = environ; *variable; variable++) {
        if (!is_overridden(*variable, added)) {
            buf_put(&all, variable, sizeof *variable);
        }
    }
    for (; added && *added; added++) {
        buf_put(&all, added, sizeof *added);
    }
    buf_put(&all, &(char *){NULL}, sizeof(char *));
    return (void *)all.data;
}

static void take_signals(struct child *child)
{
    sigset_t taken;
    (void)sigemptyset(&taken);
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++) {
        (void)sigaddset(&taken, stop_signals[i]);
    }
    for (size_t i = 0; i < ARRAY_COUNT(other_signals); i++) {
        (void)sigaddset(&taken, other_signals[i]);
    }
    (void)signal(SIGCHLD, SIG_DFL); /* Were it ignored, there would be no status to collect. */
    child->signal_fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    (void)sigaddset(&taken, SIGTTOU); /* We may write, and take the terminal back, from the background. */
    (void)pthread_sigmask(SIG_BLOCK, &taken, &child->mask_before);
}

/* The parent sets each group, so that it is there before anything is sent to it. */
static pid_t fork_into_group(void)
{
    pid_t pid = fork();
    if (pid > 0) {
        (void)setpgid(pid, pid);
    }
    return pid;
}

static bool start_guard(struct child *child)
{
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) != 0) {
        return false;
    }
    child->guard_pid = fork_into_group();
    if (child->guard_pid == 0) {
        become_guard(child, lifeline[0]);
    }
    (void)close(lifeline[0]);
    child->lifeline_fd = lifeline[1];
    return child->guard_pid > 0;
}

/* Gives 0 or an errno value. */
static int launch(struct child *child, const struct child_options *options)
{
    int channel[2];
    if (child->signal_fd < 0 || child->timer_fd < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0) {
        return errno;
    }
    char **environment = environment_with(options->environment);
    child->pid = fork_into_group();
    if (child->pid == 0) {
        (void)close(channel[0]);
        become_program(options, environment, channel[1]);
    }
    int code = child->pid > 0 && start_guard(child) ? 0 : errno;
    (void)close(channel[1]);
    if (code == 0) {
        (void)send(channel[0], "", 1, MSG_NOSIGNAL);
        (void)recv(channel[0], &code, sizeof code, MSG_WAITALL); /* A good exec closes the channel. */
    }
    (void)close(channel[0]);
    free(environment);
    return code;
}

static bool pass_terminal(const struct child *child, pid_t from, pid_t to)
{
    return tcgetpgrp(child->terminal_fd) == from && tcsetpgrp(child->terminal_fd, to) == 0;
}

static void release(struct child *child)
{
    (void)pass_terminal(child, child->pid, getpgrp());
    if (child->guard_pid > 0) {
        (void)kill(child->guard_pid, SIGKILL);
        (void)waitpid(child->guard_pid, NULL, 0);
    }
    const int fds[] = {child->signal_fd, child->timer_fd, child->lifeline_fd, child->terminal_fd};
    for (size_t i = 0; i < ARRAY_COUNT(fds); i++) {
        if (fds[i] >= 0) {
            (void)close(fds[i]);
        }
    }
    (void)pthread_sigmask(SIG_SETMASK, &child->mask_before, NULL);
}

int child_start(struct child *child, const struct child_options *options)
{
    *child = (struct child){.lifeline_fd = -1, .terminal_fd = open("/dev/tty", O_RDWR | O_CLOEXEC)};
    /* Orphans of the group become ours to collect. In a container nobody else may, so it never empties. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    take_signals(child);
    child->timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC); /* It counts a suspended machine's time. */
    child_kill_at(child, options->kill_at);
    (void)fflush(stdout);
    int code = launch(child, options);
    if (code == 0) {
        return 0;
    }
    output_complain("cannot run %s: %s", options->argv[0], strerror(code));
    int status = 0;
    bool collected = child->pid > 0 && waitpid(child->pid, &status, 0) > 0 && WIFEXITED(status);
    release(child);
    return collected ? WEXITSTATUS(status) : EXIT_OWN_FAILURE;
}

void child_kill_at(struct child *child, pdk_deadline when)
{
    struct itimerspec timer = {0};
    if (when != PDK_FOREVER) {
        int64_t left_ms = MAX(when - pdk_after_ms(0), 1);
        timer.it_value = (struct timespec){left_ms / 1000, left_ms % 1000 * 1000000};
    }
    (void)timerfd_settime(child->timer_fd, 0, &timer, NULL);
}

/* Job control. The terminal stays with our own group, which may be a pipeline that needs it, until the
 * program stops for want of it. Any other stop is copied, so that the user's shell sees the job stop. */
static void follow_stop(struct child *child, int number)
{
    bool wants_terminal = number == SIGTTIN || number == SIGTTOU;
    if (wants_terminal && pass_terminal(child, getpgrp(), child->pid)) {
        (void)kill(-child->pid, SIGCONT);
        return;
    }
    if (!wants_terminal && number != SIGTSTP) {
        return;
    }
    bool had_terminal = pass_terminal(child, child->pid, getpgrp());
    sigset_t stop;
    (void)sigemptyset(&stop);
    (void)sigaddset(&stop, SIGTSTP);
    (void)kill(had_terminal || wants_terminal ? 0 : getpid(), SIGTSTP);
    (void)pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    (void)pthread_sigmask(SIG_BLOCK, &stop, NULL);
    if (!wants_terminal) {
        /* With no shell to continue us, the kernel did not stop us, and no SIGCONT comes to pass on. */
        (void)kill(-child->pid, SIGCONT);
    }
}

static void collect(struct child *child)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == child->pid && WIFSTOPPED(status)) {
            follow_stop(child, WSTOPSIG(status));
        } else if (pid == child->pid) {
            child->ended = true;
            child->interrupted = WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
            child->status =
                WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS_BASE + WTERMSIG(status);
        } else if (pid == child->guard_pid && !WIFSTOPPED(status)) {
            child->guard_pid = 0;
        }
    }
}

static void pass_on(struct child *child, int number)
{
    (void)kill(-child->pid, number);
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++) {
        if (number == stop_signals[i] && !signal_is_ignored(number)) {
            child->stop_signal = number;
            (void)kill(-child->pid, SIGCONT); /* A stopped program could not act on it. */
        }
    }
}

/* Waits once. False if it was `wake_fd` or the time that ended the wait. */
static bool take_turn(struct child *child, int wake_fd, pdk_deadline until)
{
    struct pollfd events[] = {{child->signal_fd, POLLIN, 0}, {wake_fd, POLLIN, 0}};
    int64_t left_ms = MAX(until - pdk_after_ms(0), 0);
    (void)poll(events, ARRAY_COUNT(events), (int)MIN(left_ms, INT_MAX));
    struct signalfd_siginfo info;
    while (read(child->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo != SIGCHLD) {
            pass_on(child, (int)info.ssi_signo);
        }
    }
    collect(child);
    return !events[1].revents && pdk_after_ms(0) < until;
}

bool child_wait(struct child *child, int wake_fd, pdk_deadline until)
{
    while (!child->ended && take_turn(child, wake_fd, until)) {
    }
    return child->ended;
}

/* False if some of the group is still there at `until`. */
static bool wait_for_group(struct child *child, pdk_deadline until)
{
    while (kill(-child->pid, 0) == 0 || errno != ESRCH) {
        if (pdk_after_ms(0) >= until) {
            return false;
        }
        (void)take_turn(child, -1, MIN(until, pdk_after_ms(GROUP_CHECK_MS)));
    }
    return true;
}

int child_finish(struct child *child, pdk_deadline kill_at)
{
    child_kill_at(child, kill_at);
    (void)kill(-child->pid, SIGTERM);
    (void)kill(-child->pid, SIGCONT);
    if (!wait_for_group(child, kill_at)) {
        (void)kill(-child->pid, SIGKILL);
        if (!wait_for_group(child, pdk_after_ms(UNKILLABLE_WAIT_MS))) {
            output_complain("a process in group %d survives SIGKILL", child->pid);
        }
    }
    if (!child->ended) {
        (void)kill(child->pid, SIGKILL); /* It has moved to another group. */
        (void)child_wait(child, -1, PDK_FOREVER);
    }
    release(child);
    if (child->interrupted) {
        /* A shell breaks off its loop or script only if a command died of Ctrl-C. No status will do. */
        (void)raise(SIGINT);
    }
    return child->status;
}
