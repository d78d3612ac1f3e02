/* A stream polls its own socket. uv_tcp would read up to 32 times a turn, allocate for each write that has to
 * wait, and raise SIGPIPE.
 *
 * An owner may close a stream from any handler. Its memory lasts until libuv has closed its handles, later in
 * the same turn, so code here looks at `state` again after each call to the owner. */
#include "net/stream.h"

#include "net/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LINGER_MS = 2000, LINGER_CHECK_MS = 250, TLS_HANDSHAKE_RECORD = 0x16 };
/* A paced handshake begins only this early in a turn. Those that wait try again one after another. */
enum { PACED_TURN_MS = 2, TRY_GAP_US = 250 };

struct net *net_new(uv_loop_t *loop)
{
    struct net *net = calloc(1, sizeof *net);
    if (net) {
        net->loop = loop;
    }
    return net;
}

void net_close_lingering(struct net *net)
{
    LIST_EACH (link, &net->lingering) {
        net_close(CONTAINER_OF(link, struct net_stream, linger.link));
    }
}

void net_free(struct net *net)
{
    if (net) {
        net_lookups_forget(net);
        revocation_release(net->revocation);
    }
    free(net);
}

void stream_bind(struct net_stream *stream, struct net *net)
{
    stream->net = net;
    stream->fd = -1;
    stream->handles = 1;
    uv_timer_init(net->loop, &stream->timer);
    stream->timer.data = stream;
}

struct net_stream *stream_new(struct net *net, const struct net_tls *tls, const char *host)
{
    struct net_stream *stream = malloc(sizeof *stream);
    if (stream == NULL) {
        return NULL;
    }
    *stream = (struct net_stream){.reading = true, .backlog.buf.fallible = true};
    if (tls) {
        stream->session = tls_session_new(tls, host, &stream->backlog.buf);
        if (stream->session == NULL) {
            free(stream);
            return NULL;
        }
        stream->revocation = revocation_hold(tls->revocation);
    }
    stream_bind(stream, net);
    return stream;
}

void net_adopt(struct net_stream *stream, const struct net_handlers *handlers, void *arg)
{
    stream->handlers = handlers;
    stream->arg = arg;
}

uint16_t net_format_address(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
    const union address *either = (const void *)address;
    int family = AF_INET;
    const void *bytes = &either->v4.sin_addr;
    if (address->sa_family == AF_INET6) {
        const struct in6_addr *v6 = &either->v6.sin6_addr;
        family = IN6_IS_ADDR_V4MAPPED(v6) ? AF_INET : AF_INET6;
        bytes = &v6->s6_addr32[family == AF_INET ? 3 : 0];
    }
    (void)uv_inet_ntop(family, bytes, text, INET6_ADDRSTRLEN);
    return ntohs(address->sa_family == AF_INET ? either->v4.sin_port : either->v6.sin6_port);
}

static void stop_watching(struct net_stream *stream)
{
    if (stream->fd >= 0) {
        uv_poll_stop(&stream->poll);
        stream->events = 0;
    }
}

int stream_attach(struct net_stream *stream, int fd, const struct sockaddr *remote)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->remote_port = net_format_address(remote, stream->remote_address);
    if (stream->fd >= 0) {
        /* A poll handle keeps its descriptor for life, so the new socket takes the old one's number. */
        stop_watching(stream);
        int code = dup3(fd, stream->fd, O_CLOEXEC) < 0 ? -errno : 0;
        (void)close(fd);
        return code;
    }
    return stream_take_socket(stream, fd);
}

int stream_take_socket(struct net_stream *stream, int fd)
{
    int code = uv_poll_init_socket(stream->net->loop, &stream->poll, fd);
    if (code != 0) {
        (void)close(fd);
        return code;
    }
    stream->poll.data = stream;
    stream->fd = fd;
    stream->handles++;
    return 0;
}

int stream_socket_error(const struct net_stream *stream)
{
    int code = 0;
    socklen_t size = sizeof code;
    return getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? -code : -errno;
}

void stream_on_handle_closed(uv_handle_t *handle)
{
    struct net_stream *stream = handle->data;
    if (--stream->handles == 0) {
        tls_session_free(stream->session);
        revocation_release(stream->revocation);
        free(stream);
    }
}

