/* A program that we run, in a process group of its own. Neither it nor any descendant outlives us.
 *
 * The guard (guard.h) ends them. This side passes signals on, lends the terminal, and takes over if the guard
 * is killed. Only the main thread may use a child, and every other thread must hold all signals. */
#pragma once

#include "cli/child/descendants.h"
#include "cli/child/guard.h"

#include <signal.h>

/* As env, nice and timeout have them. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct child {
    struct guard guard;        /* its pid is 0 once it is collected */
    bool guard_killed;         /* and so what it guarded is now below us */
    struct descendants others; /* ours before the start, such as the `tee` of "> >(tee log)" */
    int terminal_fd;
    sigset_t taken, mask_before;
    bool ended;
    bool interrupted; /* SIGINT ended it */
    int status;       /* once ended: its exit status, or 128 plus the signal */
    int stop_signal;  /* the last SIGHUP, SIGINT, SIGQUIT or SIGTERM that we got, or 0 */
};

/* Gives 0, or one of the statuses above with the reason on stderr. After 0, call child_finish. */
int child_start(struct child *child, const struct guard_program *program);

/* Passes signals on. It returns at `until`, once the program has ended, after child_wake, or sooner. */
void child_wait(struct child *child, pdk_deadline until);
/* Any thread may call this. */
void child_wake(void);

/* Sends SIGTERM to all that is left and SIGKILL at `kill_at`, and waits until it is gone. False, with a word
 * on stderr, if something survives, such as another user's process. child_outwait then waits for that. */
bool child_stop(struct child *child, pdk_deadline kill_at);
void child_outwait(struct child *child);

/* Gives the program's status. If SIGINT ended it, that is raised for us too, and strikes once unblocked. */
int child_finish(struct child *child);

/* Where no lock is at stake: waits for the program's end, gives the rest 5 s to stop, and finishes. */
int child_see_through(struct child *child);
