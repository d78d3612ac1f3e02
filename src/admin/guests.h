/* Clients of the service inside the server's own process, one for each address and login that asks over HTTP.
 * They speak the client protocol, so ACLs, required authentication, limits, the quorum and the audit log
 * treat them as any other client. One that has been idle for a while closes its session. */
#pragma once

#include "service/service.h"

#include <uv.h>

struct guests;

struct guest_login {
    const char *address;
    uint16_t port;
    struct slice credentials; /* "user:password" for the digest scheme, or null */
};

struct guest_reply {
    /* WIRE_THROTTLED if there are too many guests or connections. */
    enum wire_error error;
    bool in_doubt; /* the connection was lost after the request had been taken */
    struct reader body;
    const struct state_caller *caller; /* NULL if the connection has closed since */
};

/* `reply` is lent until it returns. */
typedef void (*guest_callback)(void *arg, struct guest_reply *reply);

struct guests *guests_new(uv_loop_t *loop, struct service *service);
/* Ends every request that waits. Before the service is freed; its memory goes once the loop has run dry. */
void guests_close(struct guests *guests);

/* `done` runs exactly once, perhaps inside this call, and never inside the service. It may ask again. */
void guests_ask(struct guests *guests, const struct guest_login *login, const struct wire_request *request,
                guest_callback done, void *arg);
