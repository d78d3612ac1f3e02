#include "client/watcher.h"

#include "client/task_queue.h"
#include "client/watch.h"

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
    (void)client_queue_post(client, delivery->watcher->thread, &delivery->task);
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

static pdk_status add_watcher(pdk_client *handle, pdk_watcher wanted, pdk_watcher **made)
{
    if (made) {
        *made = NULL;
    }
    if (handle == NULL || wanted.callback == NULL || made == NULL) {
        return client_fail(PDK_INVALID, "a watcher needs a client, a callback and a place to be put");
    }
    pdk_watcher *watcher = malloc(sizeof *watcher);
    if (watcher == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    struct client *client = handle->client;
    *watcher = wanted;
    watcher->client = client;
    watcher->references = 1;
    watcher->alarm.ring = timer_due;
    watcher->timer.watcher = watcher;
    watcher->spare.watcher = watcher;
    *made = watcher;
    client_lock(client);
    list_append(wanted.listens ? &client->listeners : &client->watchers, &watcher->link);
    if (wanted.listens && client->state != PDK_STATE_CONNECTING) {
        report_state(watcher);
    }
    client_unlock(client);
    return PDK_OK;
}

pdk_status pdk_watcher_new(pdk_client *client, pdk_event_cb callback, void *arg, pdk_watcher **watcher)
{
    return add_watcher(
        client, (pdk_watcher){.callback = callback, .arg = arg, .thread = CLIENT_CALLBACK_THREAD}, watcher);
}

pdk_status pdk_listener_new(pdk_client *client, pdk_event_cb callback, void *arg, pdk_watcher **watcher)
{
    pdk_watcher wanted = {
        .callback = callback, .arg = arg, .thread = CLIENT_CALLBACK_THREAD, .listens = true};
    return add_watcher(client, wanted, watcher);
}

pdk_status client_urgent_watcher_new(pdk_client *client, bool listens, pdk_event_cb callback, void *arg,
                                     pdk_watcher **watcher)
{
    pdk_watcher wanted = {
        .callback = callback, .arg = arg, .thread = CLIENT_NETWORK_THREAD, .listens = listens};
    return add_watcher(client, wanted, watcher);
}

static void retire(struct client *client, pdk_watcher *watcher)
{
    watcher->freed = true;
    list_remove(watcher->listens ? &client->listeners : &client->watchers, &watcher->link);
    client_alarm_cancel(&client->alarms, &watcher->alarm);
    client_watch_forget(client, watcher);
    while (watcher->running && !client_queue_is_current(client, watcher->thread)) {
        int cancel_state = client_put_off_cancel();
        (void)pthread_cond_wait(&client->changed, &client->mutex);
        client_allow_cancel(cancel_state);
    }
    client_watcher_unref(watcher);
}

void pdk_watcher_free(pdk_watcher *watcher)
{
    if (watcher) {
        struct client *client = watcher->client;
        client_lock(client);
        retire(client, watcher);
        client_unlock(client);
    }
}

void client_watcher_free_all(struct client *client)
{
    LIST_EACH (link, &client->watchers) {
        retire(client, CONTAINER_OF(link, pdk_watcher, link));
    }
    LIST_EACH (link, &client->listeners) {
        retire(client, CONTAINER_OF(link, pdk_watcher, link));
    }
}
