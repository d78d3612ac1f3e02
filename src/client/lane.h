/* The tasks that are due on each of a client's two threads. */
#pragma once

#include "client/core.h"

/* False if the task is already waiting. */
bool client_lane_post(struct client *client, enum client_thread thread, struct client_task *task);
/* False if the task is not waiting. */
bool client_lane_withdraw(struct client *client, enum client_thread thread, struct client_task *task);
void client_lane_wake(struct client *client, enum client_thread thread);
/* Runs the tasks that are waiting now, letting go of the mutex for each. */
void client_lane_run(struct client *client, enum client_thread thread);
/* Needs no mutex. */
bool client_lane_is_current(const struct client *client, enum client_thread thread);
/* The callback thread's whole life. */
void client_lane_serve_callbacks(struct client *client);