void stream_end_dial(struct net_stream *stream)
{
    if (stream->dial.lookup) {
        net_lookup_close(stream->dial.lookup);
    }
    uv_freeaddrinfo(stream->dial.literal);
    stream->dial = (struct dial){0};
}

static void abandon_opening(struct net_stream *stream)
{
    stream_end_dial(stream);
    if (stream->check) {
        revocation_cancel(stream->check);
        stream->check = NULL;
    }
}

void net_close(struct net_stream *stream)
{
    ASSERT(stream->state != STREAM_CLOSED);
    if (stream->state == STREAM_LINGERING) {
        list_remove(&stream->net->lingering, &stream->linger.link);
    }
    stream->state = STREAM_CLOSED;
    abandon_opening(stream);
    queue_free(&stream->backlog);
    uv_close((uv_handle_t *)&stream->timer, stream_on_handle_closed);
    if (stream->fd >= 0) {
        uv_close((uv_handle_t *)&stream->poll, stream_on_handle_closed);
        (void)close(stream->fd);
    }
}

void stream_fail(struct net_stream *stream, const char *why)
{
    if (stream->state == STREAM_LINGERING) {
        net_close(stream);
    } else if (stream->state <= STREAM_OPEN) {
        stream->state = STREAM_FAILED;
        abandon_opening(stream);
        queue_free(&stream->backlog);
        stop_watching(stream);
        uv_timer_stop(&stream->timer);
        stream->handlers->ended(stream->arg, why);
    }
}

static void fail_with(struct net_stream *stream, int code)
{
    char words[128];
    stream_fail(stream, uv_strerror_r(stream->failure ? stream->failure : code, words, sizeof words));
}

static bool wants_input(const struct net_stream *stream)
{
    switch (stream->state) {
    case STREAM_HANDSHAKING:
        return true;
    case STREAM_OPEN:
        return stream->reading && !stream->input_ended;
    case STREAM_LINGERING:
        return !stream->input_ended;
    default:
        return false;
    }
}

static void receive(struct net_stream *stream);

static void on_failure_due(uv_timer_t *timer)
{
    struct net_stream *stream = timer->data;
    /* What the other side said before it hung up, such as a TLS alert, tells more than a broken pipe. */
    if (wants_input(stream)) {
        receive(stream);
    }
    fail_with(stream, stream->failure);
}

void stream_fail_later(struct net_stream *stream, int code)
{
    stream->failure = code;
    queue_free(&stream->backlog);
    /* Not 0 ms: an owner that dials again from `ended` would keep libuv running timers for ever. */
    uv_timer_start(&stream->timer, on_failure_due, 1, 0);
}

/* Returns how many of the bytes the socket took. */
static size_t send_once(struct net_stream *stream, struct slice bytes)
{
    ssize_t count = send(stream->fd, bytes.data, bytes.len, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        stream_fail_later(stream, -errno);
    }
    return count < 0 ? 0 : (size_t)count;
}

static void send_backlog(struct net_stream *stream)
{
    if (stream->failure == 0 && queue_length(&stream->backlog) > 0) {
        queue_drop(&stream->backlog, send_once(stream, queue_peek(&stream->backlog)));
    }
    if (stream->failure || queue_length(&stream->backlog) == 0) {
        queue_free(&stream->backlog);
    }
}

void net_write(struct net_stream *stream, struct slice bytes)
{
    if (stream->state > STREAM_OPEN || stream->failure || bytes.len == 0) {
        return;
    }
    bool at_once = stream->state == STREAM_OPEN && queue_length(&stream->backlog) == 0;
    if (stream->session) {
        if (!tls_session_encrypt(stream->session, bytes)) {
            stream_fail_later(stream, UV_ENOMEM);
        } else if (at_once) {
            send_backlog(stream);
        }
    } else {
        size_t sent = at_once ? send_once(stream, bytes) : 0;
        if (sent == bytes.len || stream->failure) {
            return;
        }
        buf_put_slice(&stream->backlog.buf, slice_from(bytes, sent));
        if (stream->backlog.buf.failed) {
            stream_fail_later(stream, UV_ENOMEM);
        }
    }
    if (at_once && queue_length(&stream->backlog) > 0) {
        stream_watch(stream);
    }
}

