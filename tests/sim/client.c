#include "client.h"

#include "plan.h"
#include "witness.h"

#include <stdlib.h>

static uint64_t patience_us(const struct client *client)
{
    uint64_t timeout_us = (uint64_t)client->timeout_ms * MS;
    return client->state == CLIENT_CONNECTED ? timeout_us * 2 / 3 : timeout_us / 3;
}

bool client_trusts_session(const struct client *client)
{
    return client->state == CLIENT_CONNECTED && !client->read_only && !client->closing &&
           client->world->now_us < client->heard_us + patience_us(client);
}

bool client_can_ask(const struct client *client)
{
    return client_trusts_session(client) && client->pending_count < PENDING_MAX / 2 && !client->visits;
}

void client_ask(struct client *client, const struct wire_request *request, struct call call)
{
    ASSERT(client->state == CLIENT_CONNECTED && client->pending_count < PENDING_MAX);
    call.xid = call.xid ? call.xid : ++client->last_xid;
    call.users = client->users;
    call.sent_us = client->world->now_us;
    call.zxid_then = state_zxid(witness_state(client->world));
    client->pending[(client->pending_start + client->pending_count++) % PENDING_MAX] = call;
    TRACE(client->world, "client %zu asks %d: %s %.*s%s", client->end.id, call.xid,
          wire_operation(request->opcode)->name, SLICE_ARGS(request->path),
          request->watch ? " and watches" : "");
    size_t start = wire_begin_request(&client->output, call.xid, request->opcode);
    wire_put_request(&client->output, request);
    buf_end_sized(&client->output, start);
}

void client_flush(struct client *client)
{
    if (client->output.len > 0) {
        socket_send(client->end.socket, buf_slice(&client->output));
        client->output.len = 0;
        client->spoke_us = client->world->now_us;
    }
}

static void ring(struct world *world, const struct event *event);
static void lose_connection(struct endpoint *end, const char *why);

static void set_alarm(struct client *client, uint64_t at_us)
{
    client->alarm_us = at_us;
    world_at(client->world, at_us, (struct event){ring, client, .number = at_us});
}

static void connect_to_next(struct client *client)
{
    struct world *world = client->world;
    struct server *server;
    do {
        server = world->servers[client->next_server++ % SERVERS_MAX];
    } while (!server->in_use || server->is_stranger);
    TRACE(world, "client %zu dials server %" PRIu64, client->end.id, server->id);
    client->state = CLIENT_CONNECTING;
    client->end.socket = socket_dial(&client->end, server);
    client->heard_us = world->now_us;
    client->users = 1U << USER_ANYONE;
    client->zxid_at_dial = state_zxid(witness_state(world));
    struct wire_handshake hello = {client->last_zxid,
                                   client->timeout_ms,
                                   client->session_id,
                                   slice_of(client->password, sizeof client->password),
                                   true,
                                   .read_only =
                                       client->accepts_read_only && world->plan->stage == STAGE_FAULTS};
    wire_put_connect_request(&client->output, &hello);
    client_flush(client);
}

static void ring(struct world *world, const struct event *event)
{
    struct client *client = event->subject;
    if (event->number != client->alarm_us) {
        return;
    }
    if (client->state == CLIENT_IDLE) {
        connect_to_next(client);
    } else if (world->now_us >= client->heard_us + patience_us(client)) {
        lose_connection(&client->end, "the server is silent");
        return;
    }
    uint64_t ping_interval_us = (uint64_t)client->timeout_ms * MS / 3;
    if (client->state == CLIENT_CONNECTED && world->now_us >= client->spoke_us + ping_interval_us) {
        client_ask(client, &(struct wire_request){.opcode = WIRE_PING}, (struct call){.xid = WIRE_XID_PING});
        client_flush(client);
    }
    uint64_t ping_us = client->state == CLIENT_CONNECTED ? client->spoke_us + ping_interval_us : NEVER;
    set_alarm(client, MIN(client->heard_us + patience_us(client), ping_us));
}

