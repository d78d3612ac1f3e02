/* Each direction holds one read at most: its source is paused until that has been passed on. */
#include "monitor/tls_relay.h"

#include "base/list.h"
#include "base/log.h"

#include <stdlib.h>

struct tls_relay {
    uv_loop_t *loop;
    const struct http_options *options;
    tls_relay_taker connected;
    void *arg;
    struct net_listener *listener;
    struct list connections;
    size_t count;
    struct log_limit log_limit;
    char reply_piece[64 * KIB];
};

struct relayed {
    struct list_link link;
    struct tls_relay *relay;
    struct net_stream *client; /* NULL once closed */
    int handed_fd;             /* -1 once that number has gone to another connection */
    bool opened, identified;
    unsigned handles;
    uv_pipe_t server;
    uv_shutdown_t shutdown;
    uv_timer_t stall;
};

struct request_piece {
    uv_write_t write;
    char bytes[];
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct relayed *relayed = handle->data;
    if (--relayed->handles == 0) {
        free(relayed);
    }
}

/* `give_up` is net_close or net_finish. */
static void end(struct relayed *relayed, void (*give_up)(struct net_stream *stream))
{
    give_up(relayed->client);
    relayed->client = NULL;
    list_remove(&relayed->relay->connections, &relayed->link);
    relayed->relay->count--;
    uv_close((uv_handle_t *)&relayed->server, on_handle_closed);
    uv_close((uv_handle_t *)&relayed->stall, on_handle_closed);
}

static void on_stalled(uv_timer_t *stall)
{
    end(stall->data, net_close);
}

static void lend_buffer(uv_handle_t *server, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct tls_relay *relay = ((struct relayed *)server->data)->relay;
    *buffer = uv_buf_init(relay->reply_piece, sizeof relay->reply_piece);
}

static void on_reply(uv_stream_t *server, ssize_t count, const uv_buf_t *buffer)
{
    struct relayed *relayed = server->data;
    if (count < 0) {
        end(relayed, net_finish);
        return;
    }
    net_write(relayed->client, slice_of(buffer->base, (size_t)count));
    if (count > 0 && net_backlog(relayed->client) > 0) {
        uv_read_stop(server);
        if (relayed->relay->options->idle_timeout_ms != 0) {
            uv_timer_start(&relayed->stall, on_stalled, relayed->relay->options->idle_timeout_ms, 0);
        }
    }
}

static void read_replies(void *arg)
{
    struct relayed *relayed = arg;
    uv_timer_stop(&relayed->stall);
    (void)uv_read_start((uv_stream_t *)&relayed->server, lend_buffer, on_reply);
}

/* A failure means that the server has hung up, which on_reply learns after its last reply. */
static void on_request_passed(uv_write_t *write, int status)
{
    struct relayed *relayed = write->handle->data;
    if (status == 0 && relayed->client) {
        net_set_reading(relayed->client, true);
    }
    free(CONTAINER_OF(write, struct request_piece, write));
}

static void on_request(void *arg, struct slice bytes)
{
    struct relayed *relayed = arg;
    struct request_piece *piece = must_alloc(sizeof *piece + bytes.len);
    uv_buf_t buffer = uv_buf_init(memcpy(piece->bytes, bytes.data, bytes.len), (unsigned)bytes.len);
    net_set_reading(relayed->client, false);
    if (uv_write(&piece->write, (uv_stream_t *)&relayed->server, &buffer, 1, on_request_passed) != 0) {
        free(piece);
    }
}

static void on_judged(void *arg, const char *why)
{
    struct relayed *relayed = arg;
    relayed->identified = why == NULL;
    if (why) {
        log_debug("the certificate of %s on HTTPS port %u is no client's identity: %s",
                  net_remote_address(relayed->client), relayed->relay->options->listener.port, why);
    }
    net_set_reading(relayed->client, true);
}

