/* Connecting: from a host's name to the first of its addresses that answers. */
#include "net/lookup.h"
#include "net/stream.h"

#include <errno.h>

/* How long a silent address may keep the next from being tried: long enough to send a lost SYN again. */
enum { ATTEMPT_MS = 1500 };

static int start_attempt(struct net_stream *stream, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    int code = stream_attach(stream, fd, address->ai_addr);
    if (code == 0 && connect(stream->fd, address->ai_addr, address->ai_addrlen) != 0 &&
        errno != EINPROGRESS) {
        return -errno;
    }
    return code;
}

static void on_attempt_overdue(uv_timer_t *timer);

/* `code` is why the last address failed, if one did. */
static void try_next(struct net_stream *stream, int code)
{
    struct dial *dial = &stream->dial;
    uv_timer_stop(&stream->timer);
    while (dial->next) {
        const struct addrinfo *address = dial->next;
        dial->next = address->ai_next;
        int outcome = start_attempt(stream, address);
        if (outcome == 0) {
            stream_watch(stream);
            if (dial->next) {
                uv_timer_start(&stream->timer, on_attempt_overdue, ATTEMPT_MS, 0);
            }
            return;
        }
        /* A refusal by one address says more than that this host has no IPv6 for the next. */
        code = code ? code : outcome;
    }
    if (stream->fd >= 0) {
        uv_poll_stop(&stream->poll);
    }
    stream_fail_later(stream, code);
}

static void on_attempt_overdue(uv_timer_t *timer)
{
    try_next(timer->data, UV_ETIMEDOUT);
}

/* Dialling a local port that nobody listens on connects a socket to itself, if the system happens to pick
 * that very port as the source. It would then keep the server from binding it. */
static bool talks_to_itself(int fd)
{
    union address local = {0};
    union address remote = {0};
    socklen_t size = sizeof local;
    return getsockname(fd, &local.any, &size) == 0 && getpeername(fd, &remote.any, &size) == 0 &&
           memcmp(&local, &remote, size) == 0;
}

static void dial_socket_ready(struct net_stream *stream)
{
    int code = stream->failure ? stream->failure : stream_socket_error(stream);
    if (code == 0 && talks_to_itself(stream->fd)) {
        /* Closing with a reset leaves no TIME_WAIT on the port. */
        (void)setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        code = UV_ECONNREFUSED;
    }
    if (code != 0) {
        stream->dial.next = stream->failure ? NULL : stream->dial.next;
        try_next(stream, code);
        return;
    }
    uv_timer_stop(&stream->timer);
    stream_end_dial(stream);
    stream_connected(stream);
}

static void on_resolved(void *arg, int code, const struct addrinfo *addresses)
{
    struct net_stream *stream = arg;
    if (code != 0) {
        struct error err;
        error_invalid(&err, "the name does not resolve: %s", gai_strerror(code));
        stream_fail(stream, err.text);
    } else if (stream->failure == 0) {
        stream->dial.next = addresses;
        try_next(stream, 0);
    }
}

struct net_stream *net_connect(struct net *net, const char *host, uint16_t port, struct net_tls *tls,
                               const struct net_handlers *handlers, void *arg)
{
    struct net_stream *stream = stream_new(net, tls, host);
    if (stream == NULL) {
        return NULL;
    }
    net_adopt(stream, handlers, arg);
    stream->remote_port = port;
    struct dial *dial = &stream->dial;
    dial->socket_ready = dial_socket_ready;
    if (net_resolve(host, port, AI_NUMERICHOST, &dial->literal) == 0) {
        dial->next = dial->literal;
        try_next(stream, 0);
        return stream;
    }
    dial->lookup = net_lookup_start(net, host, port, on_resolved, stream);
    if (dial->lookup == NULL) {
        stream_fail_later(stream, UV_ENOMEM);
    }
    return stream;
}

bool net_awaits_name(const struct net_stream *stream)
{
    return stream->dial.lookup && stream->fd < 0;
}
