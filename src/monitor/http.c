#include "monitor/http.h"

#include "monitor/tls_relay.h"
#include "net/lookup.h"

#include <errno.h>
#include <stdlib.h>

enum { HEADER_BYTES_MAX = 32 * 1024, STREAM_BLOCK_BYTES = 256 * 1024 };

struct http_server {
    struct http_options options;
    struct MHD_Daemon *daemon;
    struct tls_relay *relay; /* NULL without TLS */
    bool loopback_only;
    uv_poll_t poll;
    uv_timer_t timer;
    bool run_again;
    unsigned handles;
};

struct exchange {
    struct http_request request;
    struct http_server *server;
    struct MHD_Connection *connection;
    struct buf body;
    bool suspended;
    unsigned status; /* 0 until the reply */
    struct MHD_Response *response;
    struct http_body stream; /* zeroed unless the reply is one */
};

/* On every reply, so that nothing from here can be framed, embedded, sniffed or made to run foreign code. */
static const char *const guard_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static void on_timer(uv_timer_t *timer);

static void run(struct http_server *server)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    server->run_again = false;
    (void)MHD_run(server->daemon);
    if (server->run_again || MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES) {
        /* Never 0, with which libuv may run the timer again before it turns to anything else. */
        uv_timer_start(&server->timer, on_timer, MAX(timeout_ms, 1), 0);
    } else {
        uv_timer_stop(&server->timer);
    }
}

static void on_timer(uv_timer_t *timer)
{
    run(timer->data);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    run(poll->data);
}

static struct MHD_Connection *connection_of(const struct http_request *request)
{
    return CONTAINER_OF(request, struct exchange, request)->connection;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(connection_of(request), MHD_HEADER_KIND, name);
}

const char *http_query(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(connection_of(request), MHD_GET_ARGUMENT_KIND, name);
}

const char *http_client_subject(const struct http_request *request)
{
    const struct tls_relay *relay = CONTAINER_OF(request, struct exchange, request)->server->relay;
    int fd = MHD_get_connection_info(connection_of(request), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return relay ? tls_relay_subject(relay, fd) : NULL;
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    (void)MHD_add_response_header(CONTAINER_OF(request, struct exchange, request)->response, name, value);
}

void http_resume(struct http_request *request)
{
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    if (exchange->suspended) {
        exchange->suspended = false;
        MHD_resume_connection(exchange->connection);
        uv_timer_start(&exchange->server->timer, on_timer, 0, 0);
    }
}

static void respond(struct http_request *request, unsigned status, const char *content_type,
                    struct MHD_Response *response)
{
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    ASSERT(exchange->status == 0 && response != NULL);
    exchange->status = status;
    exchange->response = response;
    http_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    for (size_t i = 0; i < ARRAY_COUNT(guard_headers); i++) {
        http_add_header(request, guard_headers[i][0], guard_headers[i][1]);
    }
    http_resume(request);
}

void http_reply(struct http_request *request, unsigned status, const char *content_type, struct slice body)
{
    respond(request, status, content_type,
            MHD_create_response_from_buffer(body.len, (void *)body.data, MHD_RESPMEM_MUST_COPY));
}

static ssize_t read_stream(void *arg, uint64_t position, char *into, size_t capacity)
{
    (void)position;
    struct exchange *exchange = arg;
    ssize_t count = exchange->stream.read(exchange->stream.arg, into, capacity);
    if (count == 0) {
        exchange->suspended = true;
        MHD_suspend_connection(exchange->connection);
    }
    return count == HTTP_BODY_END ? MHD_CONTENT_READER_END_OF_STREAM
           : count < 0            ? MHD_CONTENT_READER_END_WITH_ERROR
                                  : count;
}

void http_reply_stream(struct http_request *request, const char *content_type, struct http_body body)
{
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    exchange->stream = body;
    respond(request, MHD_HTTP_OK, content_type,
            MHD_create_response_from_callback(body.bytes, STREAM_BLOCK_BYTES, read_stream, exchange, NULL));
}

void http_reply_line(struct http_request *request, unsigned status, const char *line)
{
    char *text = must_format("%s\n", line);
    http_reply(request, status, HTTP_TEXT, slice_of_text(text));
    free(text);
}

void http_reply_json(struct http_request *request, unsigned status, json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_REAL_PRECISION(15));
    ASSERT(text != NULL);
    json_decref(value);
    http_reply(request, status, "application/json", slice_of_text(text));
    free(text);
}

static struct exchange *begin(struct http_server *server, struct MHD_Connection *connection,
                              const char *method, const char *path)
{
    struct exchange *exchange =
        MUST_NEW(struct exchange, {method, path, .loopback_only = server->loopback_only}, .server = server,
                 .connection = connection);
    struct http_request *request = &exchange->request;
    request->port = net_format_address(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
        request->address);
    if (server->options.screen) {
        server->options.screen(server->options.arg, request);
    }
    const char *length = http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (exchange->status == 0 && length && strtoull(length, NULL, 10) > server->options.body_bytes_max) {
        char *why = must_format("The body is over the limit of %zu bytes.", server->options.body_bytes_max);
        http_reply_line(request, MHD_HTTP_CONTENT_TOO_LARGE, why);
        free(why);
    }
    return exchange;
}