size_t net_backlog(const struct net_stream *stream)
{
    return queue_length(&stream->backlog) + (stream->session ? stream->session->held.len : 0);
}

void net_set_reading(struct net_stream *stream, bool reading)
{
    stream->reading = reading;
    /* A pause costs system calls only if input does arrive during it. */
    if (reading && stream->state == STREAM_OPEN) {
        stream_watch(stream);
    }
}

static void announce_open(struct net_stream *stream)
{
    stream->state = STREAM_OPEN;
    if (stream->handlers->opened) {
        stream->handlers->opened(stream->arg);
    }
}

/* Early writes go out when the socket is next polled, which is what tells the owner `drained`. */
static void open_tls(struct net_stream *stream)
{
    if (tls_session_open(stream->session)) {
        announce_open(stream);
    } else {
        fail_with(stream, UV_ENOMEM);
    }
}

static void on_revocation_checked(void *arg, const char *why)
{
    struct net_stream *stream = arg;
    stream->check = NULL;
    if (why) {
        stream_fail(stream, why);
    } else {
        open_tls(stream);
        stream_watch(stream);
    }
}

static void end_handshake(struct net_stream *stream)
{
    STACK_OF(X509) *chain = stream->revocation ? tls_session_chain(stream->session) : NULL;
    if (chain == NULL) {
        open_tls(stream);
        return;
    }
    stream->state = STREAM_CHECKING;
    stream->check =
        revocation_begin(stream->revocation, stream->net->loop, chain, on_revocation_checked, stream);
    if (stream->check == NULL) {
        fail_with(stream, UV_ENOMEM);
    }
}

/* What the other side has sent stays in the socket, as after a handshake. */
static void open_plain(struct net_stream *stream)
{
    buf_put_slice(&stream->backlog.buf, buf_slice(&stream->session->held));
    tls_session_free(stream->session);
    stream->session = NULL;
    if (stream->backlog.buf.failed) {
        fail_with(stream, UV_ENOMEM);
    } else {
        announce_open(stream);
    }
}

/* `peeked` is still in the socket. What follows the handshake stays there, as `opened` may pause reading. */
static void shake_hands(struct net_stream *stream, struct slice peeked)
{
    struct error err;
    struct slice rest = peeked;
    enum tls_session_status status = tls_session_handshake(stream->session, &rest, &err);
    size_t used = status == TLS_DONE ? peeked.len - rest.len : peeked.len;
    if (used > 0 && recv(stream->fd, stream->net->received, used, 0) != (ssize_t)used) {
        fail_with(stream, UV_ECONNRESET);
        return;
    }
    send_backlog(stream);
    if (status == TLS_FAILED) {
        stream_fail(stream, err.text);
    } else if (status == TLS_DONE) {
        end_handshake(stream);
    }
}

void stream_connected(struct net_stream *stream)
{
    if (stream->session) {
        stream->state = STREAM_HANDSHAKING;
        shake_hands(stream, SLICE_NULL);
    } else {
        announce_open(stream);
    }
    stream_watch(stream);
}

static void end_input(struct net_stream *stream)
{
    stream->input_ended = true;
    if (stream->failure) {
        fail_with(stream, stream->failure);
    } else if (stream->state == STREAM_HANDSHAKING) {
        stream_fail(stream, "TLS: the other side closed the connection during the handshake");
    } else if (stream->state == STREAM_OPEN) {
        stream->handlers->ended(stream->arg, NULL);
    } else if (queue_length(&stream->backlog) == 0) {
        net_close(stream);
    }
}

