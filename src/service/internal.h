/* The service's parts, and what each offers the others. Each part's file opens with how it works. */
#pragma once

#include "base/log.h"
#include "base/queue.h"
#include "base/table.h"
#include "service/grants.h"
#include "service/inspect.h"

#include <inttypes.h>

/* With this much output unsent or foreseen, a connection's requests wait. */
#define OUTPUT_PAUSE_BYTES MIB
/* Past this, a connection whose output cannot wait is closed: events, and reads before a forwarded write. */
#define OUTPUT_BYTES_MAX (32 * MIB)
/* For all connections together. Past it requests wait, and if the flush does not bring it back, the one that
 * holds most is closed. */
#define BUFFER_BYTES_MAX (256 * MIB)

enum { GRACE_MS_MAX = 3000, WHEEL_SLOTS = 256 };

enum connection_state {
    CONNECTION_NEW,
    CONNECTION_HANDSHAKING, /* its session is on its way through the log */
    CONNECTION_OPEN,
    CONNECTION_FINISHING, /* it takes no more input, and closes once its output is sent */
    CONNECTION_CLOSED,
};

struct address_count;

struct connection {
    struct service *service;
    const struct transport *transport;
    void *handle; /* NULL once the transport has closed it */
    enum connection_state state;
    struct list_link link;       /* in `newcomers` until its handshake, then in `established` */
    struct list_link flush_link; /* in `unflushed` */
    struct list_link wait_link;  /* in the list that `waits_in` names */
    struct list *waits_in;
    struct address_count *address;
    uint16_t port;
    bool secure;
    uint64_t opened_ms;

    struct queue input; /* what could not be taken when it came */
    bool blocked, reading;
    struct buf output;
    size_t backlog;      /* what the host holds unsent */
    size_t buffer_bytes; /* as counted in the service's total */

    /* Requests that wait for an earlier one, and the writes among them. */
    struct queue waiting;
    size_t waiting_count, waiting_syncs, commands_in_flight;
    size_t foreseen_bytes;      /* of the waiting reads' replies */
    size_t largest_write_bytes; /* among those in flight */
    bool exclusive;             /* a closeSession or reconfig is in flight, and nothing may follow it yet */
    uint64_t handshake_barrier;

    struct table_link session_link;
    struct state_caller caller; /* its session id is 0 while it has none */
    struct buf identities;
    unsigned schemes;
    int32_t timeout_ms;
    bool has_read_only_flag, read_only;

    /* See proof.c. */
    struct list_link report_link;
    uint64_t reported_from, active_for;
    uint64_t confirmed_ms, heard_ms;

    struct backup *backup;   /* NULL unless it is taking one */
    struct inquiry *inquiry; /* NULL unless its next request waits for the members' answers */
    struct buf findings;     /* those, until that request is answered */

    struct list watches;
    size_t watch_count, data_watch_count, watch_bytes;
    uint64_t last_event;

    struct traffic traffic;
    uint64_t received_us, answered_at_once;
    int32_t last_opcode, last_xid;
    int64_t last_zxid;
    uint64_t last_response_ms, last_latency_us;
};

struct watch_tables {
    struct table by_path, by_pair;
    size_t recursive_count, recursive_path_bytes_max;
    struct watch_summary summary;
    uint64_t event;
};

struct proof {
    uint64_t sent, passed; /* barriers' serials */
    uint64_t confirmed_ms; /* when the newest barrier that passed was sent */
    uint64_t due_ms;
    struct list unconfirmed;
    struct buf report;
};

struct expiry {
    bool leading;
    struct table leases;
    struct list wheel[WHEEL_SLOTS];
    uint64_t next_tick;
    uint64_t granted_ms; /* no session counts as silent from before this */
};

struct reaper {
    uint64_t due_ms, minute_ends_ms;
    uint32_t reaped_this_minute;
};

struct service {
    struct service_options options;
    struct service_host host;
    struct cluster *cluster;
    unsigned rules;
    uint64_t now_us, now_ms, turn_ms, sweep_ms, cluster_due_ms;

    struct list newcomers, established, unflushed;
    struct list ready, congested, syncing; /* connections that can go on, or wait for the log or a barrier */
    struct list crowded;                   /* those that wait for the flush to make room */
    struct table by_session, by_address;
    struct queue proposers; /* a connection pointer for each command in flight, in order */
    struct connection *reconfigurer, *reader;
    size_t buffer_bytes;

    struct watch_tables watches;
    struct proof proof;
    struct expiry expiry;
    struct reaper reaper;
    struct grants grants;
    struct inquiries *inquiries;
    struct service_metrics metrics;
    struct log_limit log_limit;
};

/* A request whose header has been read. */
struct request {
    int32_t xid, opcode;
    struct slice body;
};

