/* Endpoints, and the limits on their number and memory.
 *
 * Nothing is sent or freed in the middle of a turn. Whatever changes an endpoint marks it, and the flush at
 * the end of the turn sends each marked one's output in one write, or closes it. So any part may close any
 * connection at any time, even while it walks a list that the connection is in. */
#include "service/endpoint.h"

#include "base/list.h"
#include "base/queue.h"
#include "base/table.h"

#include <stdarg.h>
#include <stdio.h>

/* For all connections together. Past it requests wait, and if clients do not bring it back within
 * SENDING_WAIT_MS, the one that holds most is closed. */
#define BUFFER_BYTES_MAX (256 * MIB)
/* A blocked connection is read until it has this much waiting. */
#define INPUT_PAUSE_BYTES (64 * KIB)
#define IDLE_BUFFER_BYTES_MAX (16 * KIB)

enum {
    SENDING_WAIT_MS = 200,
    HANDSHAKE_WAIT_MS = 10000,
    USAGE_MARK_MS = 5000,
    ERROR_OFFSET = WIRE_LENGTH_BYTES + WIRE_REPLY_HEADER_BYTES - 4
};

struct endpoints {
    struct service_context *context;
    struct list before_handshake, established, unflushed, waiting[WAITS];
    struct table by_address;
    struct queue resumers, proposers; /* an endpoint's pointer for each command in flight, in order */
    size_t buffer_bytes;
    uint64_t within_limit_ms; /* when a flush last left them so */
};

struct address_count {
    struct table_link link;
    uint32_t connections;
    char text[];
};

/* An endpoint with its places in the lists. */
struct listed {
    struct endpoint endpoint;
    struct endpoints *all;
    struct list_link link, flush_link, wait_link;
    struct address_count *address;
    size_t buffer_bytes; /* as counted in the total */
};

#define LISTED(shown) CONTAINER_OF(shown, struct listed, endpoint)

struct endpoints *endpoints_new(struct service_context *context)
{
    return MUST_NEW(struct endpoints, .context = context);
}

void endpoints_free(struct endpoints *all)
{
    table_free(&all->by_address);
    queue_free(&all->resumers);
    queue_free(&all->proposers);
    free(all);
}

static struct address_count *find_address(struct endpoints *all, const char *text)
{
    uint64_t hash = table_hash_bytes(slice_of_text(text));
    for (struct table_link *link = table_first(&all->by_address, hash); link; link = table_next(link)) {
        struct address_count *address = CONTAINER_OF(link, struct address_count, link);
        if (strcmp(address->text, text) == 0) {
            return address;
        }
    }
    struct address_count *address = must_zalloc(sizeof *address + strlen(text) + 1);
    memcpy(address->text, text, strlen(text));
    table_insert(&all->by_address, &address->link, hash);
    return address;
}

static void release_address(struct endpoints *all, struct address_count *address)
{
    if (--address->connections == 0) {
        table_remove(&all->by_address, &address->link);
        free(address);
    }
}

struct endpoint *endpoint_open(struct endpoints *all, const struct transport *transport, void *handle,
                               const char *address, uint16_t port)
{
    struct service_context *context = all->context;
    struct address_count *counted = find_address(all, address);
    uint32_t address_max = context->options.connections_per_address_max,
             max = context->options.connections_max;
    bool too_many = ++counted->connections > address_max && address_max != 0;
    if (too_many || (context->metrics.connections >= max && max != 0)) {
        log_limited(context, LOG_LEVEL_WARN, "refused a connection from %s: %s is %" PRIu32, address,
                    too_many ? "maxClientCnxns" : "maxCnxns", too_many ? address_max : max);
        context->metrics.connections_rejected++;
        release_address(all, counted);
        return NULL;
    }
    struct listed *listed = MUST_NEW(struct listed, .all = all, .address = counted);
    listed->endpoint = (struct endpoint){context, .transport = transport, .opened_ms = context->now_ms,
                                         .marks = {{.ms = context->now_ms}, {.ms = context->now_ms}},
                                         .view = {handle, counted->text, port, .reading = true}};
    list_append(&all->before_handshake, &listed->link);
    list_append(&all->waiting[WAIT_NONE], &listed->wait_link);
    context->metrics.connections++;
    return &listed->endpoint;
}

