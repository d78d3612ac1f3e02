/* The guard is forked from a process with threads. It must take no lock that one of them may have held, which
 * rules out the client and stdio's streams. glibc keeps malloc() usable. */
#include "cli/child/guard.h"

#include "base/archive.h"
#include "base/base.h"
#include "base/thread.h"
#include "cli/child/descendants.h"
#include "cmdline/title.h"
#include "login/kerberos.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* In the guard, these are its only descriptors. */
enum { SOCKET_FD, TIMER_FD, FD_COUNT };

/* SIGKILL is repeated, for what was forked meanwhile, but ever more rarely, for what it cannot reach. */
enum { REPEAT_MS_MIN = 1, REPEAT_MS_MAX = 500 };

/* The first message on the socket. Each later one is a status. */
struct outcome {
    pid_t program_pid;
    int error;
};

static _Noreturn void become_program(const struct guard_program *program, int error_fd)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setpgid(0, 0);
    (void)dup2(program->input_fd, STDIN_FILENO);
    for (char **variable = program->environment; variable && *variable; variable++) {
        (void)putenv(*variable);
    }
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    kerberos_forget_realm();
    (void)execvpe(program->argv[0], program->argv, archive_users_environment());
    int error = errno;
    _exit(write(error_fd, &error, sizeof error) < 0);
}

static struct outcome start_program(const struct guard_program *program)
{
    int errors[2];
    struct outcome outcome = {.program_pid = pipe2(errors, O_CLOEXEC) == 0 ? fork() : -1};
    if (outcome.program_pid < 0) {
        outcome.error = errno;
    } else if (outcome.program_pid == 0) {
        become_program(program, errors[1]);
    } else {
        (void)close(errors[1]);
        if (read(errors[0], &outcome.error, sizeof outcome.error) < 0) { /* A good exec closes the pipe. */
            outcome.error = errno;
        }
    }
    return outcome;
}

/* Collects our children, and reports on the program. False once there is none. */
static bool collect(pid_t *program_pid)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid == *program_pid) {
            (void)send(SOCKET_FD, &status, sizeof status, MSG_NOSIGNAL | MSG_DONTWAIT);
            (void)kill(getppid(), SIGCHLD);
            *program_pid = WIFSTOPPED(status) ? pid : 0;
        }
    }
    return pid == 0;
}

/* Without /proc the program's group is all that we can find, and the others are only waited for. */
static void signal_all(pid_t *group, int number)
{
    if (!descendants_signal(NULL, number) && *group > 0) {
        bool exists = kill(-*group, number) == 0 && kill(-*group, SIGCONT) == 0;
        *group = exists ? *group : 0; /* Its id may be given to another. */
    }
}

static void interrupt_wait(int number)
{
    (void)number;
}

static void watch_over(pid_t program_pid)
{
    (void)signal(SIGCHLD, interrupt_wait);
    sigset_t all_but_child;
    (void)sigfillset(&all_but_child);
    (void)sigdelset(&all_but_child, SIGCHLD);
    pid_t group = program_pid;
    struct pollfd events[FD_COUNT] = {{SOCKET_FD, POLLIN, 0}, {TIMER_FD, POLLIN, 0}};
    while (collect(&program_pid)) {
        if (ppoll(events, FD_COUNT, NULL, &all_but_child) <= 0) {
            continue;
        }
        if (events[TIMER_FD].revents || recv(SOCKET_FD, &(char){0}, 1, 0) != 1) {
            break;
        }
        if (collect(&program_pid)) {
            signal_all(&group, SIGTERM);
        }
    }
    for (int pause_ms = REPEAT_MS_MIN; collect(&program_pid); pause_ms = MIN(2 * pause_ms, REPEAT_MS_MAX)) {
        signal_all(&group, SIGKILL);
        (void)ppoll(NULL, 0, &(struct timespec){.tv_nsec = pause_ms * 1000000L}, &all_but_child);
    }
}

static _Noreturn void become_guard(const struct guard_program *program, int socket_fd, int timer_fd)
{
    thread_block_signals(NULL);
    (void)setpgid(0, 0);
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    title_replace("pdk-guard");
    struct outcome outcome = start_program(program);
    (void)dup2(socket_fd, SOCKET_FD);
    (void)dup2(timer_fd, TIMER_FD);
    closefrom(FD_COUNT);
    (void)send(SOCKET_FD, &outcome, sizeof outcome, MSG_NOSIGNAL);
    watch_over(outcome.program_pid);
    _exit(EXIT_SUCCESS);
}

int guard_start(struct guard *guard, const struct guard_program *program)
{
    /* Both processes share the timer, and its clock counts the time that the machine is suspended. */
    *guard = (struct guard){.socket_fd = -1, .timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC)};
    int sockets[2];
    if (guard->timer_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
        return errno;
    }
    guard->socket_fd = sockets[0];
    guard_kill_at(guard, program->kill_at);
    guard->pid = fork();
    if (guard->pid == 0) {
        become_guard(program, sockets[1], guard->timer_fd);
    }
    struct outcome outcome = {.error = guard->pid < 0 ? errno : ECHILD};
    (void)close(sockets[1]);
    (void)TEMP_FAILURE_RETRY(recv(guard->socket_fd, &outcome, sizeof outcome, 0));
    guard->program_pid = outcome.program_pid;
    return outcome.error;
}

void guard_kill_at(struct guard *guard, pdk_deadline when)
{
    struct itimerspec timer = {0};
    if (when != PDK_FOREVER) {
        int64_t left_ms = MAX(when - pdk_after_ms(0), 1);
        timer.it_value = (struct timespec){left_ms / 1000, left_ms % 1000 * 1000000};
    }
    (void)timerfd_settime(guard->timer_fd, 0, &timer, NULL);
}

void guard_terminate(struct guard *guard)
{
    (void)send(guard->socket_fd, "", 1, MSG_NOSIGNAL);
}

bool guard_take_status(struct guard *guard, int *status)
{
    ssize_t size;
    do { /* A guard that left our request unread causes one ECONNRESET, ahead of what it sent. */
        size = recv(guard->socket_fd, status, sizeof *status, MSG_DONTWAIT);
    } while (size < 0 && errno == ECONNRESET);
    return size == sizeof *status;
}

void guard_close(struct guard *guard)
{
    (void)close(guard->socket_fd);
    (void)close(guard->timer_fd);
}
