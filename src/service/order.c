/* The order of one connection's requests.
 *
 * A write goes to the log at once. A read waits only for its own connection's earlier writes, and is answered
 * before the next of them is applied, so it sees exactly those. Applying never waits for a client, so a write
 * is let past waiting reads only while their replies look as if they will fit the connection's output. */
#include "service/internal.h"

#define WAITING_BYTES_MAX MIB

enum waiting_kind { WAITING_LOCAL, WAITING_SYNC, WAITING_WRITE };

/* In a connection's queue, followed by its body. */
struct waiting_request {
    enum waiting_kind kind;
    int32_t xid, opcode;
    uint32_t body_bytes;
    uint64_t received_us;
    union {
        size_t foreseen_bytes;
        uint64_t barrier;
    };
};

static void count_latency(struct traffic *traffic, uint64_t latency_us, uint64_t count)
{
    traffic->latency_us_min = traffic->answered ? MIN(traffic->latency_us_min, latency_us) : latency_us;
    traffic->latency_us_max = MAX(traffic->latency_us_max, latency_us);
    traffic->latency_us_sum += latency_us * count;
    traffic->answered += count;
}

void order_count_latency(struct connection *connection, struct histogram *histogram, uint64_t since_us,
                         uint64_t count)
{
    struct service *service = connection->service;
    connection->last_latency_us = service->now_us - since_us;
    connection->last_response_ms = service->now_ms;
    count_latency(&connection->traffic, connection->last_latency_us, count);
    count_latency(&service->metrics.traffic, connection->last_latency_us, count);
    histogram_add(histogram, connection->last_latency_us, count);
}

static void enqueue(struct connection *connection, struct waiting_request waiting,
                    const struct request *request)
{
    waiting.xid = request->xid;
    waiting.opcode = request->opcode;
    waiting.received_us = connection->received_us;
    waiting.body_bytes = waiting.kind == WAITING_WRITE ? 0 : (uint32_t)request->body.len;
    buf_put(&connection->waiting.buf, &waiting, sizeof waiting);
    buf_put(&connection->waiting.buf, request->body.data, waiting.body_bytes);
    connection->waiting_count++;
    connection->service->metrics.outstanding_requests++;
}

static struct waiting_request peek(const struct connection *connection, struct request *request)
{
    struct reader in = reader_of(queue_peek(&connection->waiting));
    struct waiting_request waiting;
    reader_copy(&in, &waiting, sizeof waiting);
    *request = (struct request){waiting.xid, waiting.opcode, reader_take(&in, waiting.body_bytes)};
    ASSERT(!in.failed);
    return waiting;
}

static void dequeue(struct connection *connection, const struct waiting_request *waiting)
{
    struct service_metrics *metrics = &connection->service->metrics;
    queue_drop(&connection->waiting, sizeof *waiting + waiting->body_bytes);
    connection->waiting_count--;
    metrics->outstanding_requests--;
    order_count_latency(
        connection, waiting->kind == WAITING_WRITE ? &metrics->write_latency_us : &metrics->read_latency_us,
        waiting->received_us, 1);
    /* While its input was held up, a client could not be heard, however lively it was. */
    if (connection->blocked) {
        proof_note_activity(connection);
    }
    connection_mark(connection);
}

static void propose_reconfig(struct connection *connection, struct client_command command)
{
    const struct cluster_options *options = cluster_options(connection->service->cluster);
    struct buf members = {0};
    if (!options->standalone) {
        members_format(&options->members, &members);
    }
    command.kind = COMMAND_RECONFIG;
    command.configured_members = buf_slice(&members);
    command.voters_min = connection->service->options.reconfig_voters_min;
    connection_propose(connection, &command);
    buf_free(&members);
}

static bool take_write(struct connection *connection, const struct request *request)
{
    /* The reads behind a sync would otherwise see this write. */
    if (connection->waiting_syncs > 0) {
        return false;
    }
    if (cluster_congested(connection->service->cluster)) {
        connection_wait_in(connection, &connection->service->congested);
        return false;
    }
    struct client_command command = {COMMAND_WRITE, connection->caller, request->opcode,
                                     .body = request->body};
    if (request->opcode == WIRE_RECONFIG) {
        propose_reconfig(connection, command);
    } else {
        connection_propose(connection, &command);
    }
    connection->exclusive = request->opcode == WIRE_RECONFIG || request->opcode == WIRE_CLOSE_SESSION;
    connection->largest_write_bytes = MAX(connection->largest_write_bytes, request->body.len);
    enqueue(connection, (struct waiting_request){.kind = WAITING_WRITE}, request);
    return true;
}

static void take_sync(struct connection *connection, const struct request *request)
{
    struct waiting_request waiting = {WAITING_SYNC, .barrier = proof_request_barrier(connection->service)};
    enqueue(connection, waiting, request);
    connection->waiting_syncs++;
    connection_wait_in(connection, &connection->service->syncing);
}

static void take_local(struct connection *connection, const struct request *request)
{
    /* A write in flight may be about to fill the very node that this reads. */
    size_t bytes = MAX(answer_size(connection, request), connection->largest_write_bytes);
    enqueue(connection, (struct waiting_request){WAITING_LOCAL, .foreseen_bytes = bytes}, request);
    connection->foreseen_bytes += bytes;
}