static void on_opened(void *arg)
{
    struct relayed *relayed = arg;
    uint64_t *plain_count = relayed->relay->options->plain_count;
    relayed->opened = true;
    if (plain_count && !net_uses_tls(relayed->client)) {
        ++*plain_count;
    }
    if (relayed->relay->options->clients_tls && net_remote_subject(relayed->client)) {
        net_set_reading(relayed->client, false);
        net_judge_client(relayed->client, relayed->relay->options->clients_tls, on_judged);
    }
}

static void on_ended(void *arg, const char *why)
{
    struct relayed *relayed = arg;
    struct tls_relay *relay = relayed->relay;
    if (why == NULL) {
        (void)uv_shutdown(&relayed->shutdown, (uv_stream_t *)&relayed->server, NULL);
        return;
    }
    if (!relayed->opened && log_limit_allows(&relay->log_limit, uv_now(relay->loop))) {
        log_warn("refused %s on HTTPS port %u: %s", net_remote_address(relayed->client),
                 relay->options->listener.port, why);
    }
    end(relayed, net_close);
}

static void hand_over(const struct tls_relay *relay, const struct net_stream *client, int fd)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    if (uv_ip4_addr(net_remote_address(client), net_remote_port(client), &v4) == 0) {
        relay->connected(relay->arg, fd, (struct sockaddr *)&v4, sizeof v4);
    } else {
        ASSERT(uv_ip6_addr(net_remote_address(client), net_remote_port(client), &v6) == 0);
        relay->connected(relay->arg, fd, (struct sockaddr *)&v6, sizeof v6);
    }
}

static struct relayed *find(const struct tls_relay *relay, int handed_fd)
{
    for (struct list_link *link = relay->connections.first; link; link = link->next) {
        struct relayed *relayed = CONTAINER_OF(link, struct relayed, link);
        if (relayed->handed_fd == handed_fd) {
            return relayed;
        }
    }
    return NULL;
}

static void on_accepted(void *arg, struct net_stream *client)
{
    static const struct net_handlers handlers = {on_opened, on_request, read_replies, on_ended};
    struct tls_relay *relay = arg;
    int pair[2];
    if (relay->count >= HTTP_CONNECTIONS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        net_close(client);
        return;
    }
    struct relayed *former = find(relay, pair[1]);
    if (former) {
        former->handed_fd = -1;
    }
    struct relayed *relayed =
        MUST_NEW(struct relayed, .relay = relay, .client = client, .handed_fd = pair[1], .handles = 2);
    list_append(&relay->connections, &relayed->link);
    relay->count++;
    uv_timer_init(relay->loop, &relayed->stall);
    uv_pipe_init(relay->loop, &relayed->server, 0);
    ASSERT(uv_pipe_open(&relayed->server, pair[0]) == 0);
    relayed->server.data = relayed->stall.data = relayed;
    net_adopt(client, &handlers, relayed);
    read_replies(relayed);
    hand_over(relay, client, pair[1]);
}

struct tls_relay *tls_relay_listen(uv_loop_t *loop, struct net *net, const struct http_options *options,
                                   tls_relay_taker connected, void *arg, struct error *err)
{
    struct tls_relay *relay = MUST_NEW(struct tls_relay, loop, options, connected, .arg = arg);
    relay->listener = net_listen(net, options->listener.host, options->listener.port, options->tls,
                                 on_accepted, relay, err);
    if (relay->listener == NULL) {
        free(relay);
        return NULL;
    }
    net_listener_set_admission(relay->listener, (struct net_admission){.also_plain = options->also_plain});
    return relay;
}

const char *tls_relay_subject(const struct tls_relay *relay, int fd)
{
    const struct relayed *relayed = find(relay, fd);
    return relayed && relayed->identified ? net_remote_subject(relayed->client) : NULL;
}

void tls_relay_close(struct tls_relay *relay)
{
    net_listener_close(relay->listener);
    LIST_EACH (link, &relay->connections) {
        end(CONTAINER_OF(link, struct relayed, link), net_close);
    }
    free(relay);
}
