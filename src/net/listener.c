#include "net/lookup.h"
#include "net/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LISTEN_BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
    ACCEPTS_PER_TURN = 64,
    RESERVE_DEFAULT = 16,
    STARVED_PAUSE_MS = 50,
};

struct net_listener {
    struct net *net;
    struct net_tls *tls;
    void (*accepted)(void *arg, struct net_stream *stream);
    void *arg;
    int fd; /* -1 once closed */
    struct net_admission admission;
    unsigned handles;
    uv_poll_t poll;
    uv_timer_t pause;
};

/* The system gives out the lowest free number, so refusing the highest numbers keeps that many free. */
static rlim_t first_reserved_descriptor(const struct net_listener *listener)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    unsigned reserve = listener->admission.reserve ? listener->admission.reserve : RESERVE_DEFAULT;
    return limit.rlim_cur - MIN(reserve, limit.rlim_cur / 2);
}

static void report_starved(const struct net_listener *listener)
{
    if (listener->admission.starved) {
        listener->admission.starved(listener->arg);
    }
}

static void begin(struct net_stream *stream)
{
    if (stream->state == STREAM_OPEN) {
        stream_connected(stream);
    } else {
        /* A handshake, with its buffers, begins only when the client speaks. */
        stream_watch(stream);
    }
}

static void admit(struct net_listener *listener, int fd, const struct sockaddr *remote)
{
    struct net_stream *stream = stream_new(listener->net, listener->tls, NULL);
    if (stream == NULL) {
        (void)close(fd);
        return;
    }
    if (stream_attach(stream, fd, remote) != 0 ||
        (listener->tls && listener->tls->verify_client_address &&
         !tls_session_expect_address(stream->session, stream->remote_address))) {
        net_close(stream);
        return;
    }
    stream->state = listener->tls ? STREAM_HANDSHAKING : STREAM_OPEN;
    stream->may_be_plain = listener->tls && listener->admission.also_plain;
    stream->paced = listener->admission.paced;
    listener->accepted(listener->arg, stream);
    ASSERT(stream->handlers != NULL || stream->state > STREAM_OPEN);
    begin(stream);
}

struct net_stream *net_detach(struct net_stream *stream)
{
    struct net_stream *detached = malloc(sizeof *detached);
    if (detached) {
        *detached = *stream;
        detached->revocation = NULL;
        detached->revocation_model = revocation_model_of(stream->revocation);
        if (stream->session) {
            stream->session->output = &detached->backlog.buf;
        }
        stream->session = NULL;
        stream->fd = -1;
        uv_close((uv_handle_t *)&stream->poll, stream_on_handle_closed);
    }
    net_close(stream);
    return detached;
}

void net_attach(struct net *net, struct net_stream *detached, const struct net_handlers *handlers, void *arg)
{
    int fd = detached->fd;
    stream_bind(detached, net);
    net_adopt(detached, handlers, arg);
    int code = stream_take_socket(detached, fd);
    if (code == 0 && detached->revocation_model.serial != 0) {
        detached->revocation = revocation_hold(revocation_like(&net->revocation, detached->revocation_model));
        code = detached->revocation ? 0 : UV_ENOMEM;
    }
    if (code == 0) {
        begin(detached);
    } else {
        stream_fail(detached, uv_strerror(code));
    }
}

static void on_pause_over(uv_timer_t *pause);

static void on_connections(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct net_listener *listener = poll->data;
    rlim_t first_reserved = first_reserved_descriptor(listener);
    for (int i = 0; i < ACCEPTS_PER_TURN && listener->fd >= 0; i++) {
        union address remote;
        socklen_t size = sizeof remote;
        int fd = accept4(listener->fd, &remote.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 && (rlim_t)fd < first_reserved) {
            admit(listener, fd, &remote.any);
        } else if (fd >= 0) {
            (void)close(fd);
            report_starved(listener);
        } else if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) {
            return;
        } else {
            /* The connection stays queued and the socket readable, so polling on would spin. */
            uv_poll_stop(poll);
            uv_timer_start(&listener->pause, on_pause_over, STARVED_PAUSE_MS, 0);
            report_starved(listener);
            return;
        }
    }
}

static void on_pause_over(uv_timer_t *pause)
{
    struct net_listener *listener = pause->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_connections);
}

int net_listening_socket(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6) {
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    }
    if (bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, LISTEN_BACKLOG) != 0) {
        int code = -errno;
        (void)close(fd);
        return code;
    }
    return fd;
}

static int open_socket(const char *host, uint16_t port, int *fd, struct error *err)
{
    struct addrinfo *address = NULL;
    int code = net_resolve(host, port, AI_NUMERICHOST, &address);
    if (code != 0) {
        return error_invalid(err, "that is no address: %s", gai_strerror(code));
    }
    *fd = net_listening_socket(address);
    freeaddrinfo(address);
    return *fd < 0 ? error_set(err, -*fd, "bind") : 0;
}

/* IPv6's wildcard covers both families, on a machine that has IPv6. */
static int open_wildcard(uint16_t port, int *fd, struct error *err)
{
    int rc = open_socket("::", port, fd, err);
    return rc == EADDRNOTAVAIL || rc == EAFNOSUPPORT ? open_socket("0.0.0.0", port, fd, err) : rc;
}

struct net_listener *net_listen(struct net *net, const char *host, uint16_t port, struct net_tls *tls,
                                void (*accepted)(void *arg, struct net_stream *stream), void *arg,
                                struct error *err)
{
    int fd = -1;
    struct net_listener *listener = NULL;
    if (tls && tls->cannot_accept) {
        error_invalid(err, "%s", tls->cannot_accept);
        goto fail;
    }
    if ((host ? open_socket(host, port, &fd, err) : open_wildcard(port, &fd, err)) != 0) {
        goto fail;
    }
    listener = malloc(sizeof *listener);
    int code = UV_ENOMEM;
    if (listener) {
        *listener = (struct net_listener){.net = net, .tls = tls, .accepted = accepted, .arg = arg, .fd = fd};
        code = uv_poll_init_socket(net->loop, &listener->poll, fd);
    }
    if (code != 0) {
        error_set(err, -code, "poll");
        goto close_socket;
    }
    uv_timer_init(net->loop, &listener->pause);
    listener->poll.data = listener->pause.data = listener;
    listener->handles = 2;
    uv_poll_start(&listener->poll, UV_READABLE, on_connections);
    if (tls) {
        tls->listening = true;
    }
    return listener;

close_socket:
    free(listener);
    (void)close(fd);
fail:
    error_wrap(err, "listen on port %u of %s", port, host ? host : "every interface");
    return NULL;
}

uint16_t net_listener_port(const struct net_listener *listener)
{
    union address local = {0};
    socklen_t size = sizeof local;
    (void)getsockname(listener->fd, &local.any, &size);
    return net_format_address(&local.any, (char[INET6_ADDRSTRLEN]){0});
}

void net_listener_set_admission(struct net_listener *listener, struct net_admission admission)
{
    listener->admission = admission;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct net_listener *listener = handle->data;
    if (--listener->handles == 0) {
        free(listener);
    }
}

void net_listener_close(struct net_listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, on_handle_closed);
    uv_close((uv_handle_t *)&listener->pause, on_handle_closed);
    (void)close(listener->fd);
    listener->fd = -1;
}
