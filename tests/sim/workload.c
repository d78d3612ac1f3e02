/* Bursts of pipelined requests on a few registers. Every reply names a zxid, and must show just what the
 * witness has there. As zxids never fall on a connection, a read then sees its connection's earlier writes
 * and none of its later ones. */
#include "client.h"
#include "plan.h"
#include "socket.h"
#include "state/inspect.h"
#include "witness.h"

static const char *const registers[REGISTERS] = {PARENT_PATH, SUBTREE_PATH "/b", "/c", "/guarded"};

const struct timeline *workload_register(struct client *client, size_t position)
{
    return witness_timeline(client->world, slice_of_text(registers[position]), OF_DATA);
}

static const struct timeline *some_register(struct client *client)
{
    return workload_register(client, world_between(client->world, 0, REGISTERS - 1));
}

static void check_recent(const struct client *client, const struct call *call, const struct reply *reply)
{
    CHECK(client->world, reply->header.zxid >= call->zxid_then, "linearizability",
          "client %zu asked %d after zxid 0x%" PRIx64 " was applied, and is answered at 0x%" PRIx64,
          client->end.id, call->xid, call->zxid_then, reply->header.zxid);
}

void workload_check_timely(const struct client *client, const struct call *call, const struct reply *reply)
{
    check_recent(client, call, reply);
    const struct world *world = client->world;
    const struct plan *plan = world->plan;
    uint64_t took_us = world->now_us - call->sent_us;
    CHECK(world,
          plan->write_us_max == 0 || client->end.socket->server == plan->victim ||
              took_us <= plan->write_us_max,
          "a short pause", "a write of client %zu took %" PRIu64 " ms, and the limit is %" PRIu64,
          client->end.id, took_us / MS, plan->write_us_max / MS);
}

bool workload_is_refused_as_read_only(const struct client *client, const struct reply *reply)
{
    CHECK(client->world, !client->read_only || reply->header.error == WIRE_NOT_READ_ONLY, "read-only mode",
          "client %zu may write", client->end.id);
    return client->read_only;
}

static void write_answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    int64_t applied_at = witness_write(world, call->write)->zxid;
    const struct change *change = timeline_at(call->node, reply->header.zxid);
    bool done = reply->header.error == WIRE_OK;
    bool right;
    if (workload_is_refused_as_read_only(client, reply)) {
        return;
    }
    if (!access_check(client, call, reply, reply->header.zxid - done, WIRE_PERM_WRITE)) {
        right = applied_at == 0;
    } else if (done) {
        struct wire_stat stat = wire_read_stat(&reply->body);
        right = applied_at == reply->header.zxid && applied_at > client->last_zxid &&
                stat.mzxid == applied_at && stat.version == change->version &&
                (call->version == WIRE_ANY_VERSION || stat.version == call->version + 1);
        world->counters[COUNT_WRITES]++;
        client->progress.writes++;
    } else {
        right = reply->header.error == WIRE_BAD_VERSION && applied_at == 0 &&
                call->version != WIRE_ANY_VERSION && change->version != call->version;
    }
    CHECK(world, right, "linearizability",
          "client %zu is told %s at zxid 0x%" PRIx64 " of write %" PRIu64 ", applied at 0x%" PRIx64,
          client->end.id, wire_error_name(reply->header.error), reply->header.zxid, call->write, applied_at);
    workload_check_timely(client, call, reply);
}

uint64_t workload_new_write(struct world *world, struct write write, struct buf *data)
{
    uint64_t id = witness_new_write(world, write);
    buf_put_u64(data, id);
    return id;
}

static void write_register(struct client *client, const struct timeline *node, bool conditional)
{
    static uint8_t padding[DATA_BYTES_MAX];
    struct call call = {.answered = write_answered, .node = node, .version = WIRE_ANY_VERSION};
    const struct change *seen = timeline_at(node, client->last_zxid);
    struct buf data = {0};
    call.write = workload_new_write(
        client->world, (struct write){client->last_sure_write, .session_id = client->session_id}, &data);
    buf_put(&data, padding, world_between(client->world, 0, client->world->plan->data_bytes));
    if (conditional && seen) {
        call.version = seen->version;
    } else if (node != workload_register(client, GUARDED_REGISTER)) {
        client->last_sure_write = call.write;
    }
    client_ask(
        client,
        &(struct wire_request){WIRE_SET_DATA, timeline_path(node), buf_slice(&data), .version = call.version},
        call);
    buf_free(&data);
}