static void decrypt(struct net_stream *stream, struct slice bytes)
{
    struct error err;
    struct buf plain = {.data = stream->net->decrypted, .cap = sizeof stream->net->decrypted};
    size_t backlog_before = queue_length(&stream->backlog);
    enum tls_session_status status = tls_session_decrypt(stream->session, bytes, &plain, &err);
    /* Reading can make OpenSSL answer with an alert. No owner bounds those, so they may not pile up. */
    if (backlog_before == 0) {
        send_backlog(stream);
    } else if (queue_length(&stream->backlog) > backlog_before && status == TLS_MORE) {
        status = TLS_FAILED;
        error_invalid(&err, "TLS: the other side asks for answers that it does not read");
    }
    if (plain.len > 0) {
        stream->handlers->received(stream->arg, buf_slice(&plain));
    }
    if (status == TLS_FAILED) {
        stream_fail(stream, err.text);
    } else if (status == TLS_DONE && stream->state == STREAM_OPEN) {
        end_input(stream);
    }
}

static void receive(struct net_stream *stream)
{
    int flags = stream->state == STREAM_HANDSHAKING ? MSG_PEEK : 0;
    ssize_t count = recv(stream->fd, stream->net->received, sizeof stream->net->received, flags);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR) {
            fail_with(stream, -errno);
        }
        return;
    }
    struct slice bytes = slice_of(stream->net->received, (size_t)count);
    /* A port check that sends nothing counts as plain, and so is no failed handshake. */
    bool is_plain = stream->may_be_plain && (count == 0 || bytes.data[0] != TLS_HANDSHAKE_RECORD);
    stream->may_be_plain = false;
    if (is_plain) {
        open_plain(stream);
    } else if (count == 0) {
        end_input(stream);
    } else if (stream->state == STREAM_HANDSHAKING) {
        shake_hands(stream, bytes);
    } else if (stream->state == STREAM_OPEN && stream->session) {
        decrypt(stream, bytes);
    } else if (stream->state == STREAM_OPEN) {
        stream->handlers->received(stream->arg, bytes);
    }
}

static void end_output(struct net_stream *stream)
{
    if (stream->input_ended || shutdown(stream->fd, SHUT_WR) != 0) {
        net_close(stream);
    }
}

static void resume_sending(struct net_stream *stream)
{
    send_backlog(stream);
    if (queue_length(&stream->backlog) > 0 || stream->failure) {
        return;
    }
    if (stream->state == STREAM_LINGERING) {
        end_output(stream);
    } else if (stream->state == STREAM_OPEN && stream->handlers->drained) {
        stream->handlers->drained(stream->arg);
    }
}

static void check_unread_socket(struct net_stream *stream, int status)
{
    uint8_t urgent = 0;
    int code = stream_socket_error(stream);
    /* Taking an urgent byte, which means nothing to us, keeps it from waking the loop again. */
    if (code != 0 || status < 0 || (recv(stream->fd, &urgent, 1, MSG_OOB) < 0 && errno != EAGAIN)) {
        fail_with(stream, code ? code : UV_ECONNRESET);
    }
}

static void on_try_due(uv_timer_t *timer);

/* True if its handshake has to wait. */
static bool put_off_handshake(struct net_stream *stream)
{
    struct net *net = stream->net;
    uint64_t turn_ms = uv_now(net->loop);
    stream->paced &= stream->state == STREAM_HANDSHAKING && uv_hrtime() / 1000000 >= turn_ms + PACED_TURN_MS;
    if (stream->paced) {
        net->last_try_us = MAX(net->last_try_us, turn_ms * 1000) + TRY_GAP_US;
        stop_watching(stream);
        uv_timer_start(&stream->timer, on_try_due, net->last_try_us / 1000 - turn_ms + 1, 0);
    }
    return stream->paced;
}

static void on_try_due(uv_timer_t *timer)
{
    struct net_stream *stream = timer->data;
    if (!put_off_handshake(stream)) {
        receive(stream);
        stream_watch(stream);
    }
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct net_stream *stream = poll->data;
    if (status < 0) {
        stream->events = 0; /* libuv has stopped the handle */
    }
    if (stream->state == STREAM_DIALLING) {
        stream->dial.socket_ready(stream);
        return;
    }
    if (stream->paced && put_off_handshake(stream)) {
        return;
    }
    if ((events & UV_WRITABLE) && queue_length(&stream->backlog) > 0) {
        resume_sending(stream);
    }
    if (wants_input(stream)) {
        /* After a reset, reading gives what had arrived and then the error. */
        if (status < 0 || (events & UV_READABLE)) {
            receive(stream);
        }
    } else if (stream->state != STREAM_CLOSED && (status < 0 || (events & UV_PRIORITIZED))) {
        check_unread_socket(stream, status);
    }
    stream_watch(stream);
}

