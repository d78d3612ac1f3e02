#include "network.h"

#include "plan.h"

#define UPKEEP_US (50 * MS)

/* One server's end of a link, and the way from it to the other end. */
struct end {
    struct server *server;
    struct end *other;
    enum peer_port port;
    uint64_t connection; /* 0 while it is down */
    uint64_t heard_us;
    uint64_t last_arrival_us, blocked_until_us;
    bool block_loses;
};

struct network {
    struct end ends[SERVERS_MAX][SERVERS_MAX][PEER_PORTS];
    uint64_t last_connection;
    uint64_t storm_until_us, storm_one_in;
};

static struct end *end_of(const struct server *server, uint64_t peer_id, enum peer_port port)
{
    return &server->world->network->ends[server->id][peer_id][port];
}

static bool is_blocked(const struct end *from)
{
    return from->server->world->now_us < from->blocked_until_us;
}

static void set_connection(struct end *end, uint64_t connection)
{
    struct server *server = end->server;
    TRACE(server->world, "server %" PRIu64 "'s %s link to %" PRIu64 " is %s", server->id,
          end->port == PEER_PORT_QUORUM ? "data" : "control", end->other->server->id,
          connection ? "up" : "down");
    end->connection = connection;
    end->heard_us = server->world->now_us;
    end->last_arrival_us = 0;
    server->world->speaker = server;
    cluster_link_changed(server->cluster, end->other->server->id, end->port, connection != 0);
    server_wake(server);
}

static void trace_message(const struct end *to, struct slice bytes)
{
    static const char *const names[MESSAGE_TYPES] = {"",
                                                     "status",
                                                     "vote",
                                                     "vote-result",
                                                     "timeout-now",
                                                     "read-index",
                                                     "read-index-result",
                                                     "round",
                                                     "round-result",
                                                     "append",
                                                     "append-result",
                                                     "commit",
                                                     "forward",
                                                     "snapshot",
                                                     "snapshot-result",
                                                     "monitoring"};
    struct message message;
    struct error err;
    if (message_decode(bytes, &message, &err) == 0) {
        /* The fields of its type, in the order of the wire. */
        struct buf fields = {0};
        struct reader in = reader_of(slice_from(bytes, 4));
        for (unsigned bit = 0; bit < 8; bit++) {
            uint64_t number = bytes.data[3] >> bit & 1 ? reader_u64(&in) : 0;
            if (bit > 2) {
                buf_printf(&fields, " %" PRIu64, number);
            }
        }
        world_trace(to->server->world,
                    "    %" PRIu64 " > %" PRIu64 " %s term=%" PRIu64 " flags=%x%s bytes=%zu",
                    to->other->server->id, to->server->id, names[message.type], message.term, bytes.data[2],
                    fields.data, in.left);
        buf_free(&fields);
    }
}

static void close_end(struct end *end);

/* An empty message is the other end's close. */
static void arrive(struct world *world, const struct event *event)
{
    struct end *end = event->subject;
    if (end->connection != event->number) {
        return;
    }
    if (event->bytes.len == 0) {
        set_connection(end, 0);
        return;
    }
    if (world->tracing) {
        trace_message(end, event->bytes);
    }
    world_absorb(world, event->bytes);
    struct error err;
    if (cluster_receive(end->server->cluster, end->other->server->id, event->bytes, &err)) {
        bool forked = world->plan->rollback.majority != 0;
        CHECK(world, end->server->was_stranger || end->other->server->was_stranger || forked,
              "no unexpected refusal", "server %" PRIu64 " refuses server %" PRIu64 ": %s", end->server->id,
              end->other->server->id, err.text);
        world->counters[COUNT_STRANGERS]++;
        close_end(end);
    }
    server_wake(end->server);
}

static void transmit(struct end *from, struct slice bytes)
{
    struct world *world = from->server->world;
    const struct network *network = world->network;
    bool stormy = world->now_us < network->storm_until_us;
    if ((is_blocked(from) && from->block_loses) || (stormy && world_one_in(world, network->storm_one_in))) {
        world->counters[COUNT_LOST]++;
        return;
    }
    struct event event = {arrive, from->other, from->connection, from->other->server, bytes};
    uint64_t at_us = MAX(world->now_us, from->blocked_until_us) +
                     world_between(world, world->plan->latency_us / 2, world->plan->latency_us);
    if (stormy && world_one_in(world, network->storm_one_in)) {
        world->counters[COUNT_DOUBLED]++;
        world_at(world, at_us + world_spread(world, 100, 2 * SECOND), event);
    }
    if (stormy && world_one_in(world, network->storm_one_in)) {
        world->counters[COUNT_OVERTAKEN]++;
        at_us += world_spread(world, 100, 2 * SECOND);
    } else {
        at_us = from->last_arrival_us = MAX(at_us, from->last_arrival_us);
    }
    world_at(world, at_us, event);
}