static void read_answered(struct client *client, const struct call *call, struct reply *reply)
{
    const struct change *change = timeline_node_at(call->node, reply->header.zxid);
    if (change && !access_check(client, call, reply, reply->header.zxid, WIRE_PERM_READ)) {
        return;
    }
    bool right = reply->header.error == WIRE_NO_NODE && change == NULL;
    if (reply->header.error == WIRE_OK) {
        struct reader data = reader_of(reader_sized(&reply->body));
        struct wire_stat stat = wire_read_stat(&reply->body);
        right = change && change->write == reader_u64(&data) && change->version == stat.version;
    }
    CHECK(client->world, right, "linearizability",
          "client %zu reads in %.*s what was not there at zxid 0x%" PRIx64, client->end.id,
          SLICE_ARGS(timeline_path(call->node)), reply->header.zxid);
    if (call->watch && reply->header.error == WIRE_OK) {
        watching_add(client, call->node, ON_DATA, reply->header.zxid);
    }
    client->world->counters[COUNT_READS]++;
}

static void read_register(struct client *client, bool watch)
{
    struct call call = {.answered = read_answered, .node = some_register(client)};
    call.watch = watch && !client->read_only && call.node != workload_register(client, GUARDED_REGISTER);
    client_ask(client, &(struct wire_request){WIRE_GET_DATA, timeline_path(call.node), .watch = call.watch},
               call);
}

static void list_answered(struct client *client, const struct call *call, struct reply *reply)
{
    const struct timeline *child = witness_timeline(client->world, SLICE_LITERAL(TOGGLE_PATH), OF_DATA);
    bool listed = reply->header.error == WIRE_OK;
    CHECK(client->world,
          (listed ? reader_i32(&reply->body) : 0) == (timeline_node_at(child, reply->header.zxid) != NULL),
          "linearizability", "client %zu lists what was not there at zxid 0x%" PRIx64, client->end.id,
          reply->header.zxid);
    if (call->watch && listed) {
        watching_add(client, call->node, ON_CHILDREN, reply->header.zxid);
    }
}

static void list_children(struct client *client)
{
    struct call call = {.answered = list_answered, .watch = !client->read_only};
    call.node = witness_timeline(client->world, SLICE_LITERAL(PARENT_PATH), OF_CHILDREN);
    client_ask(client,
               &(struct wire_request){WIRE_GET_CHILDREN, timeline_path(call.node), .watch = call.watch},
               call);
}

static void sync_answered(struct client *client, const struct call *call, struct reply *reply)
{
    CHECK(client->world, reply->header.error == (client->read_only ? WIRE_NOT_READ_ONLY : WIRE_OK),
          "the protocol", "client %zu's sync gives %s", client->end.id, wire_error_name(reply->header.error));
    if (!client->read_only) {
        check_recent(client, call, reply);
        client->world->counters[COUNT_SYNCS]++;
        client->progress.syncs++;
    }
}

static void create(struct client *client, int32_t opcode, const char *path, enum wire_create_mode mode,
                   struct call call)
{
    client_ask(client,
               &(struct wire_request){opcode, slice_of_text(path), SLICE_LITERAL(""), STATE_OPEN_ACL,
                                      .flags = (int32_t)mode, .ttl_ms = 500},
               call);
}

/* Nodes that the leader reaps, by its own wall clock. Only the digests check them. */
static void litter(struct client *client)
{
    if (world_one_in(client->world, 2)) {
        create(client, WIRE_CREATE_TTL, "/brief-", WIRE_TTL_SEQUENTIAL, (struct call){0});
    } else {
        create(client, WIRE_CREATE_CONTAINER, "/box", WIRE_CONTAINER, (struct call){0});
        create(client, WIRE_CREATE, "/box/item", WIRE_EPHEMERAL, (struct call){0});
    }
}

static void ask_something(struct client *client)
{
    uint64_t choice = client->only_reads && plan_is_rough(client->world)
                          ? world_between(client->world, 10, 14)
                          : world_between(client->world, 0, 22);
    if (choice < 7) {
        write_register(client, some_register(client), choice < 2);
    } else if (choice < 13) {
        read_register(client, choice < 11);
    } else if (choice < 15) {
        client_ask(client, &(struct wire_request){WIRE_SYNC, .path = SLICE_LITERAL("/")},
                   (struct call){.answered = sync_answered});
        read_register(client, false);
    } else if (choice < 17) {
        multi_ask(client);
    } else if (choice < 19) {
        access_ask_something(client);
    } else if (choice < 20) {
        list_children(client);
    } else if (choice < 22) {
        subtree_ask_something(client);
    } else if (world_one_in(client->world, 3)) {
        counter_ask(client);
    } else {
        litter(client);
    }
}

