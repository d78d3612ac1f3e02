/* Clients of the service inside the server's own process, one for each address and login that asks over HTTP.
 * They speak the client protocol, so ACLs, required authentication, limits, the quorum and the audit log
 * treat them as any other client. One that has been idle for a while closes its session. */
#pragma once

#include "monitor/http.h"
#include "service/service.h"

struct console_sessions;

struct console_reply {
    /* WIRE_THROTTLED if there are too many sessions or connections. */
    enum wire_error error;
    bool in_doubt; /* the connection was lost after the request had been taken */
    struct reader body;
    const struct state_caller *caller; /* NULL if the connection has closed since */
};

/* `reply` is lent until it returns. */
typedef void (*console_callback)(void *arg, struct console_reply *reply);

struct console_sessions *console_sessions_new(uv_loop_t *loop, struct service *service);
/* Ends every request that waits. Before the service is freed; its memory goes once the loop has run dry. */
void console_sessions_close(struct console_sessions *sessions);

/* `credentials` are "user:password" for the digest scheme, or null. `done` runs exactly once, perhaps inside
 * this call, and never inside the service. It may ask again. */
void console_sessions_ask(struct console_sessions *sessions, const struct http_request *asker,
                          struct slice credentials, const struct wire_request *request, console_callback done,
                          void *arg);
