#include "client/task_queue.h"

#include <sys/eventfd.h>
#include <uv.h>

_Thread_local struct guest client_guest;

bool client_queue_is_current(const struct client *client, enum client_thread thread)
{
    return pthread_equal(client->queues[thread].thread, pthread_self()) ||
           (thread == CLIENT_NETWORK_THREAD && client_guest.client == client && client_guest.is_running);
}

void client_guest_nudge(pdk_client *handle)
{
    if (client_guest.client != handle->client) { /* A guest looks before it waits or leaves. */
        int cancel_state = client_put_off_cancel();
        (void)eventfd_write(handle->client->nudge_fd, 1);
        client_allow_cancel(cancel_state);
    }
}

void client_queue_wake(struct client *client, enum client_thread thread)
{
    if (client->queues[thread].awake || client->network == NULL || client->stopped) {
        return;
    }
    client->queues[thread].awake = true;
    if (thread == CLIENT_CALLBACK_THREAD) {
        (void)pthread_cond_signal(&client->callbacks_due);
    } else if (client->has_guest) {
        client_guest_nudge(&client->root);
    } else {
        int cancel_state = client_put_off_cancel(); /* uv_async_send calls write(), a cancellation point. */
        (void)uv_async_send(client->wake);
        client_allow_cancel(cancel_state);
    }
}

void client_queue_post(struct client *client, enum client_thread thread, struct client_task *task)
{
    struct task_queue *queue = &client->queues[thread];
    if (list_holds(&queue->tasks, &task->link)) {
        return;
    }
    list_append(&queue->tasks, &task->link);
    queue->count++;
    /* The network thread wakes the other once a turn, for a whole batch of replies. */
    if (!client_queue_is_current(client, CLIENT_NETWORK_THREAD)) {
        client_queue_wake(client, thread);
    }
}

bool client_queue_withdraw(struct client *client, enum client_thread thread, struct client_task *task)
{
    struct task_queue *queue = &client->queues[thread];
    if (!list_holds(&queue->tasks, &task->link)) {
        return false;
    }
    list_remove(&queue->tasks, &task->link);
    queue->count--;
    return true;
}

void client_queue_run(struct client *client, enum client_thread thread)
{
    struct task_queue *queue = &client->queues[thread];
    for (size_t left = queue->count; left > 0 && queue->count > 0; left--) {
        struct client_task *task = CONTAINER_OF(list_pop(&queue->tasks), struct client_task, link);
        void (*run)(struct client_task *) = task->run;
        queue->count--;
        client_unlock(client);
        run(task);
        client_lock(client);
    }
}

void client_queue_serve_callbacks(struct client *client)
{
    struct task_queue *queue = &client->queues[CLIENT_CALLBACK_THREAD];
    while (!client->stopped) {
        queue->awake = queue->count > 0;
        if (queue->awake) {
            client_queue_run(client, CLIENT_CALLBACK_THREAD);
            continue;
        }
        if (client->released) {
            client_queue_wake(client, CLIENT_NETWORK_THREAD); /* It decides when all is done. */
        }
        (void)pthread_cond_wait(&client->callbacks_due, &client->mutex);
    }
}

void client_post(pdk_client *client, enum client_thread thread, struct client_task *task)
{
    client_lock(client->client);
    client_queue_post(client->client, thread, task);
    client_unlock(client->client);
}

bool client_is_on(pdk_client *client, enum client_thread thread)
{
    return client_queue_is_current(client->client, thread);
}
