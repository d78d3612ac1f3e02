/* A client's insides.
 *
 * One mutex guards everything below. A caller encodes its request, takes the mutex and queues it. The network
 * thread (network.c) moves bytes to and from the session (session.c), which does no I/O itself. Whatever
 * anyone is to be told, a blocked caller included, is a task in one of two queues (task_queue.c), one for
 * each thread. Tasks run without the mutex. A function that takes a `struct client` expects the mutex to be
 * held, unless its comment says otherwise. */
#pragma once

#include "base/table.h"
#include "client/alarm.h"
#include "client/settings.h"
#include "wire/protocol.h"

#include <pthread.h>

/* The root handle, or a view. */
struct pdk_client {
    struct client *client;
    struct list_link link; /* in `views` */
    struct slice prefix;   /* the chroot and then the namespaces */
};

struct task_queue {
    struct list tasks;
    size_t count;
    bool awake; /* its thread will look at it again without being woken */
    pthread_t thread;
};

enum link_phase {
    LINK_IDLE, /* waiting to dial */
    LINK_DIALING,
    LINK_GREETING,
    LINK_LOGGING_IN, /* with SASL */
    LINK_UP,
    LINK_FINISHED,
};

enum { FAILURE_BYTES_MAX = 256 };

/* The connection, or the attempt at one. */
struct link {
    enum link_phase phase;
    uint64_t number; /* counts the attempts */
    size_t server;
    size_t failures;                     /* attempts in a row that did no good */
    char (*why_down)[FAILURE_BYTES_MAX]; /* the last failure of each server */
    bool read_only, useful, farewell_sent;
    int64_t dial_at_ms, greeted_at_ms, sent_at_ms, answered_at_ms;
    size_t ping_replies_due;
    int64_t ping_sent_at_ms; /* the oldest of those went out no earlier */
    int32_t xid;
    size_t auth_replies_due; /* to credentials that were sent again */
    enum { SASL_OUR_TURN, SASL_TOKEN_SENT, SASL_TOKEN_RECEIVED } sasl_turn;
    struct buf sasl_token; /* that was received */
    bool login_failed;     /* since the link was last up */
    struct buf input, output;
    size_t skip_bytes; /* the rest of a reply that is too large */
};

struct session {
    int64_t id;     /* 0 for none */
    bool announced; /* the link has been up in it, so the program may be using it */
    uint8_t password[WIRE_PASSWORD_BYTES];
    int32_t timeout_ms;
    int64_t last_zxid;
    int64_t heard_at_ms; /* when the last answered request was sent */
    int64_t alive_until_ms, suspended_at_ms;
};

struct client {
    pdk_client root;
    struct settings settings;
    pthread_mutex_t mutex;
    pthread_cond_t changed; /* the state, or a freed watcher's callback returned */
    pthread_cond_t callbacks_due;
    struct list views;
    uint64_t random;

    struct network *network;     /* NULL while there are no threads */
    struct waiting *waiting;     /* likewise */
    bool has_guest;              /* see waiting.h */
    int nudge_fd;                /* ends the guest's wait */
    struct uv_async_s *wake;     /* ends its wait, from any thread, until the client has stopped */
    struct task_queue queues[2]; /* by enum client_thread */
    struct alarms alarms;

    pdk_state state;
    bool has_connected;
    struct session session;
    struct link link;
    struct buf credentials; /* auth frames */

    struct list unsent, sent, sent_auth; /* requests. Answers to auth may overtake others. */
    size_t request_count, request_bytes;

    struct list watchers, listeners;
    struct table watches;       /* by path */
    size_t lasting_watch_count; /* persistent and recursive ones */
    uint64_t event_number;
    size_t event_bytes; /* waiting in the queues */

    int64_t close_by_ms; /* 0 until the shutdown */
    bool released;       /* by pdk_close */
    bool frees_itself;   /* since that was inside a callback */
    bool stopped;        /* nothing is left for the threads */
};

/* Without the mutex. A client with no threads yet, or NULL with `*status` and pdk_error() set. */
struct client *client_new(const pdk_options *options, pdk_status *status);
void client_free(struct client *client);

static inline void client_lock(struct client *client)
{
    (void)pthread_mutex_lock(&client->mutex);
}

static inline void client_unlock(struct client *client)
{
    (void)pthread_mutex_unlock(&client->mutex);
}