void endpoint_extend(struct endpoint *endpoint)
{
    struct listed *listed = LISTED(endpoint);
    list_remove(&listed->all->before_handshake, &listed->link);
    list_append(&listed->all->before_handshake, &listed->link);
    endpoint->opened_ms = endpoint->context->now_ms;
}

void endpoint_establish(struct endpoint *endpoint, int32_t timeout_ms)
{
    struct listed *listed = LISTED(endpoint);
    list_remove(&listed->all->before_handshake, &listed->link);
    list_append(&listed->all->established, &listed->link);
    endpoint->context->metrics.connections_requested++;
    endpoint->view.timeout_ms = timeout_ms;
}

struct endpoint *endpoints_next(const struct endpoints *all, struct endpoint *after)
{
    struct list_link *link = after ? LISTED(after)->link.next : all->established.first;
    link = link || (after && after->view.timeout_ms == 0) ? link : all->before_handshake.first;
    return link ? &CONTAINER_OF(link, struct listed, link)->endpoint : NULL;
}

/* Waiting. */

void endpoint_wait(struct endpoint *endpoint, enum endpoint_wait wait)
{
    struct listed *listed = LISTED(endpoint);
    if (endpoint->wait != wait) {
        list_remove(&listed->all->waiting[endpoint->wait], &listed->wait_link);
        list_append(&listed->all->waiting[wait], &listed->wait_link);
        endpoint->wait = wait;
    }
}

bool endpoint_waits_for_memory(struct endpoint *endpoint)
{
    if (endpoints_lack_memory(LISTED(endpoint)->all)) {
        endpoint_wait(endpoint, WAIT_MEMORY);
    }
    return endpoint->wait == WAIT_MEMORY;
}

bool endpoint_awaits_version(struct endpoint *endpoint, uint64_t *asked_ms)
{
    bool waits = context_awaits_version(endpoint->context, asked_ms, (uint64_t)endpoint->view.timeout_ms / 3);
    if (waits) {
        endpoint_wait(endpoint, WAIT_APPLY);
    }
    return waits;
}

struct connection *endpoints_take_waiting(struct endpoints *all, enum endpoint_wait wait)
{
    if (list_empty(&all->waiting[wait])) {
        return NULL;
    }
    struct endpoint *endpoint = &CONTAINER_OF(all->waiting[wait].first, struct listed, wait_link)->endpoint;
    endpoint_wait(endpoint, WAIT_NONE);
    return endpoint->connection;
}

void endpoints_wake(struct endpoints *all, enum endpoint_wait wait)
{
    LIST_EACH (link, &all->waiting[wait]) {
        endpoint_wait(&CONTAINER_OF(link, struct listed, wait_link)->endpoint, WAIT_TURN);
    }
}

bool endpoints_await(const struct endpoints *all, enum endpoint_wait wait)
{
    return !list_empty(&all->waiting[wait]);
}

/* Commands in flight. The cluster tells their outcomes in order; see cluster_propose. */

static struct queue *proposers_of(struct endpoints *all, enum command_kind kind)
{
    return kind == COMMAND_RESUME_SESSION ? &all->resumers : &all->proposers;
}

void endpoint_propose(struct endpoint *endpoint, const struct client_command *command)
{
    cluster_propose(endpoint->context->cluster, command);
    buf_put(&proposers_of(LISTED(endpoint)->all, command->kind)->buf, &endpoint, sizeof(struct endpoint *));
    endpoint->commands_in_flight++;
}

struct endpoint *endpoints_take_proposer(struct endpoints *all, enum command_kind kind)
{
    struct endpoint *endpoint = NULL;
    queue_take(proposers_of(all, kind), &endpoint, sizeof(struct endpoint *));
    return endpoint;
}

void endpoint_command_ended(struct endpoint *endpoint)
{
    endpoint->commands_in_flight--;
    endpoint_mark(endpoint); /* If it was closed meanwhile, the flush can now free it. */
}