static void close_end(struct end *end)
{
    if (end->connection != 0) {
        transmit(end, SLICE_NULL);
        set_connection(end, 0);
    }
}

void network_send(void *arg, uint64_t peer_id, enum peer_port port, struct slice head, struct slice body)
{
    struct server *server = arg;
    struct end *end = end_of(server, peer_id, port);
    CHECK(server->world, end->connection != 0, "the host's contract",
          "server %" PRIu64 " sends on a link that is down", server->id);
    struct buf message = {0};
    buf_put_slice(&message, head);
    buf_put_slice(&message, body);
    transmit(end, buf_slice(&message));
    buf_free(&message);
}

void network_orphan(struct server *server, bool peers_are_told)
{
    for (uint64_t id = 0; id < SERVERS_MAX; id++) {
        for (enum peer_port port = 0; port < PEER_PORTS; port++) {
            struct end *end = end_of(server, id, port);
            if (end->connection != 0 && peers_are_told) {
                transmit(end, SLICE_NULL);
            }
            end->connection = 0;
        }
    }
}

void network_reset(struct server *server, uint64_t peer_id, enum peer_port port)
{
    close_end(end_of(server, peer_id, port));
}

void network_block(struct server *from, uint64_t to, enum peer_port port, uint64_t until_us, bool loses)
{
    struct end *end = end_of(from, to, port);
    end->blocked_until_us = MAX(end->blocked_until_us, until_us);
    end->block_loses = loses;
}

void network_storm(struct world *world, uint64_t until_us)
{
    world->network->storm_until_us = until_us;
    world->network->storm_one_in = world_spread(world, 3, 50);
}

void network_heal(struct world *world)
{
    world->network->storm_until_us = 0;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        for (size_t peer_id = 0; peer_id < SERVERS_MAX; peer_id++) {
            for (enum peer_port port = 0; port < PEER_PORTS; port++) {
                world->network->ends[id][peer_id][port].blocked_until_us = 0;
            }
        }
    }
}

/* The real host pings, so a link is silent only if the other end cannot be heard. */
static void watch_for_silence(struct world *world, struct end *end)
{
    const struct end *other = end->other;
    if (other->connection == end->connection && server_is_awake(other->server) && !is_blocked(other)) {
        end->heard_us = world->now_us;
    } else if (world->now_us - end->heard_us > world->plan->link_silence_us) {
        world->counters[COUNT_LINK_TIMEOUTS]++;
        close_end(end);
    }
}

/* A new connection replaces one that the other end still believes in. */
static void dial(struct world *world, struct end *end)
{
    if (server_is_awake(end->other->server) && !is_blocked(end) && !is_blocked(end->other) &&
        !world_one_in(world, 3)) {
        if (end->other->connection != 0) {
            set_connection(end->other, 0);
        }
        uint64_t connection = ++world->network->last_connection;
        end->other->connection = connection; /* What the first end sends at once must find it open. */
        set_connection(end, connection);
        set_connection(end->other, connection);
    }
}

static void keep_up_end(struct world *world, struct end *end)
{
    if (end->connection != 0) {
        watch_for_silence(world, end);
    } else if (end->server->listed >> end->other->server->id & 1) {
        dial(world, end);
    }
}

static void keep_up(struct world *world, const struct event *event)
{
    for (uint64_t id = 0; id < SERVERS_MAX; id++) {
        for (uint64_t peer_id = 0; peer_id < SERVERS_MAX && server_is_awake(world->servers[id]); peer_id++) {
            for (enum peer_port port = 0; port < PEER_PORTS && peer_id != id; port++) {
                keep_up_end(world, &world->network->ends[id][peer_id][port]);
            }
        }
    }
    world_after(world, UPKEEP_US, *event);
}

struct network *network_new(struct world *world)
{
    struct network *network = must_zalloc(sizeof *network);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        for (size_t peer_id = 0; peer_id < SERVERS_MAX; peer_id++) {
            for (enum peer_port port = 0; port < PEER_PORTS; port++) {
                network->ends[id][peer_id][port] = (struct end){
                    .server = world->servers[id], .other = &network->ends[peer_id][id][port], .port = port};
            }
        }
    }
    world_after(world, UPKEEP_US, (struct event){.happen = keep_up});
    return network;
}
