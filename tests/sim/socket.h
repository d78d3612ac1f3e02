/* A client's TCP connection: bytes arrive in order, in pieces, or from some point on never. */
#pragma once

#include "base/queue.h"
#include "server.h"

enum direction { TO_SERVER, TO_CLIENT, DIRECTIONS };

struct pipe {
    struct queue bytes;
    size_t arrived;
    uint64_t last_arrival_us;
    bool muted; /* for good, and the close is lost too */
};

/* What either kind of client shows to its sockets and to the faults. */
struct endpoint {
    size_t id;
    void (*receive)(struct endpoint *end, struct slice bytes);
    void (*lose_connection)(struct endpoint *end, const char *why);
    /* Unless it closes its session first, it abandons that as a killed process does. */
    void (*restart)(struct endpoint *end, bool closes_first);
    struct socket *socket; /* or NULL */
    uint64_t offline_until_us;
};

/* It lasts as long as the run. */
struct socket {
    struct list_link link;
    struct endpoint *client; /* NULL once the client has let go */
    struct server *server;
    struct connection *connection; /* NULL before the server accepts, and once it has let go */
    struct pipe pipes[DIRECTIONS];
    bool accepted, reading;
    bool loses_close; /* the server's */
};

struct socket *socket_dial(struct endpoint *client, struct server *server);
void socket_send(struct socket *socket, struct slice bytes);
void socket_close(struct socket *socket);

/* The process has ended. Its clients learn of that only if the kernel is there to tell them. */
void sockets_orphan(struct server *server, bool clients_are_told);
void sockets_free(struct world *world);
