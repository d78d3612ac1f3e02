/* What the server needs of the operating system beside files and sockets. */
#pragma once

#include "base/base.h"

#include <pthread.h>

/* Raises the limit on file descriptors. */
void process_prepare(void);

/* Such threads take no signals. */
pthread_t process_start_joinable_thread(const char *name, void *(*run)(void *arg), void *arg);
/* Nothing waits for this one, not even the end of the process. */
void process_start_thread(void *(*run)(void *arg), void *arg);
/* For a thread's timed wait. */
struct timespec process_deadline(clockid_t clock, long in_us);

#define PROCESS_READY "READY=1"
#define PROCESS_MAJORITY_ANSWERS "STATUS=has reached a majority, and waits for a leader"
#define PROCESS_SERVING "STATUS=has begun to serve"
#define PROCESS_PEERS_SERVE "STATUS=has begun to serve, as have the servers that it reaches"
#define PROCESS_STOPPING "STOPPING=1"
/* Tells systemd, or `paddock start`, through $NOTIFY_SOCKET if that is set. */
void process_notify(const char *state);

/* These three are the cluster host's, and ignore their argument. */
uint64_t process_monotonic_us(void *unused);
int64_t process_wall_clock_ms(void *unused);
void process_random(void *unused, void *bytes, size_t count);