static void forget_session(struct client *client)
{
    client->session_id = 0;
    client->watch_count = 0;
    client->read_only = client->closing = false;
}

static void disconnect(struct client *client)
{
    struct world *world = client->world;
    for (size_t i = 0; i < client->pending_count; i++) {
        world->counters[COUNT_WRITES_UNANSWERED] +=
            client->pending[(client->pending_start + i) % PENDING_MAX].write != 0;
    }
    if (client->end.socket) {
        socket_close(client->end.socket);
    }
    if (client->read_only || client->closing) {
        forget_session(client);
    }
    client->end.socket = NULL;
    client->state = CLIENT_IDLE;
    client->pending_count = 0;
    backups_abandon(client);
    client->output.len = 0;
    queue_drop(&client->input, queue_length(&client->input));
    set_alarm(client, world->now_us + world_spread(world, MS, SECOND));
}

void client_redial(struct client *client)
{
    TRACE(client->world, "client %zu hangs up", client->end.id);
    disconnect(client);
    connect_to_next(client);
}

static void lose_connection(struct endpoint *end, const char *why)
{
    struct client *client = CONTAINER_OF(end, struct client, end);
    const struct plan *plan = client->world->plan;
    const struct server *server = client->end.socket->server;
    TRACE(client->world, "client %zu loses server %" PRIu64 ": %s", client->end.id, server->id, why);
    CHECK(client->world,
          plan->write_us_max == 0 || server == plan->victim || client->state != CLIENT_CONNECTED,
          "connections outlive a leader", "client %zu lost server %" PRIu64 ": %s", client->end.id,
          server->id, why);
    /* A read-only session is for a client that has no other. */
    if (client->accepts_read_only && plan->service_options.read_only_mode && plan_is_rough(client->world) &&
        world_one_in(client->world, 3)) {
        forget_session(client);
    }
    disconnect(client);
}

static void restart(struct endpoint *end, bool closes_first)
{
    struct client *client = CONTAINER_OF(end, struct client, end);
    if (closes_first && client_can_ask(client)) {
        client_ask(client, &(struct wire_request){.opcode = WIRE_CLOSE_SESSION}, (struct call){0});
        client_flush(client);
        client->closing = true;
        return;
    }
    TRACE(client->world, "client %zu is restarted", end->id);
    disconnect(client);
    forget_session(client);
    client->last_zxid = 0;
    client->prepared = false;
}

void client_note_expiry(struct world *world, size_t id)
{
    TRACE(world, "client %zu's session expires", id);
    CHECK(world, !world->plan->is_drill, "no session expires in a drill", "that of client %zu did", id);
    world->counters[COUNT_EXPIRIES]++;
}

void client_note_session_end(struct client *client, int64_t session_id)
{
    struct world *world = client->world;
    if (session_id != client->session_id || client->closing) {
        return;
    }
    CHECK(world, !client_trusts_session(client), "no session expires early",
          "client %zu last heard from its server %" PRIu64 " ms before, with a timeout of %d ms",
          client->end.id, (world->now_us - client->heard_us) / MS, client->timeout_ms);
    client_note_expiry(world, client->end.id);
}

static void take_handshake(struct client *client, struct reader in)
{
    struct world *world = client->world;
    struct wire_handshake answer = wire_read_connect_reply(&in);
    bool resumed = client->session_id != 0;
    CHECK(world,
          reader_done(&in) && (!resumed || answer.timeout_ms <= 0 || answer.session_id == client->session_id),
          "the protocol", "client %zu got a wrong answer to its handshake", client->end.id);
    if (answer.timeout_ms <= 0) {
        TRACE(world, "client %zu hears that its session has expired", client->end.id);
        CHECK(world, state_find_session(witness_state(world), client->session_id) == NULL,
              "no session expires early", "client %zu is told so of a live session", client->end.id);
        forget_session(client);
        disconnect(client);
        return;
    }
    TRACE(world, "client %zu has %ssession 0x%" PRIx64, client->end.id, answer.read_only ? "read-only " : "",
          answer.session_id);
    world->counters[COUNT_RESUMES] += resumed;
    world->counters[COUNT_READ_ONLY_SESSIONS] += answer.read_only;
    client->state = CLIENT_CONNECTED;
    client->session_id = answer.session_id;
    client->read_only = answer.read_only;
    memcpy(client->password, answer.password.data, sizeof client->password);
    workload_connected(client);
}

