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

/* It lasts as long as the run. */
struct socket {
    struct list_link link;
    struct client *client; /* NULL once the client has let go */
    struct server *server;
    struct connection *connection; /* NULL before the server accepts, and once it has let go */
    struct pipe pipes[DIRECTIONS];
    bool accepted, reading;
    bool loses_close; /* the server's */
};

struct socket *socket_dial(struct client *client, struct server *server);
void socket_send(struct socket *socket, struct slice bytes);
void socket_close(struct socket *socket);

/* The process has ended. Its clients learn of that only if the kernel is there to tell them. */
void sockets_orphan(struct server *server, bool clients_are_told);
void sockets_free(struct world *world);