int net_socket(const struct net_stream *stream)
{
    return stream->fd;
}

void net_read(struct net_stream *stream)
{
    on_poll(&stream->poll, 0, UV_READABLE);
}

void stream_watch(struct net_stream *stream)
{
    if (stream->state == STREAM_FAILED || stream->state == STREAM_CLOSED) {
        return;
    }
    /* libuv reports a reset only while it polls for something. Urgent data is the thing that never comes. */
    int events = wants_input(stream) ? UV_READABLE : UV_PRIORITIZED;
    if (stream->state == STREAM_DIALLING) {
        events = UV_WRITABLE;
    } else if (queue_length(&stream->backlog) > 0) {
        events |= UV_WRITABLE;
    }
    if (events != stream->events) {
        stream->events = events;
        uv_poll_start(&stream->poll, events, on_poll);
        stream->net->polls_changed = true;
    }
}

int net_loop_timeout_ms(struct net *net)
{
    bool changed = net->polls_changed; /* Older versions of libuv overlook that. */
    net->polls_changed = false;
    return changed ? 0 : uv_backend_timeout(net->loop);
}

/* Progress counts the kernel's queue too: a slow reader can take long to make the socket writable. */
static void on_linger_check(uv_timer_t *timer)
{
    struct net_stream *stream = timer->data;
    int queued = 0;
    (void)ioctl(stream->fd, SIOCOUTQ, &queued);
    size_t undelivered = net_backlog(stream) + (size_t)queued;
    if (undelivered < stream->linger.undelivered) {
        stream->linger.undelivered = undelivered;
        stream->linger.progress_ms = uv_now(timer->loop);
    } else if (uv_now(timer->loop) - stream->linger.progress_ms >= LINGER_MS) {
        net_close(stream);
    }
}

void net_finish(struct net_stream *stream)
{
    if (stream->state != STREAM_OPEN || stream->failure) {
        net_close(stream);
        return;
    }
    stream->state = STREAM_LINGERING;
    abandon_opening(stream);
    list_append(&stream->net->lingering, &stream->linger.link);
    stream->linger.undelivered = SIZE_MAX;
    uv_timer_start(&stream->timer, on_linger_check, 0, LINGER_CHECK_MS);
    if (stream->session) {
        tls_session_shut_down(stream->session);
    }
    resume_sending(stream);
    stream_watch(stream);
}

const char *net_remote_address(const struct net_stream *stream)
{
    return stream->remote_address;
}

uint16_t net_remote_port(const struct net_stream *stream)
{
    return stream->remote_port;
}

bool net_uses_tls(const struct net_stream *stream)
{
    return stream->session != NULL;
}

const char *net_remote_subject(const struct net_stream *stream)
{
    return stream->session ? stream->session->subject : NULL;
}

bool net_remote_certifies(const struct net_stream *stream, const char *host)
{
    return stream->session && tls_session_certifies(stream->session, host);
}

static void on_judged(void *arg, const char *why)
{
    struct net_stream *stream = arg;
    stream->check = NULL;
    stream->judged(stream->arg, why);
}

void net_judge_client(struct net_stream *stream, const struct net_tls *tls,
                      void (*judged)(void *arg, const char *why))
{
    ASSERT(stream->state == STREAM_OPEN && stream->session && stream->judged == NULL);
    struct error err;
    STACK_OF(X509) *chain = tls_session_chain_by(stream->session, tls, &err);
    const char *why = chain ? NULL : err.text;
    if (chain && tls->verify_client_address && !net_remote_certifies(stream, stream->remote_address)) {
        why = "it does not name the client's address";
    } else if (chain && tls->revocation) {
        stream->check = revocation_begin(tls->revocation, stream->net->loop, chain, on_judged, stream);
        why = stream->check ? NULL : "memory is short";
    }
    sk_X509_pop_free(chain, X509_free);
    stream->judged = judged;
    if (stream->check == NULL) {
        judged(stream->arg, why);
    }
}
