/* A client: its session, calls and watchers.
 *
 * Every function may be called from any thread. A client has two threads of its own, with signals blocked.
 * One does the network, unless a thread that waits for a lock does. The other runs all callbacks, one at a
 * time, in the order of the server's replies and events. A callback may make blocking calls, but holds up
 * other callbacks meanwhile. A client does not survive fork(). */
#pragma once

#include <paddock/op.h>

typedef struct pdk_client pdk_client;

/* Start from pdk_options_of, then set fields. Zero is each one's default. pdk_open copies it all. */
typedef struct pdk_options {
    size_t size;                /* of this struct as the caller was compiled */
    const char *servers;        /* "host[:port],[::1]:2181[/chroot]" */
    int32_t session_timeout_ms; /* to ask for; 30,000 */
    bool read_only;             /* accept a read-only server while there is no other */
    bool tls;                   /* implied by any tls_ field */
    const char *tls_ca;         /* whom to trust: PEM, PKCS12 or JKS; the system's authorities */
    const char *tls_ca_password;
    const char *tls_cert; /* the client's certificate: PEM, PKCS12 or JKS */
    const char *tls_key;  /* its PEM key; the one in `tls_cert` */
    const char *tls_password;
    const char *digest; /* "user:password" */
    const pdk_acl *acl; /* for nodes created without one, by recipes too; the nearest ancestor's */
    size_t acl_count;
    size_t request_bytes_max; /* the servers' jute.maxbuffer; 1,048,575 */
    size_t reply_bytes_max;   /* 64 MiB */

    /* A SASL login on every connection, in one of three ways. */
    const char *sasl_user, *sasl_password; /* DIGEST-MD5 */
    const char *jaas_file;                 /* DIGEST-MD5 or Kerberos, as a Java client's file says */
    const char *jaas_section;              /* "Client" */
    const char *kerberos_principal;        /* that of the ticket cache, or the keytab's first */
    const char *kerberos_keytab;           /* none: use the ticket cache, which kinit fills */
    const char *server_principal;          /* for Kerberos; "zookeeper/_HOST", with the host as dialled */
    bool kerberos;                         /* implied by any kerberos_ field */
} pdk_options;

static inline pdk_options pdk_options_of(const char *servers)
{
    pdk_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.servers = servers;
    return options;
}

/* Starts to connect, and keeps doing so until closed. Calls can be made at once: they wait for a connection.
 * `*client` is NULL on failure. */
PDK_API pdk_status pdk_open(const pdk_options *options, pdk_client **client);

/* Blocks until there is a connection. PDK_UNREACHABLE's text says what was wrong with each server. So does
 * that of PDK_AUTH_FAILED, which comes as soon as all have been tried if the SASL login failed. */
PDK_API pdk_status pdk_wait_connected(pdk_client *client, pdk_deadline deadline);

/* Another handle on the same session, whose paths are all below `path`. That node is made as a container when
 * a create needs it. pdk_close on `*view` frees only the view; its calls and watchers carry on. */
PDK_API pdk_status pdk_namespace(pdk_client *client, const char *path, pdk_client **view);

/* Ends the session without freeing anything or waiting, so that other threads can wind down before pdk_close.
 * Calls already made still get their answers if there is a connection. The rest, and all later ones, give
 * PDK_CLOSED. Then watchers lose their watches and listeners get PDK_STATE_CLOSED. */
PDK_API void pdk_shutdown(pdk_client *client);

/* Shuts down, waits up to two seconds for the server to confirm, runs the callbacks that are still due, and
 * frees the client with its remaining views and watchers. No other thread may be using them, callbacks aside.
 * Inside a callback it returns at once, and the rest happens afterwards. Takes NULL. */
PDK_API void pdk_close(pdk_client *client);

/* Calls. Ops reach the server in the order of the calls, those with parents or recursion aside. An op waits
 * for a connection until its deadline. A read is resent after a lost connection. A sent write never is, and
 * gives PDK_OUTCOME_UNKNOWN; one unsent at its session's end gives PDK_SESSION_LOST. */

/* Blocks until the answer or the deadline. `result` may be NULL. Otherwise the caller frees `*result`,
 * which is NULL on failure, except for a multi with a failed part. */
PDK_API pdk_status pdk_call(pdk_client *client, const pdk_op *op, pdk_deadline deadline, pdk_result **result);

/* `result` is never NULL, and is lent until the callback returns. */
typedef void (*pdk_result_cb)(void *arg, const pdk_result *result);

/* Never blocks. After PDK_OK, `callback` (which may be NULL) runs exactly once, on the callback thread, by
 * the end of pdk_close at the latest. After any other status nothing was sent and it never runs. */
PDK_API pdk_status pdk_submit(pdk_client *client, const pdk_op *op, pdk_deadline deadline,
                              pdk_result_cb callback, void *arg);

/* Short forms of pdk_call. `watcher`, `result` and `stat` may be NULL. */
PDK_API pdk_status pdk_create(pdk_client *client, const char *path, const void *data, size_t data_len,
                              unsigned flags, pdk_deadline deadline, pdk_result **result);
PDK_API pdk_status pdk_delete(pdk_client *client, const char *path, int32_t version, unsigned flags,
                              pdk_deadline deadline);
