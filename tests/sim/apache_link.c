/* What a dead leader had queued for a link never arrives. Before a leader has a majority, it sends its whole
 * log as if that were committed. */
#include "apache.h"

#include "plan.h"
#include "state/multi.h"
#include "witness.h"

enum { REQUEST = 1, PROPOSAL, ACK, COMMIT, PING, REVALIDATE, SYNC, INFORM, NEWLEADER = 10, UPTODATE = 12 };
enum { DIFF = 13, TRUNC, SNAP, OBSERVERINFO, LEADERINFO, ACKEPOCH };
enum { TO_PADDOCK, TO_APACHE, PORT_BASE = 2888 };

#define HARMLESS(world, condition)                                                                           \
    CHECK(world, condition, "Apache is not harmed", "Paddock breaks " #condition)

static struct observer_link *link_of(const struct server *server)
{
    return &server->world->apache->links[server->id];
}

static void travel(struct server *server, int direction, struct event event)
{
    struct world *world = server->world;
    struct observer_link *link = link_of(server);
    uint64_t latency_us =
        world->plan->latency_us * (plan_is_rough(world) && world_one_in(world, 30) ? 20 : 1);
    uint64_t at_us = world->now_us + world_between(world, 1, latency_us);
    link->arrival_us[direction] = MAX(link->arrival_us[direction], at_us) + 1;
    event.subject = server;
    event.number = link->number;
    event.process = direction == TO_PADDOCK ? server : NULL;
    if (!link->is_muted) {
        world_at(world, link->arrival_us[direction], event);
    }
}

static bool is_current(const struct event *event)
{
    return link_of(event->subject)->number == event->number;
}

static void arrive(struct world *world, const struct event *event)
{
    struct server *server = event->subject;
    struct queue *bytes = &link_of(server)->to_paddock;
    if (is_current(event) && queue_length(bytes) > 0) {
        struct buf piece = {0};
        size_t count =
            world_one_in(world, 4) ? world_between(world, 1, queue_length(bytes)) : queue_length(bytes);
        buf_put(&piece, queue_peek(bytes).data, count);
        queue_drop(bytes, count);
        if (queue_length(bytes) > 0) {
            travel(server, TO_PADDOCK, (struct event){.happen = arrive});
        }
        follow_receive(server->follow, buf_slice(&piece));
        buf_free(&piece);
        server_wake(server);
    }
}

static void say(struct server *server, int32_t type, int64_t zxid, struct slice data)
{
    struct observer_link *link = link_of(server);
    struct buf *out = &link->to_paddock.buf;
    if (queue_length(&link->to_paddock) == 0) {
        travel(server, TO_PADDOCK, (struct event){.happen = arrive});
    }
    buf_put_i32(out, type);
    buf_put_i64(out, zxid);
    buf_put_sized(out, data);
    buf_put_i32(out, -1);
}

static void hear_close(struct world *world, const struct event *event)
{
    (void)world;
    struct server *server = event->subject;
    if (is_current(event)) {
        link_of(server)->number = 0;
        follow_disconnected(server->follow, "it was reset");
        server_wake(server);
    }
}

void apache_link_close(struct apache *apache, struct server *server, bool tells)
{
    struct observer_link *link = &apache->links[server->id];
    if (link->phase != LINK_NONE && tells) {
        travel(server, TO_PADDOCK, (struct event){.happen = hear_close});
    }
    link->phase = LINK_NONE;
    queue_free(&link->to_paddock);
    queue_free(&link->syncs);
}

static void put_member_lines(const struct apache *apache, struct buf *out)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (apache->voters[id].exists) {
            buf_printf(out, "server.%zu=apache:%zu:%zu:participant\n", id, PORT_BASE + id,
                       PORT_BASE + 100 + id);
        }
    }
}

struct serializing {
    const struct apache *apache;
    struct buf sessions, acls, nodes;
    int32_t node_count;
};

static void put_session(void *arg, const struct state_session *session)
{
    buf_put_i64(arg, session->id);
    buf_put_i32(arg, session->timeout_ms);
}

static bool put_node(void *arg, const struct state_node *node)
{
    struct serializing *out = arg;
    buf_put_i64(&out->acls, out->node_count);
    buf_put_slice(&out->acls, node->acl);
    buf_put_sized(&out->nodes, node->path.len == 1 ? SLICE_LITERAL("") : node->path);
    size_t start = buf_begin_sized(&out->nodes);
    if (slice_is(node->path, "/zookeeper/config")) {
        put_member_lines(out->apache, &out->nodes);
    }
    buf_put_slice(&out->nodes, node->data);
    buf_end_sized(&out->nodes, start);
    buf_put_i64(&out->nodes, out->node_count++);
    apache_put_stat(&out->nodes, &node->stored);
    return true;
}

