/* The tasks that are due on each of a client's two threads. */
#pragma once

#include "client/core.h"

#include <signal.h>

/* What this thread is to a client's network thread; see waiting.h. */
struct guest {
    struct client *client; /* NULL if it is nobody's guest */
    bool is_running;
    int cancel_state; /* these two as the thread had them */
    sigset_t signals;
};
extern _Thread_local struct guest client_guest;

/* Does nothing if the task is already waiting. */
void client_queue_post(struct client *client, enum client_thread thread, struct client_task *task);
/* False if the task is not waiting. */
bool client_queue_withdraw(struct client *client, enum client_thread thread, struct client_task *task);
void client_queue_wake(struct client *client, enum client_thread thread);
/* Runs the tasks that are waiting now, letting go of the mutex for each. */
void client_queue_run(struct client *client, enum client_thread thread);
/* Needs no mutex. A guest counts as the network thread while it runs the network. */
bool client_queue_is_current(const struct client *client, enum client_thread thread);
/* The callback thread's whole life. */
void client_queue_serve_callbacks(struct client *client);