/* Called for the headers, for each piece of the body, at the end, and once more after a suspension. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_bytes, void **state)
{
    struct http_server *server = arg;
    struct exchange *exchange = *state;
    if (exchange == NULL) {
        *state = exchange = begin(server, connection, method, path);
        exchange->request.is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    } else if (*piece_bytes > server->options.body_bytes_max - exchange->body.len) {
        return MHD_NO; /* It announced no length, and no reply can be sent in mid-body. */
    } else if (*piece_bytes > 0) {
        buf_put(&exchange->body, piece, *piece_bytes);
        *piece_bytes = 0;
    } else if (exchange->status == 0) {
        exchange->request.body = buf_slice(&exchange->body);
        server->options.handle(server->options.arg, &exchange->request);
        exchange->suspended = exchange->status == 0;
        if (exchange->suspended) {
            MHD_suspend_connection(connection);
        }
    }
    return exchange->status ? MHD_queue_response(connection, exchange->status, exchange->response) : MHD_YES;
}

static void on_completed(void *arg, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)arg, (void)connection;
    struct exchange *exchange = *state;
    if (exchange) {
        if (exchange->stream.ended) {
            exchange->stream.ended(exchange->stream.arg, why == MHD_REQUEST_TERMINATED_COMPLETED_OK);
        }
        MHD_destroy_response(exchange->response);
        buf_free(&exchange->body);
        free(exchange);
    }
}

/* At its limit the library stops accepting, and starts again only in the run after a connection has gone. */
static void on_connection(void *arg, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)connection, (void)state;
    struct http_server *server = arg;
    server->run_again |= event == MHD_CONNECTION_NOTIFY_CLOSED;
}

static bool is_loopback(const char *address)
{
    return strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0;
}

/* Takes the listening socket, or -1 for none. The library keeps no cause for a failure, so we bind. */
static int start_daemon(struct http_server *server, int fd, struct error *err)
{
    unsigned flags = fd < 0 ? MHD_USE_NO_LISTEN_SOCKET : 0;
    unsigned idle_seconds = (unsigned)(((uint64_t)server->options.idle_timeout_ms + 999) / 1000);
    /* clang-format off */
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | flags,
                                      0, NULL, NULL, on_request, server,
                                      MHD_OPTION_CONNECTION_LIMIT, (unsigned)HTTP_CONNECTIONS_MAX,
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES_MAX,
                                      MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds,
                                      MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                                      MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                                      fd < 0 ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, fd,
                                      MHD_OPTION_END);
    /* clang-format on */
    return server->daemon ? 0 : error_invalid(err, "libmicrohttpd does not start");
}

/* As on the client port: both families for every interface, and for a name its IPv4 address if it has one. */
static int start(struct http_server *server, struct error *err)
{
    const struct config_listener *listener = &server->options.listener;
    const int families[] = {listener->host ? AF_INET : AF_INET6, listener->host ? AF_INET6 : AF_INET};
    struct addrinfo *addresses = NULL;
    (void)net_resolve(listener->host, listener->port, AI_PASSIVE, &addresses);
    int rc = error_invalid(err, "the name does not resolve");
    for (size_t i = 0; i < ARRAY_COUNT(families); i++) {
        for (struct addrinfo *at = addresses; at && rc != 0 && rc != EADDRINUSE; at = at->ai_next) {
            if (at->ai_family == families[i]) {
                char text[INET6_ADDRSTRLEN] = "";
                (void)net_format_address(at->ai_addr, text);
                server->loopback_only = is_loopback(text);
                int fd = net_listening_socket(at);
                rc = fd < 0 ? error_set(err, -fd, "bind") : start_daemon(server, fd, err);
            }
        }
    }
    uv_freeaddrinfo(addresses);
    return rc ? error_wrap(err, "serve HTTP on port %u of %s", listener->port,
                           listener->host ? listener->host : "every interface")
              : 0;
}

static void on_relayed(void *arg, int fd, const struct sockaddr *client, socklen_t client_bytes)
{
    struct http_server *server = arg;
    (void)MHD_add_connection(server->daemon, fd, client, client_bytes); /* On failure it closes `fd`. */
    uv_timer_start(&server->timer, on_timer, 0, 0);
}

static int start_with_tls(struct http_server *server, uv_loop_t *loop, struct net *net, struct error *err)
{
    const struct config_listener *listener = &server->options.listener;
    server->loopback_only = listener->host && is_loopback(listener->host);
    if (start_daemon(server, -1, err)) {
        return error_wrap(err, "serve HTTPS on port %u", listener->port);
    }
    server->relay = tls_relay_listen(loop, net, &server->options, on_relayed, server, err);
    if (server->relay == NULL) {
        MHD_stop_daemon(server->daemon);
        return err->code;
    }
    return 0;
}

struct http_server *http_listen(uv_loop_t *loop, struct net *net, const struct http_options *options,
                                struct error *err)
{
    struct http_server *server = MUST_NEW(struct http_server, *options, .handles = 2);
    if ((options->tls ? start_with_tls(server, loop, net, err) : start(server, err)) != 0) {
        free(server);
        return NULL;
    }
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ASSERT(uv_poll_init(loop, &server->poll, epoll_fd) == 0);
    uv_timer_init(loop, &server->timer);
    server->poll.data = server->timer.data = server;
    uv_poll_start(&server->poll, UV_READABLE, on_ready);
    return server;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http_server *server = handle->data;
    if (--server->handles == 0) {
        free(server);
    }
}

void http_close(struct http_server *server)
{
    uv_close((uv_handle_t *)&server->poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->timer, on_handle_closed);
    MHD_stop_daemon(server->daemon);
    if (server->relay) {
        tls_relay_close(server->relay);
    }
}