void workload_burst(struct client *client)
{
    if (client->read_only && client->world->plan->stage != STAGE_FAULTS) {
        client->end.lose_connection(&client->end, "it looks for a server that takes writes");
    } else if (client_can_ask(client) || (client->read_only && client->pending_count == 0)) {
        for (uint64_t count = world_spread(client->world, 1, 8); count > 0; count--) {
            ask_something(client);
            if (world_one_in(client->world, 3)) {
                client_flush(client);
            }
        }
        if (world_one_in(client->world, 50)) {
            backups_begin(client);
        }
        client_flush(client);
    }
}

void workload_write(struct client *client)
{
    if (client_can_ask(client)) {
        write_register(
            client, workload_register(client, world_between(client->world, 0, GUARDED_REGISTER - 1)), false);
        client_flush(client);
    }
}

static void think(struct world *world, const struct event *event)
{
    if (world->plan->stage != STAGE_QUIET) {
        workload_burst(event->subject);
        world_after(world, plan_think_us(world), *event);
    }
}

void workload_begin(struct client *client)
{
    client->watches_parent = world_one_in(client->world, 2);
    client->watches_subtree = world_one_in(client->world, 3);
    client->only_reads = client->end.id > 0 && world_one_in(client->world, 3);
    world_after(client->world, 0, (struct event){think, .subject = client});
}

static void prepared(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    (void)reply;
    client->prepared = true;
}

static void visited(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    (void)reply;
    client->world->plan->late_seed.awaits_visit = false;
    client->end.lose_connection(&client->end, "its visit is over");
}

/* It leaves no node, and yet the tree has been used. */
static void visit(struct client *client)
{
    create(client, WIRE_CREATE, "/visit", WIRE_EPHEMERAL, (struct call){0});
    client_ask(client,
               &(struct wire_request){WIRE_DELETE, SLICE_LITERAL("/visit"), .version = WIRE_ANY_VERSION},
               (struct call){.answered = visited});
}

void workload_connected(struct client *client)
{
    client->last_sure_write = 0;
    if (client->read_only) {
        return;
    }
    client->visits = late_seed_awaits_visit(client->world);
    if (client->visits) {
        visit(client);
        return;
    }
    watching_restore(client);
    if (!client->prepared) {
        create(client, WIRE_CREATE, SUBTREE_PATH, WIRE_PERSISTENT, (struct call){0});
        for (size_t i = 0; i < REGISTERS; i++) {
            create(client, WIRE_CREATE, registers[i], WIRE_PERSISTENT,
                   (struct call){.answered = i == REGISTERS - 1 ? prepared : NULL});
        }
    }
}

static void reconfig_answered(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    struct world *world = client->world;
    struct members members;
    operator_members(world, &members);
    struct configuration configuration = configuration_of_members(&members);
    bool done = reply->header.error == WIRE_OK;
    bool right = done
                     ? configuration_hash(&configuration) == configuration_hash(&world->plan->reconfig_target)
                     : reply->header.error == WIRE_NEW_CONFIG_NO_QUORUM;
    CHECK(world, right || world->plan->reconfig_session != client->session_id, "reconfig",
          "it gives %s, and the members are %s", wire_error_name(reply->header.error),
          configuration_describe(&configuration).text);
    world->counters[done ? COUNT_RECONFIGS : COUNT_RECONFIGS_REFUSED]++;
    operator_note_session(world, client->session_id);
}

void workload_reconfigure(struct client *client, const struct members *target)
{
    struct buf body = {0};
    buf_put_sized(&body, SLICE_NULL);
    buf_put_sized(&body, SLICE_NULL);
    size_t start = buf_begin_sized(&body);
    members_format(target, &body);
    buf_end_sized(&body, start);
    buf_put_i64(&body, WIRE_ANY_VERSION);
    access_authenticate(client, USER_SUPER);
    client_ask(client, &(struct wire_request){WIRE_RECONFIG, .tail = buf_slice(&body)},
               (struct call){.answered = reconfig_answered});
    client_flush(client);
    buf_free(&body);
}

bool workload_is_settled(const struct client *client)
{
    return client->pending_count == 0 && client->download == NULL &&
           watching_overdue(client, INT64_MAX) == NULL;
}
