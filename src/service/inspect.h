/* What monitoring sees of the service. All that these give is lent until the service is next called. */
#pragma once

#include "base/cursor.h"
#include "service/availability.h"
#include "service/inquiry.h"
#include "service/namespaces.h"
#include "service/service.h"

struct traffic {
    uint64_t packets_received, packets_sent;
    struct summary latency_us;
};

/* Of DATA_WATCHES. All that a connection has on one path count as one. */
struct watch_summary {
    size_t connections, paths, watches;
};

struct service_metrics {
    struct traffic traffic; /* since the last reset */
    uint64_t bytes_received, bytes_sent;
    uint64_t connections_requested, connections_rejected, connections_dropped;
    uint64_t sessions_expired, auth_failures, writes_over_memory_limit;
    uint64_t connections_turned_away, handshakes_late, replies_stale;
    uint64_t ensemble_checks_passed, ensemble_checks_failed, ensemble_checks_skipped;
    uint64_t resumes_requested; /* here */
    uint64_t resumes_of_peers;  /* applied while this server led */
    struct summary reply_bytes; /* since the last reset, as is the next */
    uint64_t last_reply_bytes;
    uint64_t event_bytes;
    struct summary watchers_told[WIRE_NODE_CHILDREN_CHANGED + 1]; /* of each event, by enum wire_event */
    struct histogram propagation_ms; /* from the leader's time of a change to its being applied here */
    struct histogram own_commit_ms, learnt_commit_ms; /* those as the leader, and the others */
    struct histogram turn_wait_ms, turn_hold_ms;      /* of the turns that were released here */
    uint64_t turns_given_early;
    struct watch_summary data_watches;
    struct namespaces namespaces;
    struct availability availability;
    struct histogram read_latency_us, write_latency_us;
    size_t connections, outstanding_requests, watches, read_only_sessions;
};

struct connection_view {
    void *handle;
    const char *address;
    uint16_t port;
    bool secure, reading, writing;
    int64_t session_id; /* 0 before the handshake is answered */
    int32_t timeout_ms;
    struct slice identities; /* as in state_caller */
    size_t outstanding_requests, watches;
    struct traffic traffic;
    int64_t established_wall_ms;
    /* Of the last request that was answered. */
    int32_t last_opcode, last_xid;
    int64_t last_zxid;
    uint64_t last_response_ms, last_latency_us;
};

/* A connection can hold several of these on one path. */
enum watch_kind { WATCH_DATA = 1, WATCH_CHILDREN = 2, WATCH_PERSISTENT = 4, WATCH_RECURSIVE = 8 };
/* The kinds that ZooKeeper's reports cover. */
#define DATA_WATCHES (WATCH_DATA | WATCH_PERSISTENT | WATCH_RECURSIVE)

const struct service_options *service_options(const struct service *service);
const struct service_metrics *service_metrics(const struct service *service);
void service_reset_traffic(struct service *service);
void service_reset_connection_traffic(struct service *service);

struct connection_view connection_view(const struct connection *connection);
void service_each_connection(const struct service *service,
                             void (*visit)(void *arg, const struct connection *), void *arg);

typedef void (*watch_visitor)(void *arg, struct slice path, int64_t session_id, unsigned kinds);
/* A walk over all watches that may last for many turns. Those of one connection come together, or else those
 * of one path. Start with a zeroed one, and end it before the service is freed. */
struct watch_walk {
    bool by_path;
    struct list_cursor groups, watches;
};
void service_walk_watches(struct service *service, bool by_path, struct watch_walk *walk);
/* Visits one watch at most, or all of one path. False at the end. */
bool watch_walk_step(struct watch_walk *walk, watch_visitor visit, void *arg);
void watch_walk_end(struct watch_walk *walk);
void connection_each_watch(const struct connection *connection, watch_visitor visit, void *arg);

/* For asking all members. */
struct inquiries *service_inquiries(const struct service *service);
/* Visits one contender's path for each lock that has had one since the start, until told false. */
void service_each_queue(const struct service *service, bool (*visit)(void *arg, struct slice path),
                        void *arg);
/* When this server sent the newest ReadIndex that a quorum has confirmed, on the monotonic clock. */
uint64_t service_confirmed_ms(const struct service *service);

/* When the session will expire unless it is heard from, on the monotonic clock. 0 except on the leader. */
uint64_t service_session_deadline_ms(const struct service *service, int64_t session_id);
