/* A connection joins its parts, and cuts its input into requests for them: the first is the handshake's, and
 * the rest are the order's.
 *
 * Input is parsed where the host read it. Only a request that is incomplete or must wait is copied, so memory
 * follows what has arrived, never what was announced, and a write's first copy is the one into its batch. */
#include "service/connection.h"

#include "base/queue.h"
#include "service/handshake.h"
#include "service/order.h"

#define HANDSHAKE_BYTES_MAX KIB

enum { WORD_BYTES = 4 };

struct connection {
    struct endpoint *endpoint;
    struct auth *auth;
    /* These are freed when it closes. The two above stay for the transport, and for commands in flight. */
    struct tracked *tracked;
    struct watcher *watcher;
    struct handshake handshake;
    struct responder *responder;
    struct order *order;
    struct word_sequel sequel; /* zeroed unless a word's reply goes on */
    struct queue input;        /* what could not be taken when it came */
};

struct connection *connection_new(struct endpoint *endpoint, struct tracker *tracker, struct watches *watches,
                                  struct inquiries *inquiries, struct turns *turns)
{
    struct connection *connection = MUST_NEW(struct connection, endpoint, .auth = auth_new(endpoint));
    connection->tracked = tracked_new(tracker, endpoint);
    connection->watcher = watcher_new(watches, endpoint);
    connection->handshake = (struct handshake){endpoint, tracker, .tracked = connection->tracked};
    connection->responder = responder_new(endpoint, connection->auth, connection->watcher, inquiries, turns);
    connection->order = order_new(endpoint, connection->auth, connection->responder,
                                  watcher_inbox(connection->watcher), tracker, connection->tracked, turns);
    endpoint->connection = connection;
    return connection;
}

void connection_set_secure(struct connection *connection)
{
    connection->endpoint->view.secure = true;
}

void connection_set_monitoring(struct connection *connection)
{
    connection->endpoint->manages = connection->endpoint->sees_clients = true;
}

bool connection_add_identity(struct connection *connection, enum auth_scheme scheme, struct slice id)
{
    return auth_add_identity(connection->auth, scheme, id);
}

void connection_share_sasl_id(struct connection *connection, struct slice id)
{
    auth_share_sasl_id(connection->auth, id);
}

static bool is_word(struct slice input)
{
    for (size_t i = 0; i < WORD_BYTES; i++) {
        if (i >= input.len || input.data[i] < 'a' || input.data[i] > 'z') {
            return false;
        }
    }
    return true;
}

static void count_received(struct endpoint *endpoint)
{
    endpoint->usage.requests++;
    endpoint->view.traffic.packets_received++;
    endpoint->context->metrics.traffic.packets_received++;
}

static void take_word(struct connection *connection, struct slice input)
{
    struct endpoint *endpoint = connection->endpoint;
    const struct service_host *host = &endpoint->context->service_host;
    if (endpoint->view.traffic.packets_received == 0) {
        count_received(endpoint);
    }
    if (host->answer_word == NULL || input.len > HANDSHAKE_BYTES_MAX ||
        host->answer_word(host->arg, input, &endpoint->output, &connection->sequel)) {
        endpoint_finish(endpoint);
    }
}

static void end_word(struct connection *connection)
{
    if (connection->sequel.end) {
        connection->sequel.end(connection->sequel.arg);
    }
    connection->sequel = (struct word_sequel){0};
}

/* One part is as much work as a turn may do. */
static void continue_word(struct connection *connection)
{
    struct endpoint *endpoint = connection->endpoint;
    if (unsent_bytes(endpoint) == 0 && !context_is_spent(endpoint->context)) {
        endpoint_charge(endpoint, endpoint->context->options.turn_work);
        endpoint_extend(endpoint);
        if (!connection->sequel.next(connection->sequel.arg, &endpoint->output)) {
            end_word(connection);
        }
    }
}

/* Takes the frame at the front. False if there is none, or it must wait. */
static bool take_frame(struct connection *connection, struct slice *input)
{
    struct endpoint *endpoint = connection->endpoint;
    bool is_new = endpoint->state == ENDPOINT_NEW;
    size_t limit = is_new ? HANDSHAKE_BYTES_MAX : endpoint->context->options.request_bytes_max;
    struct slice rest = *input, payload;
    enum wire_framing framing = wire_take_frame(&rest, limit, &payload);
    if (framing == WIRE_FRAME_TOO_LONG && is_new && is_word(*input)) {
        take_word(connection, *input);
    } else if (framing == WIRE_FRAME_TOO_LONG) {
        endpoint_drop(endpoint, "it announced a %s of %" PRId32 " bytes, and the limit%s is %zu",
                      is_new ? "handshake" : "request", (int32_t)payload.len,
                      is_new ? "" : " (jute.maxbuffer)", limit);
    }
    if (framing != WIRE_FRAME_WHOLE) {
        return false;
    }
    endpoint->blocked =
        !(is_new ? handshake_take(&connection->handshake, payload) : order_take(connection->order, payload));
    if (!endpoint->blocked) {
        count_received(endpoint);
        *input = rest;
    }
    return !endpoint->blocked;
}

static bool takes_input(const struct endpoint *endpoint)
{
    return endpoint->state == ENDPOINT_NEW || endpoint->state == ENDPOINT_OPEN;
}

/* Returns how many bytes it took. */
static size_t take_input(struct connection *connection, struct slice input)
{
    struct slice rest = input;
    connection->endpoint->blocked = false;
    while (takes_input(connection->endpoint) && take_frame(connection, &rest)) {
    }
    connection->endpoint->blocked |= !takes_input(connection->endpoint);
    return input.len - rest.len;
}