/* Replies. */

void endpoint_count_packet_sent(struct endpoint *endpoint)
{
    endpoint->view.traffic.packets_sent++;
    endpoint->context->metrics.traffic.packets_sent++;
}

size_t endpoint_begin_reply(struct endpoint *endpoint, const struct request *request, int64_t zxid)
{
    int32_t xid = request->opcode == WIRE_PING ? WIRE_XID_PING : request->xid;
    endpoint->view.last_opcode = request->opcode;
    endpoint->view.last_xid = xid >= 0 ? xid : endpoint->view.last_xid;
    endpoint->view.last_zxid = zxid;
    endpoint_count_packet_sent(endpoint);
    return wire_begin_reply(&endpoint->output, (struct wire_reply_header){xid, zxid, WIRE_OK});
}

void endpoint_end_reply(struct endpoint *endpoint, size_t start, enum wire_error error)
{
    if (error != WIRE_OK) {
        endpoint->output.len = start + ERROR_OFFSET;
        buf_put_i32(&endpoint->output, error);
    }
    buf_end_sized(&endpoint->output, start);
    struct service_metrics *metrics = &endpoint->context->metrics;
    metrics->last_reply_bytes = endpoint->output.len - start - WIRE_LENGTH_BYTES;
    summary_add(&metrics->reply_bytes, metrics->last_reply_bytes);
}

void endpoint_reply(struct endpoint *endpoint, const struct request *request, enum wire_error error,
                    struct slice body)
{
    size_t start =
        endpoint_begin_reply(endpoint, request, state_zxid(cluster_state(endpoint->context->cluster)));
    buf_put_slice(&endpoint->output, body);
    endpoint_end_reply(endpoint, start, error);
}

/* Closing. */

void endpoint_finish(struct endpoint *endpoint)
{
    endpoint->state = MAX(endpoint->state, ENDPOINT_FINISHING);
    endpoint_mark(endpoint);
}

void endpoint_close(struct endpoint *endpoint)
{
    endpoint->state = ENDPOINT_CLOSED;
    endpoint->caller.session_id = 0;
    endpoint->silent_until_ms = 0;
    endpoint_mark(endpoint);
}

void endpoint_close_silently(struct endpoint *endpoint, uint64_t for_ms)
{
    endpoint_close(endpoint);
    endpoint->silent_until_ms = endpoint->context->now_ms + for_ms;
}