/* One turn's replies could otherwise be any size. Once it waits, a connection stays behind until it is
 * resumed, so that no write passes a read that is held here. */
static bool waits_for_room(struct connection *connection)
{
    struct service *service = connection->service;
    if (service->buffer_bytes > BUFFER_BYTES_MAX) {
        connection_wait_in(connection, &service->crowded);
    }
    return connection->waits_in == &service->crowded;
}

bool order_take(struct connection *connection, struct slice payload)
{
    struct reader in = reader_of(payload);
    struct request request;
    request.xid = reader_i32(&in);
    request.opcode = reader_i32(&in);
    request.body = reader_rest(&in);
    if (in.failed) {
        connection_drop(connection, "it sent a request of %zu bytes, too short for a header", payload.len);
        return true;
    }
    if (connection->exclusive ||
        unsent_bytes(connection) + connection->foreseen_bytes >= OUTPUT_PAUSE_BYTES ||
        queue_length(&connection->waiting) >= WAITING_BYTES_MAX || waits_for_room(connection)) {
        return false;
    }
    if (request.opcode == WIRE_EXISTS && whereabouts_are_awaited(connection, &request)) {
        return false;
    }
    const struct wire_operation *operation = wire_operation(request.opcode);
    bool may_use_log = operation && !connection->read_only && auth_suffices(connection);
    if (may_use_log && operation->route == WIRE_ROUTE_WRITE) {
        return take_write(connection, &request);
    }
    if (may_use_log && request.opcode == WIRE_SYNC) {
        take_sync(connection, &request);
    } else if (connection->waiting_count == 0) {
        answer_locally(connection, &request);
        connection->answered_at_once++;
        proof_note_activity(connection);
    } else if (operation == NULL || operation->route == WIRE_ROUTE_MULTI_ONLY ||
               request.opcode == WIRE_AUTH || request.opcode == WIRE_SASL) {
        return false; /* It changes how later requests are taken, or ends the connection. */
    } else {
        take_local(connection, &request);
    }
    return true;
}

/* Returns whether the request at the front may be answered now. */
static bool may_answer(struct connection *connection, const struct waiting_request *waiting)
{
    struct service *service = connection->service;
    if (waiting->kind == WAITING_SYNC && service->proof.passed < waiting->barrier) {
        connection_wait_in(connection, &service->syncing);
        return false;
    }
    if (waiting->kind == WAITING_WRITE) {
        return false;
    }
    if (connection->commands_in_flight == 0) {
        return unsent_bytes(connection) < OUTPUT_PAUSE_BYTES && !waits_for_room(connection);
    }
    if (unsent_bytes(connection) >= OUTPUT_BYTES_MAX) {
        connection_drop(connection, "the replies to its pipelined reads outgrew %zu bytes", OUTPUT_BYTES_MAX);
    }
    return connection->state == CONNECTION_OPEN;
}

void order_drain(struct connection *connection)
{
    while (connection->state == CONNECTION_OPEN && connection->waiting_count > 0) {
        struct request request;
        struct waiting_request waiting = peek(connection, &request);
        if (!may_answer(connection, &waiting)) {
            return;
        }
        if (waiting.kind == WAITING_SYNC) {
            connection->waiting_syncs--;
        } else {
            connection->foreseen_bytes -= waiting.foreseen_bytes;
        }
        answer_locally(connection, &request);
        dequeue(connection, &waiting);
    }
}

static void answer_write(struct connection *connection, enum wire_error error, struct slice body)
{
    struct request request;
    struct waiting_request waiting = peek(connection, &request);
    ASSERT(waiting.kind == WAITING_WRITE);
    answer_with(connection, &request, error, body);
    dequeue(connection, &waiting);
    if (request.opcode == WIRE_CLOSE_SESSION) {
        session_detach(connection);
        connection_finish(connection);
        return;
    }
    if (connection->commands_in_flight == 0) {
        connection->largest_write_bytes = 0;
        connection->exclusive = false;
    }
    if (connection->blocked) {
        connection_wait_in(connection, &connection->service->ready);
    }
}

bool order_write_applied(struct connection *connection, const struct outcome *outcome)
{
    if (outcome->error == WIRE_SESSION_MOVED || outcome->error == WIRE_SESSION_EXPIRED) {
        connection_close(connection); /* The client finds out which at its next handshake. */
    } else {
        answer_write(connection, outcome->error, outcome->reply);
    }
    struct request next;
    return connection->waiting_count > 0 && peek(connection, &next).kind != WAITING_WRITE;
}

void order_reconfig_ended(struct connection *connection, enum wire_error error)
{
    struct wire_request read = {.opcode = WIRE_GET_DATA, .path = SLICE_LITERAL("/zookeeper/config")};
    struct buf config = {0};
    (void)state_read(service_state(connection->service), STATE_SKIP_ACL, &connection->caller, &read, &config);
    answer_write(connection, error, buf_slice(&config));
    buf_free(&config);
}
