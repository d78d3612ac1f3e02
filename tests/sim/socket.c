#include "socket.h"

#include "plan.h"

#include <stdlib.h>

/* In place of a count of bytes. */
#define END_OF_STREAM UINT64_MAX

/* A stock client can trust its session only if a reply that arrives at all does so within half of the grace:
 * 250 ms or more here. A request may take any time. */
#define REPLY_DELAY_US_MAX (200 * MS)
#define REQUEST_DELAY_US_MAX (5 * SECOND)

static const struct transport transport;

static void reach_client(struct world *world, const struct event *event)
{
    struct socket *socket = event->subject;
    struct queue *bytes = &socket->pipes[TO_CLIENT].bytes;
    if (socket->client && event->number == END_OF_STREAM) {
        socket->client->lose_connection(socket->client, "the server closed it");
    } else if (socket->client) {
        struct slice piece = slice_of(queue_peek(bytes).data, event->number);
        world_absorb(world, piece);
        socket->client->receive(socket->client, piece);
        queue_drop(bytes, piece.len);
    }
}

static void reach_server(struct world *world, const struct event *event)
{
    (void)world;
    struct socket *socket = event->subject;
    struct pipe *pipe = &socket->pipes[TO_SERVER];
    if (!socket->accepted) {
        socket->accepted = socket->reading = true;
        socket->connection = connection_open(socket->server->service, &transport, socket, "127.0.0.1", 50000);
    }
    if (socket->connection == NULL) {
        return;
    }
    if (event->number == END_OF_STREAM) {
        connection_ended(socket->connection, true);
    } else if ((pipe->arrived += event->number) > 0 && socket->reading) {
        connection_receive(socket->connection, slice_of(queue_peek(&pipe->bytes).data, pipe->arrived));
        queue_drop(&pipe->bytes, pipe->arrived);
        pipe->arrived = 0;
    }
    server_wake(socket->server);
}

static void plan_arrival(struct socket *socket, enum direction direction, uint64_t count)
{
    struct world *world = socket->server->world;
    struct pipe *pipe = &socket->pipes[direction];
    if (pipe->muted) {
        return;
    }
    uint64_t delay_us = world_between(world, 50, 300);
    if (plan_is_rough(world) && world_one_in(world, 100)) {
        delay_us =
            world_spread(world, MS, direction == TO_CLIENT ? REPLY_DELAY_US_MAX : REQUEST_DELAY_US_MAX);
    }
    pipe->last_arrival_us = MAX(pipe->last_arrival_us, world->now_us + delay_us);
    world_at(world, pipe->last_arrival_us,
             direction == TO_CLIENT ? (struct event){reach_client, socket, .number = count}
                                    : (struct event){reach_server, socket, count, .process = socket->server});
}

static void put(struct socket *socket, enum direction direction, struct slice bytes)
{
    struct world *world = socket->server->world;
    size_t first = world_one_in(world, 8) ? world_between(world, 1, bytes.len) : bytes.len;
    buf_put_slice(&socket->pipes[direction].bytes.buf, bytes);
    plan_arrival(socket, direction, first);
    if (first < bytes.len) {
        plan_arrival(socket, direction, bytes.len - first);
    }
}

static void drain(struct world *world, const struct event *event)
{
    (void)world;
    struct socket *socket = event->subject;
    if (socket->connection) {
        connection_drained(socket->connection);
        server_wake(socket->server);
    }
}

static size_t send_to_client(void *handle, struct slice bytes)
{
    struct socket *socket = handle;
    struct world *world = socket->server->world;
    put(socket, TO_CLIENT, bytes);
    if (!plan_is_rough(world) || !world_one_in(world, 30)) {
        return 0;
    }
    /* A backlog like this stands for a slow reader, and holds up the connection's requests. */
    world_after(world, world_spread(world, MS, 100 * MS),
                (struct event){drain, socket, .process = socket->server});
    return 2 * MIB;
}

static void set_reading(void *handle, bool reading)
{
    struct socket *socket = handle;
    socket->reading = reading;
    plan_arrival(socket, TO_SERVER, 0);
}

static void close_to_client(void *handle, bool orderly)
{
    (void)orderly;
    struct socket *socket = handle;
    socket->connection = NULL;
    if (!socket->loses_close) {
        plan_arrival(socket, TO_CLIENT, END_OF_STREAM);
    }
}

static const struct transport transport = {
    .send = send_to_client, .set_reading = set_reading, .close = close_to_client};

struct socket *socket_dial(struct endpoint *client, struct server *server)
{
    struct socket *socket = must_zalloc(sizeof *socket);
    socket->client = client;
    socket->server = server;
    list_append(&server->world->sockets, &socket->link);
    if (server->world->now_us < client->offline_until_us || late_seed_keeps_away(server->world, client)) {
        socket->pipes[TO_SERVER].muted = true;
    } else if (server->cluster == NULL) {
        socket->pipes[TO_SERVER].muted = true;
        plan_arrival(socket, TO_CLIENT, END_OF_STREAM);
    }
    return socket;
}

void socket_send(struct socket *socket, struct slice bytes)
{
    put(socket, TO_SERVER, bytes);
}

void socket_close(struct socket *socket)
{
    socket->client = NULL;
    plan_arrival(socket, TO_SERVER, END_OF_STREAM);
}

void sockets_orphan(struct server *server, bool clients_are_told)
{
    LIST_EACH (link, &server->world->sockets) {
        struct socket *socket = CONTAINER_OF(link, struct socket, link);
        if (socket->server == server) {
            if (clients_are_told && socket->client) {
                plan_arrival(socket, TO_CLIENT, END_OF_STREAM);
            }
            socket->connection = NULL;
            socket->pipes[TO_SERVER].muted = socket->pipes[TO_CLIENT].muted = true;
        }
    }
}

void sockets_free(struct world *world)
{
    for (struct list_link *link; (link = list_pop(&world->sockets));) {
        struct socket *socket = CONTAINER_OF(link, struct socket, link);
        queue_free(&socket->pipes[TO_SERVER].bytes);
        queue_free(&socket->pipes[TO_CLIENT].bytes);
        free(socket);
    }
}