void endpoint_drop(struct endpoint *endpoint, const char *format, ...)
{
    if (endpoint->state == ENDPOINT_CLOSED) {
        return;
    }
    char why[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    log_limited(endpoint->context, LOG_LEVEL_WARN,
                "closed the connection from %s:%u (session 0x%" PRIx64 "): %s", endpoint->view.address,
                endpoint->view.port, (uint64_t)endpoint->caller.session_id, why);
    endpoint->context->metrics.connections_dropped++;
    endpoint_close(endpoint);
}

void endpoints_drop_late_handshakes(struct endpoints *all)
{
    LIST_EACH (link, &all->before_handshake) {
        struct endpoint *endpoint = &CONTAINER_OF(link, struct listed, link)->endpoint;
        if (all->context->now_ms - endpoint->opened_ms < HANDSHAKE_WAIT_MS) {
            return;
        }
        all->context->metrics.handshakes_late += endpoint->state != ENDPOINT_CLOSED;
        endpoint_drop(endpoint, "its handshake was not done within %d ms", HANDSHAKE_WAIT_MS);
    }
}

bool endpoints_lack_memory(const struct endpoints *all)
{
    return all->buffer_bytes > BUFFER_BYTES_MAX;
}

bool endpoints_drop_largest(struct endpoints *all)
{
    all->within_limit_ms = endpoints_lack_memory(all) ? all->within_limit_ms : all->context->now_ms;
    if (all->context->now_ms - all->within_limit_ms < SENDING_WAIT_MS || list_empty(&all->established)) {
        return false;
    }
    struct listed *largest = CONTAINER_OF(all->established.first, struct listed, link);
    LIST_EACH (link, &all->established) {
        struct listed *listed = CONTAINER_OF(link, struct listed, link);
        largest = largest->buffer_bytes >= listed->buffer_bytes ? largest : listed;
    }
    if (largest->endpoint.state == ENDPOINT_CLOSED) {
        return false; /* Its watches are still being freed. */
    }
    endpoint_drop(&largest->endpoint, "connections hold more than %zu bytes, and with %zu it holds most",
                  BUFFER_BYTES_MAX, largest->buffer_bytes);
    return true;
}

/* The flush. */

void endpoint_mark(struct endpoint *endpoint)
{
    struct listed *listed = LISTED(endpoint);
    size_t bytes = endpoint->input_bytes + endpoint->queued_bytes + endpoint->output.len + endpoint->backlog;
    listed->all->buffer_bytes += bytes - listed->buffer_bytes;
    listed->buffer_bytes = bytes;
    if (!list_holds(&listed->all->unflushed, &listed->flush_link)) {
        list_append(&listed->all->unflushed, &listed->flush_link);
    }
}

struct connection *endpoints_first_unflushed(const struct endpoints *all)
{
    struct list_link *link = all->unflushed.first;
    return link ? CONTAINER_OF(link, struct listed, flush_link)->endpoint.connection : NULL;
}

struct rate endpoint_recent_usage(const struct endpoint *endpoint)
{
    uint64_t now_ms = endpoint->context->now_ms;
    const struct usage_mark *mark = &endpoint->marks[now_ms - endpoint->marks[1].ms >= USAGE_MARK_MS];
    /* A connection's first few requests are no rate. */
    return (struct rate){usage_since(endpoint->usage, mark->usage), MAX(now_ms - mark->ms, 1000)};
}

void endpoint_send(struct endpoint *endpoint)
{
    endpoint->usage.bytes_out += endpoint->output.len;
    if (endpoint->context->now_ms - endpoint->marks[1].ms >= USAGE_MARK_MS) {
        endpoint->marks[0] = endpoint->marks[1];
        endpoint->marks[1] = (struct usage_mark){endpoint->usage, endpoint->context->now_ms};
    }
    endpoint->context->metrics.bytes_sent += endpoint->output.len;
    endpoint->backlog = endpoint->transport->send(endpoint->view.handle, buf_slice(&endpoint->output));
    endpoint->output.len = 0;
}

void endpoint_close_transport(struct endpoint *endpoint, bool orderly)
{
    struct endpoints *all = LISTED(endpoint)->all;
    endpoint_close(endpoint);
    endpoint_wait(endpoint, WAIT_NONE);
    list_remove(endpoint->view.timeout_ms ? &all->established : &all->before_handshake,
                &LISTED(endpoint)->link);
    all->context->metrics.connections--;
    buf_free(&endpoint->output);
    endpoint->input_bytes = endpoint->queued_bytes = endpoint->backlog = 0;
    endpoint->transport->close(endpoint->view.handle, orderly);
    endpoint->view.handle = NULL;
}

void trim_idle_buffer(struct buf *buf)
{
    if (buf->len == 0 && buf->cap > IDLE_BUFFER_BYTES_MAX) {
        buf_free(buf);
    }
}

bool endpoint_settle(struct endpoint *endpoint)
{
    struct listed *listed = LISTED(endpoint);
    bool reading = !endpoint->blocked || endpoint->input_bytes < INPUT_PAUSE_BYTES;
    if (endpoint->view.handle && reading != endpoint->view.reading) {
        endpoint->view.reading = reading;
        endpoint->transport->set_reading(endpoint->view.handle, reading);
    }
    trim_idle_buffer(&endpoint->output);
    endpoint->work = 0;
    endpoint_mark(endpoint);
    list_remove(&listed->all->unflushed, &listed->flush_link);
    if (endpoint->view.handle || endpoint->commands_in_flight > 0) {
        return false;
    }
    list_remove(&listed->all->waiting[endpoint->wait], &listed->wait_link);
    release_address(listed->all, listed->address);
    free(listed);
    return true;
}