static void take_reply(struct client *client, struct reply *reply)
{
    struct world *world = client->world;
    const struct wire_reply_header *header = &reply->header;
    struct call call = client->pending[client->pending_start];
    TRACE(world, "client %zu gets %d: %s at zxid 0x%" PRIx64, client->end.id, header->xid,
          wire_error_name(header->error), header->zxid);
    CHECK(world, client->pending_count > 0 && header->xid == call.xid, "a session's order",
          "client %zu got the reply to %d in place of %d", client->end.id, header->xid, call.xid);
    if (header->xid == WIRE_XID_AUTH) { /* Its reply names no zxid. */
        reply->header.zxid = client->last_zxid;
    }
    CHECK(world, header->zxid >= client->last_zxid, "never reading backwards",
          "client %zu had seen zxid 0x%" PRIx64 ", and is answered at 0x%" PRIx64, client->end.id,
          client->last_zxid, header->zxid);
    const struct client_watch *missed = watching_overdue(client, header->zxid);
    CHECK(world, missed == NULL, "no missed event",
          "client %zu is answered at zxid 0x%" PRIx64 " and was not told of a change to %.*s", client->end.id,
          header->zxid, SLICE_ARGS(timeline_path(missed->timeline)));
    client->pending_start = (client->pending_start + 1) % PENDING_MAX;
    client->pending_count--;
    if (call.answered) {
        call.answered(client, &call, reply);
        CHECK(world, !reply->body.failed, "the protocol", "client %zu got a reply that is cut short",
              client->end.id);
    }
    client->last_zxid = header->zxid;
}

static void take_frame(struct client *client, struct slice payload)
{
    struct reply reply = {.body = reader_of(payload)};
    if (client->state == CLIENT_CONNECTING) {
        take_handshake(client, reply.body);
        return;
    }
    reply.header = wire_read_reply_header(&reply.body);
    (reply.header.xid == WIRE_XID_EVENT ? watching_hear_event : take_reply)(client, &reply);
}

static void receive(struct endpoint *end, struct slice bytes)
{
    struct client *client = CONTAINER_OF(end, struct client, end);
    client->heard_us = client->world->now_us;
    buf_put_slice(&client->input.buf, bytes);
    struct slice rest = queue_peek(&client->input);
    for (struct slice payload;
         client->end.socket && wire_take_frame(&rest, 2 * DATA_BYTES_MAX, &payload) == WIRE_FRAME_WHOLE;) {
        take_frame(client, payload);
    }
    if (client->end.socket) {
        queue_drop(&client->input, queue_length(&client->input) - rest.len);
        CHECK(client->world,
              !client_trusts_session(client) || !witness_lacks_session(client->world, client->session_id),
              "no session expires early", "a server still talks to client %zu, whose session is gone",
              client->end.id);
        client_flush(client);
    }
}

struct client *client_begin(struct world *world, size_t id)
{
    struct client *client = must_zalloc(sizeof *client);
    client->world = world;
    client->end = (struct endpoint){id, receive, lose_connection, .restart = restart};
    client->timeout_ms = plan_session_timeout_ms(world);
    client->accepts_read_only = world_one_in(world, 2);
    client->next_server = world_between(world, 0, SERVERS_MAX - 1);
    disconnect(client);
    workload_begin(client);
    return client;
}

void client_end(struct client *client)
{
    backups_abandon(client);
    queue_free(&client->input);
    buf_free(&client->output);
    free(client);
}
