/* Internal: what listeners and dialling share with streams. Errors are libuv's negative codes. */
#pragma once

#include "base/list.h"
#include "base/queue.h"
#include "net/net.h"
#include "net/revocation.h"
#include "net/tls_session.h"

/* The most that one stream reads in one turn of the loop. */
#define NET_READ_BYTES (64 * KIB)

struct net {
    uv_loop_t *loop;
    struct list lingering;
    struct list queries;           /* lookup.c's */
    struct revocation *revocation; /* for the streams that came from another loop; may be NULL */
    uint64_t last_try_us;          /* of the paced handshakes that wait, on the loop's clock */
    bool polls_changed;
    uint8_t received[NET_READ_BYTES];
    uint8_t decrypted[NET_READ_BYTES + TLS_CARRY_BYTES];
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum stream_state {
    STREAM_DIALLING,
    STREAM_HANDSHAKING,
    STREAM_CHECKING, /* whether the other side's certificate is revoked; the owner's bytes wait */
    STREAM_OPEN,
    STREAM_FAILED,    /* the owner has been told, and has yet to give it up */
    STREAM_LINGERING, /* given up by net_finish */
    STREAM_CLOSED,    /* freed once libuv lets go of its handles */
};

/* Zeroed unless the stream is connecting. */
struct dial {
    void (*socket_ready)(struct net_stream *stream);
    struct net_lookup *lookup; /* which owns a name's addresses */
    struct addrinfo *literal;  /* for a host in numbers */
    const struct addrinfo *next;
};

struct net_stream {
    struct net *net;
    const struct net_handlers *handlers;
    void *arg;
    struct tls_session *session;                /* NULL without TLS */
    struct revocation *revocation;              /* held; NULL unless that is checked */
    struct revocation_model revocation_model;   /* while it is detached */
    struct revocation_check *check;             /* while it is */
    void (*judged)(void *arg, const char *why); /* net_judge_client's */
    struct queue backlog;                       /* as it goes on the wire */
    enum stream_state state;
    int fd;      /* -1 until there is a socket, and `poll` with it */
    int events;  /* what `poll` waits for */
    int failure; /* met inside one of the owner's calls; `timer` reports it */
    bool reading, input_ended;
    bool may_be_plain; /* until its first byte shows whether it is TLS */
    bool paced;        /* until its handshake begins */
    uint8_t handles;
    uint16_t remote_port;
    char remote_address[INET6_ADDRSTRLEN];
    struct dial dial;
    struct {
        struct list_link link;
        size_t undelivered;
        uint64_t progress_ms;
    } linger;
    uv_poll_t poll;
    uv_timer_t timer;
};

/* `host` is whom it will dial, or NULL if it was accepted. NULL for want of memory. */
struct net_stream *stream_new(struct net *net, const struct net_tls *tls, const char *host);
/* Takes `fd`, even on failure, in place of any socket that it had. */
int stream_attach(struct net_stream *stream, int fd, const struct sockaddr *remote);
/* The parts of those two that tie it to a loop. */
void stream_bind(struct net_stream *stream, struct net *net);
int stream_take_socket(struct net_stream *stream, int fd);
void stream_on_handle_closed(uv_handle_t *handle);
/* Polls for what its state calls for. */
void stream_watch(struct net_stream *stream);
int stream_socket_error(const struct net_stream *stream);
/* These two call the owner, so they are only for callbacks from the loop. */
void stream_connected(struct net_stream *stream);
void stream_fail(struct net_stream *stream, const char *why);
void stream_fail_later(struct net_stream *stream, int code);
void stream_end_dial(struct net_stream *stream);