PDK_API pdk_status pdk_set(pdk_client *client, const char *path, const void *data, size_t data_len,
                           int32_t version, pdk_deadline deadline, pdk_stat *stat);
PDK_API pdk_status pdk_exists(pdk_client *client, const char *path, pdk_watcher *watcher,
                              pdk_deadline deadline, pdk_stat *stat);
PDK_API pdk_status pdk_get(pdk_client *client, const char *path, pdk_watcher *watcher, pdk_deadline deadline,
                           pdk_result **result);
PDK_API pdk_status pdk_children(pdk_client *client, const char *path, pdk_watcher *watcher,
                                pdk_deadline deadline, pdk_result **result);
/* Up to `limit` names after `after`, and a server may give fewer: while `has_more`, go on after the last. A
 * server without pages, such as Apache ZooKeeper, gives all that follow, whatever the limit. */
PDK_API pdk_status pdk_children_page(pdk_client *client, const char *path, const char *after, size_t limit,
                                     pdk_deadline deadline, pdk_result **result);
/* Deletes a node and all below it in one write, or nothing. It gives PDK_TOO_LARGE past 250,000 nodes or 64
 * MiB of paths, and PDK_UNIMPLEMENTED if the node has children and the ensemble has no such write. */
PDK_API pdk_status pdk_delete_subtree(pdk_client *client, const char *path, int32_t version,
                                      pdk_deadline deadline);

/* The session. */

typedef enum pdk_state {
    PDK_STATE_CONNECTING,  /* no connection yet; never reported to listeners */
    PDK_STATE_CONNECTED,   /* the first connection */
    PDK_STATE_SUSPENDED,   /* the connection is gone, and the session may or may not outlast that */
    PDK_STATE_RECONNECTED, /* any later connection, in the same session unless LOST came between */
    PDK_STATE_LOST,      /* the session is over, with its ephemerals and watches; a new one is being opened */
    PDK_STATE_READ_ONLY, /* connected to a read-only server */
    PDK_STATE_AUTH_FAILED, /* a login failed, or the server wants one; the client connects again */
    PDK_STATE_CLOSED
} pdk_state;

/* A name such as "suspended". Never NULL. */
PDK_API const char *pdk_state_name(pdk_state state);

/* These tell how things stand now, which may be ahead of what listeners have heard. */
PDK_API pdk_state pdk_session_state(pdk_client *client);
/* 0 while there is no session. */
PDK_API int64_t pdk_session_id(pdk_client *client);
/* As the server granted it; before that, as asked for. */
PDK_API int32_t pdk_session_timeout_ms(pdk_client *client);
/* The server will not expire the session before this moment: when the last answered request was sent, plus
 * two thirds of the timeout and a sixth more (1.5 s at most). A sync or a handshake gives the whole timeout.
 * Apache ZooKeeper may do so sooner if the follower in use fails. It is 0 if `session_id` is not the current
 * session. */
PDK_API pdk_deadline pdk_session_alive_until(pdk_client *client, int64_t session_id);
PDK_API int64_t pdk_last_zxid(pdk_client *client);
/* The "host:port" in use, lent until pdk_close, or NULL while there is no connection. */
PDK_API const char *pdk_current_server(pdk_client *client);

/* Watchers. One watcher can hold any number of watches, and hears of each change once. Watches are restored
 * after a reconnect, but persistent and recursive ones are not told what they missed. */

typedef enum pdk_event_type {
    PDK_EVENT_CREATED = 1,
    PDK_EVENT_DELETED,
    PDK_EVENT_DATA_CHANGED,
    PDK_EVENT_CHILDREN_CHANGED,
    PDK_EVENT_WATCH_REMOVED, /* on request, with the session, or because callbacks fell too far behind */
    PDK_EVENT_STATE,
    PDK_EVENT_TIMER
} pdk_event_type;

/* Only the library makes these, and later releases may add fields. */
typedef struct pdk_event {
    pdk_event_type type;
    const char *path;     /* as the handle that set the watch spells it; NULL for a state or a timer */
    pdk_watch_kind watch; /* the watch that fired or was removed */
    pdk_state state;      /* when it happened */
    int64_t session_id;   /* the same; with PDK_STATE_LOST and PDK_STATE_CLOSED, the session that ended */
    int64_t zxid;         /* of the change, or -1 where the server does not say */
} pdk_event;

/* `event` is lent until the callback returns. */
typedef void (*pdk_event_cb)(void *arg, const pdk_event *event);

PDK_API pdk_status pdk_watcher_new(pdk_client *client, pdk_event_cb callback, void *arg,
                                   pdk_watcher **watcher);

/* A watcher that also hears the present state, unless that is CONNECTING, and then every change of it.
 * `*watcher` is set before the first callback. */
PDK_API pdk_status pdk_listener_new(pdk_client *client, pdk_event_cb callback, void *arg,
                                    pdk_watcher **watcher);

/* Gives the watcher one PDK_EVENT_TIMER at `when`, in place of any still to come. PDK_FOREVER cancels.
 * Timers end with the client's shutdown. */
PDK_API void pdk_watcher_set_timer(pdk_watcher *watcher, pdk_deadline when);

/* Drops the watcher's watches and frees it. On return its callback is not running and never will again, so
 * hold no lock that the callback takes. The callback itself may call this. Takes NULL. */
PDK_API void pdk_watcher_free(pdk_watcher *watcher);
