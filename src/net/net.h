/* TCP streams on a libuv loop, plain or TLS. Call only from the loop's thread.
 * libpaddock uses this too, so nothing here logs, prints, raises SIGPIPE or aborts for want of memory. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <uv.h>

struct net; /* one a loop: it holds the read buffer that all of its streams share */
struct net_stream;
struct net_listener;
struct net_tls; /* net/tls.h */

/* None of these runs inside a call to this module, nor after net_close or net_finish. */
struct net_handlers {
    /* May be NULL. The stream is connected and any certificate accepted. It comes before any data. */
    void (*opened)(void *arg);
    /* `bytes` are lent until it returns. */
    void (*received)(void *arg, struct slice bytes);
    /* May be NULL. A backlog has just been written in full. */
    void (*drained)(void *arg);
    /* The stream failed, or with a NULL `why` the other side finished sending. The owner must still call
     * net_close or net_finish, and in the second case may write first; if it keeps the stream, a failure
     * may still follow. `why` is lent until it returns. */
    void (*ended)(void *arg, const char *why);
};

struct net *net_new(uv_loop_t *loop);
/* For one who polls uv_backend_fd: how long until the loop must run again anyway, or -1. */
int net_loop_timeout_ms(struct net *net);
/* For shutdown: closes the streams that linger after net_finish, so that the loop runs dry at once. */
void net_close_lingering(struct net *net);
/* After every stream and listener is closed and the loop has run dry. */
void net_free(struct net *net);

/* `accepted` must call net_adopt or net_close. `host` is an address in numbers, or NULL for every interface,
 * IPv4 and IPv6. `tls` may be NULL, and must outlive the listener.
 * The owner of a stream keeps the time limit for its TLS handshake. */
struct net_listener *net_listen(struct net *net, const char *host, uint16_t port, struct net_tls *tls,
                                void (*accepted)(void *arg, struct net_stream *stream), void *arg,
                                struct error *err);
/* For a library that accepts by itself. Returns the socket, or a negative errno value. */
int net_listening_socket(const struct addrinfo *address);
/* The port that it is bound to, which the system chose if 0 was asked for. */
uint16_t net_listener_port(const struct net_listener *listener);
/* How a listener takes connections. It starts with a zeroed one. */
struct net_admission {
    /* With TLS, it takes plain text too. A connection's first byte decides, so the client must speak first,
     * and no plain protocol may begin with 0x16. */
    bool also_plain;
    /* TLS handshakes begin only while the loop's turn is young, so that a crowd of them holds nothing up. */
    bool paced;
    /* It turns connections away rather than take this many of the process's last file descriptors (16 if 0,
     * and half of the limit at most), so a flood leaves some for files and for other listeners. */
    unsigned reserve;
    /* May be NULL. It is called, with the listener's `arg`, whenever a connection cannot be taken. */
    void (*starved)(void *arg);
};
void net_listener_set_admission(struct net_listener *listener, struct net_admission admission);
void net_listener_close(struct net_listener *listener);
void net_adopt(struct net_stream *stream, const struct net_handlers *handlers, void *arg);
/* In place of net_adopt, for a stream that is to live on another thread's loop. Gives it up, and returns its
 * successor, which belongs to no loop. NULL for want of memory. */
struct net_stream *net_detach(struct net_stream *stream);
/* On that thread. `opened` or `ended` may run inside this call. */
void net_attach(struct net *net, struct net_stream *detached, const struct net_handlers *handlers, void *arg);

/* Looks `host` up and tries each address. With `tls`, the certificate must name `host`.
 * The outcome is `opened` or `ended`; the caller keeps the time limit. NULL only for want of memory. */
struct net_stream *net_connect(struct net *net, const char *host, uint16_t port, struct net_tls *tls,
                               const struct net_handlers *handlers, void *arg);
/* Whether a dial has got no further than looking its host up. */
bool net_awaits_name(const struct net_stream *stream);

/* Makes one attempt to write at once, and copies what is left into the backlog. A failure shows as `ended`.
 * Bytes written before `opened` wait in the backlog. The owner bounds the backlog. */
void net_write(struct net_stream *stream, struct slice bytes);
size_t net_backlog(const struct net_stream *stream);
/* For an owner that waits on one open stream by itself, to save running the loop. The socket is lent.
 * net_read reads it once, and unlike the other calls, runs the handlers. */
int net_socket(const struct net_stream *stream);
void net_read(struct net_stream *stream);
/* A stream starts out reading. While paused, a reset still shows as `ended`, but an orderly close waits. */
void net_set_reading(struct net_stream *stream, bool reading);

/* Both give the stream up. net_close drops the backlog. net_finish sends it, half-closes, and discards input
 * until the peer closes too or two seconds pass without progress, so no reset destroys the last reply. */
void net_close(struct net_stream *stream);
void net_finish(struct net_stream *stream);

/* Returns the port. An IPv4-mapped address shows as IPv4. */
uint16_t net_format_address(const struct sockaddr *address, char text[INET6_ADDRSTRLEN]);

/* The other side. The address is as net_format_address gives it, and lent for the stream's life. */
const char *net_remote_address(const struct net_stream *stream);
uint16_t net_remote_port(const struct net_stream *stream);
/* Where the listener allows plain text, that is known only once it has opened. */
bool net_uses_tls(const struct net_stream *stream);
/* Once opened: the subject of its verified certificate as Java's X500Principal prints it, or NULL. */
const char *net_remote_subject(const struct net_stream *stream);
/* Once opened: whether its verified certificate names `host`. */
bool net_remote_certifies(const struct net_stream *stream, const char *host);
/* Once opened, and once only: whether a listener with `tls` would accept that certificate too, revocation
 * included. `judged` gets the handlers' argument, and NULL if it would. It may run inside this call, and does
 * not run after the stream has failed or been given up. */
void net_judge_client(struct net_stream *stream, const struct net_tls *tls,
                      void (*judged)(void *arg, const char *why));
