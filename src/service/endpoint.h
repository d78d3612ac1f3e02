/* This server's end of a client's connection: who the client is, the output, and what the connection waits
 * for. The parts of a connection answer through it, and it calls none of them. */
#pragma once

#include "service/context.h"

/* With this much output unsent or foreseen, a connection's requests wait. */
#define OUTPUT_PAUSE_BYTES MIB
/* Past this, a connection whose output cannot wait is closed: one with reads before a forwarded write, or one
 * that has stopped reading its events. */
#define OUTPUT_BYTES_MAX (32 * MIB)

enum endpoint_state {
    ENDPOINT_NEW,
    ENDPOINT_HANDSHAKING, /* its session is on its way through the log */
    ENDPOINT_OPEN,
    ENDPOINT_FINISHING, /* it takes no more input, and closes once its output is sent */
    ENDPOINT_CLOSED,
};

/* What must come before a connection is resumed: the next turn, a turn with work to spare, an entry that is
 * being applied or awaited, room in the log, a ReadIndex, a flush that brings all connections' buffers
 * back under the memory limit, or the next sweep. */
enum endpoint_wait {
    WAIT_NONE,
    WAIT_TURN,
    WAIT_SMALL_WORK,
    WAIT_WORK,
    WAIT_APPLY,
    WAIT_LOG,
    WAIT_READ_INDEX,
    WAIT_MEMORY,
    WAIT_SWEEP,
    WAITS
};

struct endpoint {
    struct service_context *context;
    struct connection *connection; /* its owner */
    const struct transport *transport;
    enum endpoint_state state;
    enum endpoint_wait wait;
    bool blocked;               /* its next request cannot be taken yet */
    bool read_only;             /* its session is local, and not in the log */
    bool manages;               /* an operator's, which a drain leaves alone */
    bool sees_clients;          /* it is shown every session, whatever `cons` would show */
    struct state_caller caller; /* its session id is 0 before the handshake, and again once it is closed */
    struct buf output;
    size_t backlog;                   /* what the transport holds unsent */
    size_t input_bytes, queued_bytes; /* held for it by connection.c and order.c */
    size_t held_bytes;                /* replies that wait behind events; see feeds.h */
    size_t work;                      /* done for it since its last flush */
    size_t commands_in_flight;
    uint64_t opened_ms, heard_ms;
    uint64_t silent_until_ms; /* once it is closed, its transport stays open until then */
    struct usage usage;
    struct usage_mark {
        struct usage usage;
        uint64_t ms;
    } marks[2]; /* the usage at two earlier times, the older first */
    /* For monitoring. The handle is NULL once the transport is closed, and the timeout 0 until a handshake.
     */
    struct connection_view view;
};

/* A request whose header has been read. */
struct request {
    int32_t xid, opcode;
    struct slice body;
};

static inline size_t unsent_bytes(const struct endpoint *endpoint)
{
    return endpoint->output.len + endpoint->held_bytes + endpoint->backlog;
}

static inline void endpoint_charge(struct endpoint *endpoint, size_t work)
{
    endpoint->work += work;
    endpoint->context->work += work;
}

/* Gives back the memory of a large buffer that is empty. */
void trim_idle_buffer(struct buf *buf);

/* All endpoints of a server. */

struct endpoints *endpoints_new(struct service_context *context);
/* It must be empty. */
void endpoints_free(struct endpoints *all);
/* Gives the first for NULL, and NULL after the last. Those that have sent a handshake come first. */
struct endpoint *endpoints_next(const struct endpoints *all, struct endpoint *after);
/* The one that has waited longest, which then waits no more. NULL if there is none. */
struct connection *endpoints_take_waiting(struct endpoints *all, enum endpoint_wait wait);
/* All that wait for this now wait only for the next turn. */
void endpoints_wake(struct endpoints *all, enum endpoint_wait wait);
bool endpoints_await(const struct endpoints *all, enum endpoint_wait wait);
/* Whose command is the oldest in flight, among the resumes or among the rest; or NULL. endpoint_command_ended
 * must follow. */
struct endpoint *endpoints_take_proposer(struct endpoints *all, enum command_kind kind);
/* It stays the first until endpoint_settle. NULL if there is none. */
struct connection *endpoints_first_unflushed(const struct endpoints *all);
void endpoints_drop_late_handshakes(struct endpoints *all);
/* Whether their buffers together are over the memory limit. */
bool endpoints_lack_memory(const struct endpoints *all);
/* False, and it drops none, unless they have been for a while. */
bool endpoints_drop_largest(struct endpoints *all);

/* One endpoint. */

/* NULL if a limit refuses it, which is logged. */
struct endpoint *endpoint_open(struct endpoints *all, const struct transport *transport, void *handle,
                               const char *address, uint16_t port);
/* Starts the time limit for its handshake again. */
void endpoint_extend(struct endpoint *endpoint);
/* Its handshake is accepted. */
void endpoint_establish(struct endpoint *endpoint, int32_t timeout_ms);
void endpoint_wait(struct endpoint *endpoint, enum endpoint_wait wait);
/* Whether it must wait for memory. If so it waits until it is resumed, even if memory comes free sooner. */
bool endpoint_waits_for_memory(struct endpoint *endpoint);
/* As context_awaits_version, for as long as its client can do without an answer to a ping. */
bool endpoint_awaits_version(struct endpoint *endpoint, uint64_t *asked_ms);
void endpoint_propose(struct endpoint *endpoint, const struct client_command *command);
void endpoint_command_ended(struct endpoint *endpoint);

/* The reply's body follows in the output, and is kept only if the result is WIRE_OK. */
size_t endpoint_begin_reply(struct endpoint *endpoint, const struct request *request, int64_t zxid);
void endpoint_end_reply(struct endpoint *endpoint, size_t start, enum wire_error error);
/* A whole reply, with the state's zxid. */
void endpoint_reply(struct endpoint *endpoint, const struct request *request, enum wire_error error,
                    struct slice body);
void endpoint_count_packet_sent(struct endpoint *endpoint);
/* Its usage of the last five to ten seconds, or of longer if it has been idle. */
struct rate endpoint_recent_usage(const struct endpoint *endpoint);
/* Counts its buffers, and has it flushed at the end of the turn. */
void endpoint_mark(struct endpoint *endpoint);

/* These four free nothing before the flush, so they are safe anywhere. */
void endpoint_close(struct endpoint *endpoint);
/* The same, but its client notices nothing but silence for that long. */
void endpoint_close_silently(struct endpoint *endpoint, uint64_t for_ms);
/* Closes it once its output is sent. */
void endpoint_finish(struct endpoint *endpoint);
/* Closes it and logs why. */
void endpoint_drop(struct endpoint *endpoint, const char *format, ...) PRINTF_LIKE(2, 3);

/* The steps of a flush. */
void endpoint_send(struct endpoint *endpoint);
void endpoint_close_transport(struct endpoint *endpoint, bool orderly);
/* True if it has freed the endpoint: the transport is closed, and no command in flight points to it. */
bool endpoint_settle(struct endpoint *endpoint);