static void send_tree(struct server *server, const struct record *history)
{
    struct state *state = apache_state_of(history);
    struct serializing parts = {.apache = server->world->apache};
    struct buf *out = &link_of(server)->to_paddock.buf;
    state_each_session(state, put_session, &parts.sessions);
    (void)state_each_node(state, SLICE_LITERAL("/"), put_node, &parts);
    buf_put_i32(out, (int32_t)state_totals(state).sessions);
    buf_put_slice(out, buf_slice(&parts.sessions));
    buf_put_i32(out, parts.node_count);
    buf_put_slice(out, buf_slice(&parts.acls));
    buf_put_slice(out, buf_slice(&parts.nodes));
    buf_put_sized(out, APACHE_END_MARK);
    buf_put_sized(out, SLICE_LITERAL("BenWasHere"));
    buf_free(&parts.sessions);
    buf_free(&parts.acls);
    buf_free(&parts.nodes);
    state_free(state);
    server->world->counters[COUNT_APACHE_SNAPSHOTS]++;
}

static void synchronize(struct server *server, int64_t zxid)
{
    struct world *world = server->world;
    struct apache *apache = world->apache;
    const struct record *last = apache->is_established ? apache->committed : apache->proposed;
    int64_t last_zxid = last ? last->zxid : 0;
    if (zxid > last_zxid && (uint32_t)zxid != 0) {
        say(server, TRUNC, last_zxid, SLICE_NULL);
        return;
    }
    if (zxid == 0 || (plan_is_rough(world) && world_one_in(world, 8))) {
        /* The snapshot shows writes after its zxid, and some before that come again too. */
        const struct record *named = last;
        for (uint64_t back = world_between(world, 0, 3); back > 0 && named; back--) {
            named = named->previous;
        }
        say(server, SNAP, named ? named->zxid : 0, SLICE_NULL);
        send_tree(server, last);
        zxid = named ? named->zxid - world_one_in(world, 2) : 0;
    } else {
        say(server, DIFF, last_zxid, SLICE_NULL);
    }
    struct buf records = {0}, lines = {0};
    apache_list_after(last, zxid, &records);
    RECORDS_EACH (record, records) {
        say(server, PROPOSAL, (*record)->zxid, buf_slice(&(*record)->payload));
        say(server, COMMIT, (*record)->zxid, SLICE_NULL);
    }
    put_member_lines(apache, &lines);
    say(server, NEWLEADER, apache->epoch << APACHE_EPOCH_SHIFT, buf_slice(&lines));
    link_of(server)->phase = LINK_ACKS;
    buf_free(&records);
    buf_free(&lines);
}

static void answer_syncs(struct server *server)
{
    const struct apache *apache = server->world->apache;
    struct queue *syncs = &link_of(server)->syncs;
    while (queue_length(syncs) > 0) {
        struct reader in = reader_of(queue_peek(syncs));
        if (reader_i64(&in) > (apache->committed ? apache->committed->zxid : 0)) {
            return;
        }
        queue_drop(syncs, sizeof(int64_t));
        say(server, SYNC, 0, SLICE_NULL);
    }
}

static bool is_apaches(int32_t opcode, struct slice body)
{
    return opcode < WIRE_AUTH && opcode != WIRE_RECONFIG &&
           (opcode != WIRE_MULTI || !multi_has_own_part(body));
}

static void take_request(struct server *server, struct reader data, struct slice identities)
{
    struct apache *apache = server->world->apache;
    struct state_caller caller = {reader_i64(&data), .identities = identities};
    int32_t xid = reader_i32(&data), opcode = reader_i32(&data);
    struct slice body = reader_rest(&data);
    HARMLESS(server->world, !data.failed && is_apaches(opcode, body));
    if (opcode == WIRE_SYNC) {
        buf_put_i64(&link_of(server)->syncs.buf, apache->proposed ? apache->proposed->zxid : 0);
        answer_syncs(server);
    } else {
        server->world->counters[COUNT_RELAYED]++;
        apache_request(apache, link_of(server)->number, caller, xid, opcode, body);
    }
}

static void take_from_observer(struct server *server, int32_t type, struct reader data,
                               struct slice identities)
{
    struct apache *apache = server->world->apache;
    HARMLESS(server->world,
             type == PING || (link_of(server)->phase == LINK_UP && (type == REQUEST || type == REVALIDATE)));
    if (type == REQUEST) {
        take_request(server, data, identities);
        return;
    }
    while (data.left > 0) {
        int64_t id = reader_i64(&data);
        bool valid =
            apache_touch(apache, id, reader_i32(&data), type == REVALIDATE ? link_of(server)->number : 0);
        if (type == REVALIDATE) {
            struct buf answer = {0};
            buf_put_i64(&answer, id);
            buf_put_u8(&answer, valid);
            say(server, REVALIDATE, -1, buf_slice(&answer));
            buf_free(&answer);
        }
    }
    HARMLESS(server->world, !data.failed);
}