/* How long a server may go without proof, and how much later than its timeout a session therefore expires. */
static inline uint64_t grace_ms(int32_t timeout_ms)
{
    return MIN((uint64_t)timeout_ms / 3, GRACE_MS_MAX);
}

static inline struct state *service_state(const struct service *service)
{
    return cluster_state(service->cluster);
}

static inline size_t unsent_bytes(const struct connection *connection)
{
    return connection->output.len + connection->backlog;
}

/* service.c */
void service_read_clock(struct service *service);

/* connection.c */
/* Both take effect at the next flush, so they are safe anywhere. */
void connection_close(struct connection *connection);
void connection_finish(struct connection *connection);
/* Closes it and logs why. */
void connection_drop(struct connection *connection, const char *format, ...) PRINTF_LIKE(2, 3);
/* Counts its buffers, and has it flushed. */
void connection_mark(struct connection *connection);
void connection_wait_in(struct connection *connection, struct list *list);
/* Goes on with its waiting requests and its input. */
void connection_resume(struct connection *connection);
void connection_flush(struct connection *connection);
void connection_propose(struct connection *connection, const struct client_command *command);
const char *connection_address(const struct connection *connection);

/* handshake.c */
/* False if it must wait. */
bool handshake_take(struct connection *connection, struct slice payload);
void handshake_applied(struct connection *connection, const struct state_session *session);
struct connection *session_connection(const struct service *service, int64_t session_id);
void session_detach(struct connection *connection);

/* order.c */
/* False if it must wait. */
bool order_take(struct connection *connection, struct slice payload);
void order_drain(struct connection *connection);
bool order_write_applied(struct connection *connection, const struct outcome *outcome);
void order_reconfig_ended(struct connection *connection, enum wire_error error);
void order_count_latency(struct connection *connection, struct histogram *histogram, uint64_t since_us,
                         uint64_t count);

/* answer.c */
/* Begins a reply. Its body follows in the connection's output, and is kept only if the result is WIRE_OK. */
size_t answer_begin(struct connection *connection, const struct request *request, int64_t zxid);
void answer_end(struct connection *connection, size_t start, enum wire_error error);
void answer_with(struct connection *connection, const struct request *request, enum wire_error error,
                 struct slice body);
/* For any request that this server answers by itself. */
void answer_locally(struct connection *connection, const struct request *request);
size_t answer_size(const struct connection *connection, const struct request *request);

/* auth.c */
void auth_answer(struct connection *connection, const struct request *request,
                 const struct wire_request *fields);
void auth_answer_sasl(struct connection *connection, const struct request *request, struct slice token);
void auth_list_identities(const struct connection *connection, struct buf *out);
bool auth_suffices(const struct connection *connection);
void auth_note_failure(struct connection *connection, const char *why);

/* backups.c */
/* Appends the reply's body to the connection's output. */
void backups_answer(struct connection *connection, const struct wire_request *fields);
/* Whether the request may do without the authentication that the server requires of others. */
bool backups_excuse_auth(const struct connection *connection, const struct request *request);
void backups_end(struct connection *connection);

/* watches.c */
void watch_add(struct connection *connection, struct slice path, enum watch_kind kind);
/* Returns whether the connection has any of these kinds on the path. */
bool watch_find(struct connection *connection, struct slice path, unsigned kinds, bool remove);
void watches_each_on(const struct service *service, struct slice path, watch_visitor visit, void *arg);
void watches_remove_all(struct connection *connection);
void watches_notify(void *arg, const struct state_change *change);
void watch_send_event(struct connection *connection, int64_t zxid, enum wire_event type, struct slice path);

/* whereabouts.c */
/* An inquiry_answerer for the service. */
bool whereabouts_answer(void *arg, const struct question *question, struct buf *facts);
/* For an `exists`. If it brings a question, this asks the members, and is true until they have answered. */
bool whereabouts_are_awaited(struct connection *connection, const struct request *request);
void whereabouts_end(struct connection *connection);

/* proof.c */
void proof_note_activity(struct connection *connection);
/* Has a barrier sent in this turn, and returns its serial. */
uint64_t proof_request_barrier(struct service *service);
bool proof_is_fresh(const struct service *service, uint64_t within_ms);
bool proof_allows_output(struct connection *connection);
void proof_send(struct service *service);
void proof_barrier_passed(void *arg, struct barrier barrier, struct slice verdict);
void proof_drop_unproven(struct service *service);

/* expiry.c */
void expiry_set_leading(void *arg, bool leading);
void expiry_session_changed(struct service *service, int64_t id, const struct state_session *session);
void expiry_judge_report(void *arg, struct slice report, struct buf *verdict);
void expiry_run(struct service *service);

/* reaper.c */
void reaper_run(struct service *service);
