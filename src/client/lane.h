/* The tasks that are due on each of a client's two threads. */
#pragma once

#include "client/core.h"

/* False if the task is already waiting. */
bool lane_post(struct client *client, enum client_thread thread, struct client_task *task);
/* False if the task is not waiting. */
bool lane_withdraw(struct client *client, enum client_thread thread, struct client_task *task);
void lane_wake(struct client *client, enum client_thread thread);
/* Runs the tasks that are waiting now, letting go of the mutex for each. */
void lane_run(struct client *client, enum client_thread thread);
/* Needs no mutex. */
bool lane_is_current(const struct client *client, enum client_thread thread);
/* The callback thread's whole life. */
void lane_serve_callbacks(struct client *client);