static void take_held_input(struct connection *connection)
{
    queue_drop(&connection->input, take_input(connection, queue_peek(&connection->input)));
    connection->endpoint->input_bytes = queue_length(&connection->input);
}

void connection_resume(struct connection *connection)
{
    if (connection->endpoint->state < ENDPOINT_FINISHING) {
        order_drain(connection->order);
        take_held_input(connection);
    } else if (connection->endpoint->state == ENDPOINT_FINISHING && connection->sequel.next) {
        continue_word(connection);
    }
    endpoint_mark(connection->endpoint);
}

void connection_receive(struct connection *connection, struct slice bytes)
{
    struct endpoint *endpoint = connection->endpoint;
    context_read_clock(endpoint->context);
    endpoint->context->metrics.bytes_received += bytes.len;
    endpoint->usage.bytes_in += bytes.len;
    if (endpoint->state >= ENDPOINT_FINISHING) {
        endpoint->blocked = true;
        endpoint_mark(endpoint);
        return;
    }
    tracked_touch(connection->tracked);
    /* Copy just enough to complete the frame that an earlier read began: its length first, a byte at a time.
     */
    while (endpoint->input_bytes > 0 && !endpoint->blocked && bytes.len > 0) {
        struct reader held = reader_of(queue_peek(&connection->input));
        size_t frame_bytes = reader_u32(&held),
               count = held.failed ? 1 : MIN(frame_bytes - held.left, bytes.len);
        buf_put(&connection->input.buf, bytes.data, count);
        bytes = slice_from(bytes, count);
        take_held_input(connection);
    }
    size_t taken = endpoint->input_bytes == 0 ? take_input(connection, bytes) : 0;
    buf_put_slice(&connection->input.buf, slice_from(bytes, taken));
    endpoint->input_bytes = queue_length(&connection->input);
    endpoint_mark(endpoint);
}

void connection_drained(struct connection *connection)
{
    connection->endpoint->backlog = 0;
    endpoint_mark(connection->endpoint);
    endpoint_wait(connection->endpoint, WAIT_TURN);
}

void connection_ended(struct connection *connection, bool half)
{
    bool has_more = unsent_bytes(connection->endpoint) > 0 || connection->sequel.next;
    (half && has_more ? endpoint_finish : endpoint_close)(connection->endpoint);
}

bool connection_command_applied(struct connection *connection, const struct outcome *outcome)
{
    struct endpoint *endpoint = connection->endpoint;
    endpoint_command_ended(endpoint);
    bool lost_session = outcome->error == WIRE_SESSION_MOVED || outcome->error == WIRE_SESSION_EXPIRED;
    if (endpoint->state == ENDPOINT_HANDSHAKING) {
        handshake_applied(&connection->handshake, outcome);
    } else if (endpoint->state == ENDPOINT_OPEN && lost_session) {
        endpoint_close(endpoint); /* The client finds out which at its next handshake. */
    } else if (endpoint->state == ENDPOINT_OPEN) {
        return order_write_applied(connection->order, outcome->error, outcome->reply);
    } else {
        endpoint->context->metrics.replies_stale++;
    }
    return false;
}

void connection_answer_reads(struct connection *connection)
{
    order_drain(connection->order);
}

static void free_parts(struct connection *connection)
{
    end_word(connection);
    order_free(connection->order);
    responder_free(connection->responder);
    watcher_free(connection->watcher);
    tracked_free(connection->tracked);
    queue_free(&connection->input);
    *connection = (struct connection){connection->endpoint, .auth = connection->auth};
}

void connection_flush(struct connection *connection)
{
    struct endpoint *endpoint = connection->endpoint;
    if (endpoint->state != ENDPOINT_CLOSED) {
        order_flush(connection->order);
        inbox_note_flush(watcher_inbox(connection->watcher));
    }
    if (connection->sequel.next && unsent_bytes(endpoint) == 0) {
        endpoint_wait(endpoint, WAIT_WORK);
    }
    bool finished = endpoint->state == ENDPOINT_FINISHING &&
                    endpoint->output.len + endpoint->held_bytes == 0 && connection->sequel.next == NULL;
    bool closes = endpoint->view.handle && (finished || endpoint->state == ENDPOINT_CLOSED);
    if (closes && connection->watcher && watcher_remove_some(connection->watcher)) {
        free_parts(connection);
    }
    if (closes && (connection->watcher || endpoint->context->now_ms < endpoint->silent_until_ms)) {
        endpoint_wait(endpoint, connection->watcher ? WAIT_WORK : WAIT_SWEEP);
    } else if (closes) {
        endpoint_close_transport(endpoint, finished);
    }
    trim_idle_buffer(&connection->input.buf);
    if (endpoint_settle(endpoint)) {
        auth_free(connection->auth);
        free(connection);
    }
}

struct connection_view connection_view(const struct connection *connection)
{
    const struct endpoint *endpoint = connection->endpoint;
    struct connection_view view = endpoint->view;
    view.writing = unsent_bytes(endpoint) > 0;
    view.session_id = endpoint->caller.session_id;
    view.established_wall_ms = cluster_wall_clock_ms(endpoint->context->cluster) -
                               (int64_t)(endpoint->context->now_ms - endpoint->opened_ms);
    return view;
}

void connection_each_watch(const struct connection *connection, watch_visitor visit, void *arg)
{
    watcher_each(connection->watcher, visit, arg);
}
