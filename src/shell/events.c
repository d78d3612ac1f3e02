#include "shell/events.h"

#include "cmdline/output.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define QUEUED_BYTES_MAX (16 * MIB)

static const char *const state_names[] = {
    [PDK_STATE_CONNECTING] = "Disconnected",
    [PDK_STATE_CONNECTED] = "SyncConnected",
    [PDK_STATE_SUSPENDED] = "Disconnected",
    [PDK_STATE_RECONNECTED] = "SyncConnected",
    [PDK_STATE_LOST] = "Expired",
    [PDK_STATE_READ_ONLY] = "ConnectedReadOnly",
    [PDK_STATE_AUTH_FAILED] = "AuthFailed",
    [PDK_STATE_CLOSED] = "Closed",
};

static const char *type_name(const pdk_event *event)
{
    static const char *const names[] = {
        [PDK_EVENT_CREATED] = "NodeCreated",
        [PDK_EVENT_DELETED] = "NodeDeleted",
        [PDK_EVENT_DATA_CHANGED] = "NodeDataChanged",
        [PDK_EVENT_CHILDREN_CHANGED] = "NodeChildrenChanged",
        [PDK_EVENT_STATE] = "None",
    };
    return event->type != PDK_EVENT_WATCH_REMOVED ? names[event->type]
           : event->watch == PDK_WATCH_DATA       ? "DataWatchRemoved"
           : event->watch == PDK_WATCH_CHILDREN   ? "ChildWatchRemoved"
                                                  : "PersistentWatchRemoved";
}

static bool is_shown(const struct events *events, const pdk_event *event)
{
    if (event->type == PDK_EVENT_STATE) {
        return events->shows_routine ||
               (event->state != PDK_STATE_CONNECTED && event->state != PDK_STATE_CLOSED);
    }
    /* The end of a session says as much as one event for each of its watches. */
    return event->type != PDK_EVENT_WATCH_REMOVED ||
           (event->state != PDK_STATE_LOST && event->state != PDK_STATE_CLOSED);
}

static void enqueue(struct events *events, const pdk_event *event)
{
    const char *state = state_names[event->state];
    (void)pthread_mutex_lock(&events->mutex);
    if (events->queued.len >= QUEUED_BYTES_MAX) {
        events->dropped_count++;
    } else if (events->json) {
        output_put_json(&events->queued,
                        json_pack("{s:s, s:s, s:o?}", "event", type_name(event), "state", state, "path",
                                  event->path ? output_json_text(event->path) : NULL));
    } else {
        buf_printf(&events->queued, "\nWATCHER::\n\nWatchedEvent state:%s type:%s path:%s\n", state,
                   type_name(event), event->path ? event->path : "null");
    }
    (void)eventfd_write(events->ready_fd, 1);
    (void)pthread_mutex_unlock(&events->mutex);
}

static void on_event(void *arg, const pdk_event *event)
{
    struct events *events = arg;
    if (event->type == PDK_EVENT_TIMER) {
        (void)sem_post(&events->settled);
    } else if (!events->muted && is_shown(events, event)) {
        enqueue(events, event);
    }
}

void events_init(struct events *events, bool json, bool shows_routine)
{
    *events =
        (struct events){.json = json, .shows_routine = shows_routine, .mutex = PTHREAD_MUTEX_INITIALIZER};
    events->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    ASSERT(events->ready_fd >= 0);
    (void)sem_init(&events->settled, 0, 0);
}

void events_free(struct events *events)
{
    (void)close(events->ready_fd);
    (void)sem_destroy(&events->settled);
    buf_free(&events->queued);
}

void events_attach(struct events *events, pdk_client *client)
{
    pdk_status status = pdk_listener_new(client, on_event, events, &events->watcher);
    ASSERT(status == PDK_OK);
}

void events_settle(struct events *events)
{
    if (events->watcher) {
        /* Callbacks run in order, so the timer's comes after those of earlier events. */
        pdk_watcher_set_timer(events->watcher, pdk_after_ms(0));
        while (sem_wait(&events->settled) != 0) {
        }
    }
}

void events_show(struct events *events)
{
    (void)pthread_mutex_lock(&events->mutex);
    struct buf text = events->queued;
    size_t dropped_count = events->dropped_count;
    events->queued = (struct buf){0};
    events->dropped_count = 0;
    (void)eventfd_read(events->ready_fd, &(eventfd_t){0});
    (void)pthread_mutex_unlock(&events->mutex);

    output_write(stderr, buf_slice(&text));
    buf_free(&text);
    if (dropped_count > 0) {
        output_complain("%zu more events came too fast to be shown", dropped_count);
    }
}
