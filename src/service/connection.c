/* A connection's life and its bytes. Input is parsed where it lies and kept only if it must wait, so memory
 * follows what has arrived, never what was announced. A turn's output gathers and leaves in one write. */
#include "service/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A blocked connection is read until it has this much waiting. */
#define INPUT_PAUSE_BYTES (64 * KIB)
#define HANDSHAKE_BYTES_MAX KIB
/* An empty buffer larger than this is given back. */
#define IDLE_BUFFER_BYTES_MAX (16 * KIB)

enum { WORD_BYTES = 4 };

struct address_count {
    struct table_link link;
    uint32_t connections;
    char text[];
};

static struct address_count *find_address(struct service *service, const char *text)
{
    uint64_t hash = table_hash_bytes(slice_of_text(text));
    for (struct table_link *link = table_first(&service->by_address, hash); link; link = table_next(link)) {
        struct address_count *address = CONTAINER_OF(link, struct address_count, link);
        if (strcmp(address->text, text) == 0) {
            return address;
        }
    }
    size_t size = strlen(text) + 1;
    struct address_count *address = must_zalloc(sizeof *address + size);
    memcpy(address->text, text, size);
    table_insert(&service->by_address, &address->link, hash);
    return address;
}

static void release_address(struct service *service, struct address_count *address)
{
    if (--address->connections == 0) {
        table_remove(&service->by_address, &address->link);
        free(address);
    }
}

const char *connection_address(const struct connection *connection)
{
    return connection->address->text;
}

static bool is_over(uint32_t limit, size_t count)
{
    return limit != 0 && count > limit;
}

struct connection *connection_open(struct service *service, const struct transport *transport, void *handle,
                                   const char *address, uint16_t port)
{
    service_read_clock(service);
    const struct service_options *options = &service->options;
    struct address_count *counted = find_address(service, address);
    bool too_many = is_over(options->connections_per_address_max, ++counted->connections);
    if (too_many || is_over(options->connections_max, service->metrics.connections + 1)) {
        if (log_limit_allows(&service->log_limit, service->now_ms)) {
            log_warn("refused a connection from %s: %s is %" PRIu32, address,
                     too_many ? "maxClientCnxns" : "maxCnxns",
                     too_many ? options->connections_per_address_max : options->connections_max);
        }
        service->metrics.connections_rejected++;
        release_address(service, counted);
        return NULL;
    }
    struct connection *connection = must_alloc(sizeof *connection);
    *connection = (struct connection){.service = service,
                                      .transport = transport,
                                      .handle = handle,
                                      .address = counted,
                                      .port = port,
                                      .opened_ms = service->now_ms,
                                      .reading = true};
    (void)connection_add_identity(connection, SCHEME_IP, slice_of_text(address));
    list_append(&service->newcomers, &connection->link);
    service->metrics.connections++;
    return connection;
}

void connection_set_secure(struct connection *connection)
{
    connection->secure = true;
}

static void count_buffers(struct connection *connection)
{
    size_t bytes = connection->handle ? queue_length(&connection->input) +
                                            queue_length(&connection->waiting) + unsent_bytes(connection)
                                      : 0;
    connection->service->buffer_bytes += bytes - connection->buffer_bytes;
    connection->buffer_bytes = bytes;
}

void connection_mark(struct connection *connection)
{
    struct list *unflushed = &connection->service->unflushed;
    count_buffers(connection);
    if (!list_holds(unflushed, &connection->flush_link)) {
        list_append(unflushed, &connection->flush_link);
    }
}

void connection_wait_in(struct connection *connection, struct list *list)
{
    if (connection->waits_in == list) {
        return;
    }
    if (connection->waits_in) {
        list_remove(connection->waits_in, &connection->wait_link);
    }
    connection->waits_in = list;
    if (list) {
        list_append(list, &connection->wait_link);
    }
}

void connection_finish(struct connection *connection)
{
    connection->state = MAX(connection->state, CONNECTION_FINISHING);
    connection_mark(connection);
}

void connection_close(struct connection *connection)
{
    connection->state = CONNECTION_CLOSED;
    session_detach(connection);
    connection_mark(connection);
}

void connection_drop(struct connection *connection, const char *format, ...)
{
    struct service *service = connection->service;
    if (connection->state == CONNECTION_CLOSED) {
        return;
    }
    service->metrics.connections_dropped++;
    if (log_limit_allows(&service->log_limit, service->now_ms)) {
        char why[256];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(why, sizeof why, format, arguments);
        va_end(arguments);
        log_warn("closed the connection from %s:%u (session 0x%" PRIx64 "): %s",
                 connection_address(connection), connection->port, (uint64_t)connection->caller.session_id,
                 why);
    }
    connection_close(connection);
}

void connection_ended(struct connection *connection, bool half)
{
    if (half && unsent_bytes(connection) > 0) {
        connection_finish(connection);
    } else {
        connection_close(connection);
    }
}

