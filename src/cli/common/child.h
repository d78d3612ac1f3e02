/* A program that we run, in a process group of its own, and that never outlives us.
 *
 * A second process, the guard, kills the group if we die or if a deadline passes. It is a process and not a
 * thread so that it acts even after SIGKILL, and while we are stopped. Only the main thread may use a child,
 * and every other thread must hold all signals. */
#pragma once

#include <paddock/types.h>

#include <signal.h>

/* As env, nice and timeout have them. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* How long what is left of the group has between SIGTERM and SIGKILL, where no lock is at stake. */
enum { CHILD_GRACE_MS = 5000 };

struct child_options {
    char **argv;
    char **environment;   /* "NAME=value" to add to ours, ending with NULL; or NULL */
    int input_fd;         /* becomes its stdin; 0 for ours */
    pdk_deadline kill_at; /* or PDK_FOREVER */
};

struct child {
    pid_t pid, guard_pid;
    int signal_fd, timer_fd, lifeline_fd, terminal_fd;
    sigset_t mask_before;
    bool ended;
    bool interrupted; /* SIGINT ended it */
    int status;       /* once ended: its exit status, or 128 plus the signal */
    int stop_signal;  /* the last SIGHUP, SIGINT, SIGQUIT or SIGTERM that was passed on, or 0 */
};

/* Gives 0, or one of the statuses above with the reason on stderr. After 0, call child_finish. */
int child_start(struct child *child, const struct child_options *options);

/* Moves the moment at which the guard kills the group. */
void child_kill_at(struct child *child, pdk_deadline when);

/* Passes signals on until the program has ended (true), `wake_fd` is readable, or it is `until`.
 * `wake_fd` may be -1. */
bool child_wait(struct child *child, int wake_fd, pdk_deadline until);

/* Sends SIGTERM to the rest of the group and SIGKILL at `kill_at`, waits until it is gone, and gives the
 * program's status. If SIGINT ended the program, it is raised for us too, and strikes once unblocked. */
int child_finish(struct child *child, pdk_deadline kill_at);