static void take_packet(struct server *server, struct reader *in)
{
    struct world *world = server->world;
    struct observer_link *link = link_of(server);
    int32_t type = reader_i32(in);
    int64_t zxid = reader_i64(in);
    struct slice bytes = reader_sized(in);
    struct reader data = reader_of(bytes);
    int32_t count = reader_i32(in);
    const uint8_t *identities = in->at;
    for (int32_t i = 0; i < 2 * count; i++) {
        (void)reader_sized(in);
    }
    HARMLESS(world, !in->failed && bytes.data && count >= 0);
    if (link->phase == LINK_GREETS) {
        HARMLESS(world, type == OBSERVERINFO && zxid == 0 && reader_u64(&data) >= SERVERS_MAX);
        say(server, LEADERINFO, world->apache->epoch << APACHE_EPOCH_SHIFT, SLICE_LITERAL("\0\1\0\0"));
        link->phase = LINK_ACKS_EPOCH;
    } else if (link->phase == LINK_ACKS_EPOCH) {
        HARMLESS(world, type == ACKEPOCH && reader_i32(&data) == -1);
        synchronize(server, zxid);
    } else if (link->phase == LINK_ACKS) {
        HARMLESS(world, type == ACK);
        link->phase = LINK_WAITS;
        apache_links_establish(world->apache);
    } else {
        take_from_observer(server, type, data, slice_of(identities, (size_t)(in->at - identities)));
    }
}

static void reach_leader(struct world *world, const struct event *event)
{
    (void)world;
    struct reader in = reader_of(event->bytes);
    while (is_current(event) && link_of(event->subject)->phase != LINK_NONE && in.left > 0) {
        take_packet(event->subject, &in);
    }
}

void apache_links_establish(struct apache *apache)
{
    for (size_t id = 0; id < SERVERS_MAX && apache->is_established; id++) {
        if (apache->links[id].phase == LINK_WAITS) {
            apache->links[id].phase = LINK_UP;
            say(apache->world->servers[id], UPTODATE, -1, SLICE_NULL);
        }
    }
}

void apache_links_inform(struct apache *apache, const struct record *record)
{
    for (size_t id = 0; id < SERVERS_MAX && apache->is_established; id++) {
        if (apache->links[id].phase >= LINK_ACKS) {
            say(apache->world->servers[id], INFORM, record->zxid, buf_slice(&record->payload));
            answer_syncs(apache->world->servers[id]);
        }
    }
}

void apache_links_ping(struct apache *apache)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (apache->links[id].phase >= LINK_ACKS) {
            say(apache->world->servers[id], PING, 0, SLICE_NULL);
        }
    }
}

/* The host of src/follow. */

static void connect_link(struct world *world, const struct event *event)
{
    struct server *server = event->subject;
    struct reader port = reader_of(event->bytes);
    if (is_current(event) && world->apache->leader == &world->apache->voters[reader_u8(&port)]) {
        link_of(server)->phase = LINK_GREETS;
        follow_connected(server->follow);
        server_wake(server);
    } else {
        hear_close(world, event);
    }
}

static void dial(void *arg, const char *host, uint16_t port)
{
    (void)host;
    struct server *server = arg;
    struct observer_link *link = link_of(server);
    apache_link_close(server->world->apache, server, false);
    link->number = ++server->world->apache->links_made;
    link->is_muted = false;
    travel(server, TO_PADDOCK,
           (struct event){connect_link, .bytes = slice_of(&(uint8_t){(uint8_t)(port - PORT_BASE)}, 1)});
}

static void send_bytes(void *arg, struct slice bytes)
{
    travel(arg, TO_APACHE, (struct event){reach_leader, .bytes = bytes});
}

static void hang_up(void *arg)
{
    struct server *server = arg;
    apache_link_close(server->world->apache, server, false);
    link_of(server)->number = 0;
}

struct follow_host apache_link_host(struct server *server)
{
    return (struct follow_host){server, dial, send_bytes, hang_up};
}

void apache_link_members(const struct apache *apache, struct members *members)
{
    struct buf lines = {0};
    put_member_lines(apache, &lines);
    int rc = members_parse(buf_slice(&lines), members, &(struct error){0});
    ASSERT(rc == 0);
    buf_free(&lines);
}