void connection_propose(struct connection *connection, const struct client_command *command)
{
    struct service *service = connection->service;
    cluster_propose(service->cluster, command);
    buf_put(&service->proposers.buf, &connection, sizeof(struct connection *));
    connection->commands_in_flight++;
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

static void count_received(struct connection *connection)
{
    connection->traffic.packets_received++;
    connection->service->metrics.traffic.packets_received++;
}

static void take_word(struct connection *connection, struct slice input)
{
    const struct service_host *host = &connection->service->host;
    if (connection->traffic.packets_received == 0) {
        count_received(connection);
    }
    if (host->answer_word == NULL || input.len > HANDSHAKE_BYTES_MAX ||
        host->answer_word(host->arg, input, &connection->output)) {
        connection_finish(connection);
    }
}

/* Takes the frame at the front. False if there is none, or it must wait. */
static bool take_frame(struct connection *connection, struct slice *input)
{
    bool is_new = connection->state == CONNECTION_NEW;
    size_t limit = is_new ? HANDSHAKE_BYTES_MAX : connection->service->options.request_bytes_max;
    struct slice rest = *input;
    struct slice payload;
    enum wire_framing framing = wire_take_frame(&rest, limit, &payload);
    if (framing == WIRE_FRAME_TOO_LONG && is_new && is_word(*input)) {
        take_word(connection, *input);
    } else if (framing == WIRE_FRAME_TOO_LONG) {
        connection_drop(connection, "it announced a %s of %" PRId32 " bytes, and the limit%s is %zu",
                        is_new ? "handshake" : "request", (int32_t)payload.len,
                        is_new ? "" : " (jute.maxbuffer)", limit);
    }
    if (framing != WIRE_FRAME_WHOLE) {
        return false;
    }
    connection->blocked = !(is_new ? handshake_take(connection, payload) : order_take(connection, payload));
    if (!connection->blocked) {
        count_received(connection);
        *input = rest;
    }
    return !connection->blocked;
}

/* Returns how many bytes it took. */
static size_t take_input(struct connection *connection, struct slice input)
{
    struct slice rest = input;
    connection->blocked = false;
    while ((connection->state == CONNECTION_NEW || connection->state == CONNECTION_OPEN) &&
           take_frame(connection, &rest)) {
    }
    connection->blocked |=
        connection->state >= CONNECTION_HANDSHAKING && connection->state != CONNECTION_OPEN;
    return input.len - rest.len;
}

void connection_resume(struct connection *connection)
{
    if (connection->state == CONNECTION_FINISHING) {
        connection_mark(connection); /* Its last output may have been held. */
    }
    if (connection->state >= CONNECTION_FINISHING) {
        return;
    }
    connection->received_us = connection->service->now_us;
    order_drain(connection);
    queue_drop(&connection->input, take_input(connection, queue_peek(&connection->input)));
    connection_mark(connection);
}

void connection_receive(struct connection *connection, struct slice bytes)
{
    struct service *service = connection->service;
    service_read_clock(service);
    service->metrics.bytes_received += bytes.len;
    connection_mark(connection);
    if (connection->state >= CONNECTION_FINISHING) {
        connection->blocked = true;
        return;
    }
    proof_note_activity(connection);
    if (queue_length(&connection->input) == 0) {
        connection->received_us = service->now_us;
        buf_put_slice(&connection->input.buf, slice_from(bytes, take_input(connection, bytes)));
    } else {
        buf_put_slice(&connection->input.buf, bytes);
        if (!connection->blocked) {
            connection_resume(connection);
        }
    }
    count_buffers(connection);
}

void connection_drained(struct connection *connection)
{
    connection->backlog = 0;
    connection_mark(connection);
    connection_wait_in(connection, &connection->service->ready);
}

static void release(struct connection *connection, bool orderly)
{
    struct service *service = connection->service;
    bool is_newcomer = connection->timeout_ms == 0;
    connection->state = CONNECTION_CLOSED;
    session_detach(connection);
    connection_wait_in(connection, NULL);
    watches_remove_all(connection);
    backups_end(connection);
    whereabouts_end(connection);
    list_remove(is_newcomer ? &service->newcomers : &service->established, &connection->link);
    service->metrics.connections--;
    service->metrics.outstanding_requests -= connection->waiting_count;
    queue_free(&connection->input);
    queue_free(&connection->waiting);
    buf_free(&connection->output);
    connection->transport->close(connection->handle, orderly);
    connection->handle = NULL;
    count_buffers(connection);
}

static void send_output(struct connection *connection)
{
    struct service *service = connection->service;
    bool was_full = unsent_bytes(connection) + connection->foreseen_bytes >= OUTPUT_PAUSE_BYTES;
    service->metrics.bytes_sent += connection->output.len;
    connection->backlog = connection->transport->send(connection->handle, buf_slice(&connection->output));
    connection->output.len = 0;
    if (connection->answered_at_once > 0) {
        order_count_latency(connection, &service->metrics.read_latency_us, connection->received_us,
                            connection->answered_at_once);
        connection->answered_at_once = 0;
    }
    if (was_full && connection->backlog < OUTPUT_PAUSE_BYTES) {
        connection_wait_in(connection, &service->ready);
    }
}

static void trim(struct buf *buf)
{
    if (buf->len == 0 && buf->cap > IDLE_BUFFER_BYTES_MAX) {
        buf_free(buf);
    }
}

static void settle(struct connection *connection)
{
    bool reading = !connection->blocked || queue_length(&connection->input) < INPUT_PAUSE_BYTES;
    if (reading != connection->reading) {
        connection->reading = reading;
        connection->transport->set_reading(connection->handle, reading);
    }
    trim(&connection->input.buf);
    trim(&connection->waiting.buf);
    trim(&connection->output);
    count_buffers(connection);
}

void connection_flush(struct connection *connection)
{
    struct service *service = connection->service;
    if (connection->state != CONNECTION_CLOSED && connection->output.len > 0 &&
        proof_allows_output(connection)) {
        send_output(connection);
    }
    bool finished = connection->state == CONNECTION_FINISHING && connection->output.len == 0;
    if (connection->handle && (finished || connection->state == CONNECTION_CLOSED)) {
        release(connection, finished);
    } else if (connection->handle) {
        settle(connection);
    }
    list_remove(&service->unflushed, &connection->flush_link);
    /* Commands in flight still point to it. */
    if (connection->handle == NULL && connection->commands_in_flight == 0) {
        release_address(service, connection->address);
        buf_free(&connection->identities);
        free(connection);
    }
}
