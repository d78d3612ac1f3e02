/* Load on a ZooKeeper-protocol server: many sessions on one loop, driven a step at a time. It speaks the
 * protocol itself, since libpaddock's thread a session would cost more than the server being measured.
 *
 * The first failure stays in `error`, and later steps do nothing, so a workload checks once at its end. */
#pragma once

#include "base/histogram.h"
#include "client/settings.h"
#include "login/login.h"
#include "net/net.h"
#include "wire/records.h"

enum { LOAD_DEPTH_MAX = 1024, LOAD_SETUP_DEPTH = 64, NS_PER_US = 1000, NS_PER_MS = 1000 * 1000 };

struct load_request {
    uint64_t sent_ns;
    int32_t opcode;
};

struct load_session {
    struct load *load;
    const struct server *server;
    struct net_stream *stream;   /* NULL before and after its connection */
    struct buf partial;          /* the start of a frame */
    int32_t timeout_ms;          /* as granted; 0 until then */
    struct login_attempt *login; /* while it logs in with SASL */
    bool awaits_token;
    uint32_t sent, answered;
    uint64_t number;    /* of the operation that began last, counted through the step */
    uint64_t active_ns; /* when it last sent something */
    uint64_t began_ns;  /* when its operation began, for one that is more than a request */
    int64_t ticket;     /* the number of its node in the lock's queue */
    struct load_request *in_flight;
};

struct load_reply {
    struct load_request request;
    int32_t error; /* WIRE_OK, or the one that the step tolerates */
    struct reader body;
};

struct load_result {
    struct histogram latency_us; /* also of those that ended late, or a stall at the end would be hidden */
    uint64_t operations;         /* those that ended within `elapsed_ns` */
    uint64_t elapsed_ns;
};

/* A number of operations of one kind. Each starts in `begin` and lasts until load_end is called for it. */
struct load_step {
    const char *label; /* for the progress line */
    uint64_t count;
    uint64_t duration_ms; /* if set, no operation begins or counts after this long */
    uint64_t quiet_ms;    /* how long the server is expected to say nothing at first */
    /* With `window`, operation N runs on session N, and that many run at once. Otherwise every session, or
     * `only` that one, keeps `depth` going. */
    uint64_t window, depth;
    struct load_session *only;
    /* In place of those two: this many begin a second, on the sessions in turn, whether or not earlier ones
     * have ended. Each counts from when it was due. */
    uint64_t rate;
    int32_t tolerated_error;
    bool tidies;                /* it runs in full after a signal too */
    struct load_result *result; /* added to; may be NULL */

    void (*begin)(struct load_session *session);
    /* If NULL, a reply is recorded and ends its operation. */
    void (*answered)(struct load_session *session, struct load_reply *reply);
    void (*notified)(struct load_session *session, struct slice path); /* may be NULL */
};

struct load {
    /* Set these before load_open. */
    const struct settings *settings;
    uint64_t patience_ms; /* how long a step may go without progress */

    struct error error;
    int signal; /* the SIGINT or SIGTERM that came, or 0 */
    struct load_session *sessions;
    size_t session_count;
    uint64_t now_ns;
    int32_t event;     /* the type of the one that a step is being told of */
    const char *title; /* for the progress line */

    const struct load_step *step;
    uint64_t begun, ended, requests_in_flight;
    uint64_t started_ns, deadline_ns, progress_ns;
    int32_t timeout_ms;
    uint32_t in_flight_mask;
    bool shows_progress;
    struct buf output; /* for `writer`, sent when another session writes or the turn ends */
    struct load_session *writer;
    uv_loop_t loop;
    uv_timer_t ticker;
    uv_signal_t signals[2];
    struct net *net;
};

void load_open(struct load *load);
void load_close(struct load *load);
void load_fail(struct load *load, const char *format, ...) PRINTF_LIKE(2, 3);

/* Makes room for sessions that keep up to `depth` requests in flight, and opens them, in turn on each server.
 * `result` may be NULL. load_disconnect must follow, even after a failure. */
void load_connect(struct load *load, size_t count, uint64_t depth, int32_t timeout_ms,
                  struct load_result *result);
void load_disconnect(struct load *load);

/* Returns when all that began has ended and every request is answered. */
void load_run(struct load *load, const struct load_step *step);
/* Keeps the sessions alive until stdin gives a line or ends. */
void load_pause(struct load *load);

/* For a step's functions. */
void load_record(struct load *load, uint64_t since_ns);
void load_end(struct load_session *session);
/* Both of those. */
void load_end_timed(struct load_session *session, uint64_t since_ns);
void load_send(struct load_session *session, const struct wire_request *request);
/* Gives one last sign of life and hangs up, so that the session is left to expire. */
void load_abandon(struct load_session *session);

/* What load.c takes from step.c and link.c. */
bool load_may_begin(const struct load *load);
void load_begin(struct load_session *session);
void load_dial(struct load_session *session);
void load_ping(struct load_session *session);
void load_flush(struct load *load);
void load_hang_up(struct load_session *session);
