#include "client/watcher.h"

#include "client/task_queue.h"

#include <stdlib.h>

#define EVENT_BYTES_MAX (64 * MIB)

void client_watcher_unref(pdk_watcher *watcher)
{
    if (--watcher->references == 0) {
        free(watcher);
    }
}

static void run_delivery(struct client_task *task)
{
    struct delivery *delivery = CONTAINER_OF(task, struct delivery, task);
    pdk_watcher *watcher = delivery->watcher;
    struct client *client = watcher->client;
    client_lock(client);
    client->event_bytes -= delivery->bytes;
    if (!watcher->freed) {
        pdk_event event = delivery->event; /* The watcher's own deliveries may be reused meanwhile. */
        watcher->running = true;
        client_unlock(client);
        watcher->callback(watcher->arg, &event);
        client_lock(client);
        watcher->running = false;
        if (watcher->freed) {
            (void)pthread_cond_broadcast(&client->changed);
        }
    }
    free(delivery->block);
    client_watcher_unref(watcher);
    client_unlock(client);
}

void client_watcher_deliver(struct client *client, struct delivery *delivery, pdk_event event)
{
    delivery->task.run = run_delivery;
    delivery->event = event;
    delivery->event.state = client->state;
    delivery->event.session_id = client->session.id;
    client->event_bytes += delivery->bytes;
    client_queue_post(client, delivery->watcher->thread, &delivery->task);
}

bool client_watcher_deliver_copy(pdk_watcher *watcher, pdk_event event, struct slice path)
{
    size_t bytes = sizeof(struct delivery) + path.len + 1;
    /* A callback that is stuck must not cost the network thread's watchers their events. */
    bool bounded = watcher->thread == CLIENT_CALLBACK_THREAD;
    bool room = !bounded || watcher->client->event_bytes + bytes <= EVENT_BYTES_MAX;
    struct delivery *delivery = room ? calloc(1, bytes) : NULL;
    if (delivery == NULL) {
        return false;
    }
    *delivery = (struct delivery){.watcher = watcher, .block = delivery, .bytes = bounded ? bytes : 0};
    event.path = path.data ? memcpy(delivery + 1, path.data, path.len) : NULL;
    watcher->references++;
    client_watcher_deliver(watcher->client, delivery, event);
    return true;
}

static void withdraw_own(pdk_watcher *watcher, struct delivery *delivery)
{
    watcher->references -= client_queue_withdraw(watcher->client, watcher->thread, &delivery->task);
}

static void deliver_own(pdk_watcher *watcher, struct delivery *delivery, pdk_event_type type)
{
    withdraw_own(watcher, delivery);
    watcher->references++;
    client_watcher_deliver(watcher->client, delivery, (pdk_event){.type = type, .zxid = -1});
}

static void report_state(pdk_watcher *watcher)
{
    /* Without room, states are merged, and the listener still ends up knowing the last. */
    if (!client_watcher_deliver_copy(watcher, (pdk_event){.type = PDK_EVENT_STATE, .zxid = -1}, SLICE_NULL)) {
        deliver_own(watcher, &watcher->spare, PDK_EVENT_STATE);
    }
}

void client_watcher_report_state(struct client *client)
{
    LIST_EACH (link, &client->listeners) {
        report_state(CONTAINER_OF(link, pdk_watcher, link));
    }
    (void)pthread_cond_broadcast(&client->changed);
}

static void timer_due(struct client *client, struct alarm *alarm)
{
    pdk_watcher *watcher = CONTAINER_OF(alarm, pdk_watcher, alarm);
    if (!client->close_by_ms) {
        deliver_own(watcher, &watcher->timer, PDK_EVENT_TIMER);
    }
}

void pdk_watcher_set_timer(pdk_watcher *watcher, pdk_deadline when)
{
    if (watcher == NULL) {
        return;
    }
    struct client *client = watcher->client;
    client_lock(client);
    if (!watcher->freed) { /* Its callback may still be running while another thread frees it. */
        withdraw_own(watcher, &watcher->timer);
        client_alarm_set(&client->alarms, &watcher->alarm, when);
        if (client->alarms.first == &watcher->alarm) {
            client_queue_wake(client, CLIENT_NETWORK_THREAD);
        }
    }
    client_unlock(client);
}

static pdk_status add_watcher(pdk_client *handle, enum client_thread thread, bool listens,
                              pdk_event_cb callback, void *arg, pdk_watcher **made)
{
    if (made) {
        *made = NULL;
    }
    if (handle == NULL || callback == NULL || made == NULL) {
        return client_fail(PDK_INVALID, "a watcher needs a client, a callback and a place to be put");
    }
    pdk_watcher *watcher = malloc(sizeof *watcher);
    if (watcher == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    struct client *client = handle->client;
    *watcher = (pdk_watcher){.client = client,
                             .callback = callback,
                             .arg = arg,
                             .thread = thread,
                             .listens = listens,
                             .references = 1,
                             .alarm.ring = timer_due};
    watcher->timer.watcher = watcher;
    watcher->spare.watcher = watcher;
    *made = watcher;
    client_lock(client);
    list_append(listens ? &client->listeners : &client->watchers, &watcher->link);
    if (listens && client->state != PDK_STATE_CONNECTING) {
        report_state(watcher);
    }
    client_unlock(client);
    return PDK_OK;
}

pdk_status pdk_watcher_new(pdk_client *client, pdk_event_cb callback, void *arg, pdk_watcher **watcher)
{
    return add_watcher(client, CLIENT_CALLBACK_THREAD, false, callback, arg, watcher);
}

pdk_status pdk_listener_new(pdk_client *client, pdk_event_cb callback, void *arg, pdk_watcher **watcher)
{
    return add_watcher(client, CLIENT_CALLBACK_THREAD, true, callback, arg, watcher);
}

pdk_status client_urgent_listener_new(pdk_client *client, pdk_event_cb callback, void *arg,
                                      pdk_watcher **watcher)
{
    return add_watcher(client, CLIENT_NETWORK_THREAD, true, callback, arg, watcher);
}
