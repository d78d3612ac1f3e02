#include "client/lane.h"

#include "client/network.h"

bool client_lane_is_current(const struct client *client, enum client_thread thread)
{
    return pthread_equal(client->lanes[thread].thread, pthread_self());
}

void client_lane_wake(struct client *client, enum client_thread thread)
{
    if (client->lanes[thread].awake || client->network == NULL || client->stopped) {
        return;
    }
    client->lanes[thread].awake = true;
    if (thread == CLIENT_NETWORK_THREAD) {
        client_network_wake(client->network);
    } else {
        (void)pthread_cond_signal(&client->callbacks_due);
    }
}

bool client_lane_post(struct client *client, enum client_thread thread, struct client_task *task)
{
    struct lane *lane = &client->lanes[thread];
    if (list_holds(&lane->tasks, &task->link)) {
        return false;
    }
    list_append(&lane->tasks, &task->link);
    lane->count++;
    /* The network thread wakes the other once a turn, for a whole batch of replies. */
    if (!client_lane_is_current(client, CLIENT_NETWORK_THREAD)) {
        client_lane_wake(client, thread);
    }
    return true;
}

bool client_lane_withdraw(struct client *client, enum client_thread thread, struct client_task *task)
{
    struct lane *lane = &client->lanes[thread];
    if (!list_holds(&lane->tasks, &task->link)) {
        return false;
    }
    list_remove(&lane->tasks, &task->link);
    lane->count--;
    return true;
}

void client_lane_run(struct client *client, enum client_thread thread)
{
    struct lane *lane = &client->lanes[thread];
    for (size_t left = lane->count; left > 0 && lane->count > 0; left--) {
        struct client_task *task = CONTAINER_OF(list_pop(&lane->tasks), struct client_task, link);
        void (*run)(struct client_task *) = task->run;
        lane->count--;
        client_unlock(client);
        run(task);
        client_lock(client);
    }
}

void client_lane_serve_callbacks(struct client *client)
{
    struct lane *lane = &client->lanes[CLIENT_CALLBACK_THREAD];
    while (!client->stopped) {
        lane->awake = lane->count > 0;
        if (lane->awake) {
            client_lane_run(client, CLIENT_CALLBACK_THREAD);
            continue;
        }
        if (client->released) {
            client_lane_wake(client, CLIENT_NETWORK_THREAD); /* It decides when all is done. */
        }
        (void)pthread_cond_wait(&client->callbacks_due, &client->mutex);
    }
}

void client_post(pdk_client *client, enum client_thread thread, struct client_task *task)
{
    client_lock(client->client);
    (void)client_lane_post(client->client, thread, task);
    client_unlock(client->client);
}

bool client_is_on(pdk_client *client, enum client_thread thread)
{
    return client_lane_is_current(client->client, thread);
}
