/* The guard: a process between us and a program that we run, which ends all that the program started.
 *
 *     paddock -> pdk-guard -> the program -> ...
 *
 * It is a subreaper, so no descendant gets away from it by a new group, a new session or a double fork. It
 * exits once it has no child, which is the kernel's proof that none is left. It kills them all when its timer
 * expires or its socket closes, and so it acts even after we got SIGKILL, and while we are stopped. It has a
 * group and a name of its own, so that what is aimed at us, such as `pkill -9 paddock`, misses it. */
#pragma once

#include <paddock/types.h>

#include <sys/types.h>

struct guard_program {
    char **argv;
    char **environment;   /* "NAME=value" to add to ours, ending with NULL; or NULL */
    int input_fd;         /* becomes its stdin; 0 for ours */
    pdk_deadline kill_at; /* or PDK_FOREVER */
};

struct guard {
    pid_t pid;         /* our child, which the caller collects; 0 or less if there is none */
    pid_t program_pid; /* also its group's id; 0 or less if it could not be forked */
    int socket_fd, timer_fd;
};

/* Gives 0 once the program runs, or an errno value. Either way, call guard_close. */
int guard_start(struct guard *guard, const struct guard_program *program);

/* Moves the moment of the SIGKILL. */
void guard_kill_at(struct guard *guard, pdk_deadline when);
/* Has SIGTERM sent to every descendant. */
void guard_terminate(struct guard *guard);

/* Takes the program's next stop or its end, as waitpid() gives them. Each is announced by a SIGCHLD. */
bool guard_take_status(struct guard *guard, int *status);

/* A guard that is still there goes on killing. */
void guard_close(struct guard *guard);
