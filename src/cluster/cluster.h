/* One server's part in the ensemble: it founds or joins, replicates the log with libraft, forwards writes
 * exactly once, applies what is committed, and takes and sends snapshots.
 *
 * It does no I/O. The host feeds it messages and finished disk jobs, and carries out what it asks for.
 * Call only from one thread, and never from inside one of the host's functions. */
#pragma once

#include "base/histogram.h"
#include "cluster/message.h"
#include "cluster/recovery.h"

struct cluster;

struct cluster_options {
    uint64_t server_id;
    bool standalone;
    struct members members; /* as configured, this server among them; standalone, only its id counts */
    unsigned rules;         /* enum state_rule */
    enum version version;   /* the newest to offer; only tests set an older one */
    uint32_t election_timeout_ms;
    uint32_t catch_up_timeout_ms; /* without progress, a transfer starts over and a reconfig fails */
    uint64_t snapshot_bytes_min;  /* of log between snapshots; never less than the last snapshot's size */
    uint64_t snapshot_bytes_max, snapshot_writes; /* either brings one on sooner, unless it is 0 */
    size_t snapshots_kept;                        /* at least 2 */
    size_t snapshot_chunk_bytes;
};

struct cluster_options cluster_default_options(void);

struct cluster_host {
    void *arg;
    uint64_t (*monotonic_us)(void *arg);
    int64_t (*wall_clock_ms)(void *arg);
    void (*random)(void *arg, void *bytes, size_t count); /* fit for secrets */
    /* Only while that link is up. `message` is lent. It may be lost, doubled or overtaken. */
    void (*send)(void *arg, uint64_t peer_id, enum peer_channel channel, struct slice message);
    /* The host runs the job in its lane, in order, and brings it to cluster_job_done. */
    void (*submit)(void *arg, struct store_job *job);
    void (*members_changed)(void *arg);
    /* The server must stop. From here on the cluster only frees the jobs that it is brought. */
    void (*fail)(void *arg, const char *why);
    /* As `fail`, but the host then calls recovery_set_aside and starts the server again. */
    void (*start_over)(void *arg, const char *why);
};

/* A barrier passes once a leader that a quorum still backed has seen it, and this server has applied all that
 * that leader had committed. It is both the linearizable `sync` and proof that sessions are kept alive. */
struct barrier {
    uint64_t serial;
    uint64_t sent_ms;
};

struct cluster_listener {
    struct machine_listener machine;
    /* No outcome will come for any command proposed so far, and changes may have gone untold. */
    void (*reset)(void *arg);
    /* This server began, or ceased, to lead with all earlier entries applied. */
    void (*leading_changed)(void *arg, bool leading);
    /* On the leader, which has applied all that the sender had. */
    void (*judge_report)(void *arg, struct slice report, struct buf *verdict);
    void (*barrier_passed)(void *arg, struct barrier barrier, struct slice verdict);
    /* Those sent so far went to a leader that is gone. */
    void (*barriers_lost)(void *arg);
};

/* Whether there are peers from which this server could get back what it has lost. */
bool cluster_has_other_voters(const struct cluster_options *options);
/* Whether this data may be served under these options. The error names the command that resolves it. */
int cluster_check(const struct cluster_options *options, const struct recovered *recovered,
                  struct error *err);
/* Takes over what was recovered, which cluster_check has accepted. Nothing happens before the first turn. */
struct cluster *cluster_new(const struct cluster_options *options, const struct cluster_host *host,
                            struct recovered *recovered);
/* Jobs that are still out are the host's to free. */
void cluster_free(struct cluster *cluster);

/* From the host. */

/* 0 until it is known. */
uint64_t cluster_ensemble_id(const struct cluster *cluster);
/* Whether a server that gives this as its cluster_ensemble_id may be linked. */
int cluster_check_peer_ensemble(const struct cluster *cluster, uint64_t ensemble_id, struct error *err);
void cluster_link_changed(struct cluster *cluster, uint64_t peer_id, enum peer_channel channel, bool up);
/* Fails on a malformed message or one from another ensemble, and the host should then close the link. */
int cluster_receive(struct cluster *cluster, uint64_t peer_id, struct slice bytes, struct error *err);
void cluster_job_done(struct cluster *cluster, struct store_job *job);
/* The servers to keep links to, and where they are. */
void cluster_members(const struct cluster *cluster, struct members *members);
/* Hands over any leadership and finishes storing the log. Go on taking turns until cluster_stopped. */
void cluster_stop(struct cluster *cluster);
bool cluster_stopped(const struct cluster *cluster);

/* From the service. */

void cluster_listen(struct cluster *cluster, const struct cluster_listener *listener);
const struct cluster_host *cluster_host(const struct cluster *cluster);
const struct cluster_options *cluster_options(const struct cluster *cluster);
/* Lent until the cluster is next called. */
struct state *cluster_state(const struct cluster *cluster);

/* The two halves of a turn. The first runs timers and applies entries; the second sends all that has been
 * proposed since. The second returns the milliseconds until the next turn is due at the latest.
 *
 * The first is true if the listener's `command_applied` has paused it. The caller then answers its reads, and
 * calls cluster_resume, again and again until that is false. Nothing else may drive the cluster meanwhile. */
bool cluster_advance(struct cluster *cluster);
bool cluster_resume(struct cluster *cluster);
uint64_t cluster_flush(struct cluster *cluster);
/* Whether a write is waiting for this server's next turn after a sync or a peer's answer. */
bool cluster_awaits_commit(const struct cluster *cluster);

/* Whether the state is a founded ensemble's, however stale. */
bool cluster_has_history(const struct cluster *cluster);
/* Whether new sessions may be served. Commands may be proposed from when it is first true until the
 * listener's `reset`. */
bool cluster_registered(const struct cluster *cluster);
/* Whether so much is unapplied that no more should be proposed for now. */
bool cluster_congested(const struct cluster *cluster);
void cluster_propose(struct cluster *cluster, const struct client_command *command);
/* Only while leading. False if the log has no room now. */
bool cluster_decree(struct cluster *cluster, enum entry_kind kind, struct slice body);
/* A barrier may be lost, and a later one stands for all before it. */
void cluster_send_barrier(struct cluster *cluster, struct barrier barrier, struct slice report);
uint32_t cluster_heartbeat_ms(const struct cluster *cluster);
void cluster_set_client_count(struct cluster *cluster, uint32_t clients);
/* Peers are told, for their monitoring. */
void cluster_set_serving(struct cluster *cluster, bool serving);

enum version cluster_version(const struct cluster *cluster);
/* Whether that version is active. If it is not, the leader is asked to make it so, and from then on no older
 * Paddock can take a member's place. So call it only when a feature of that version is about to be used. */
bool cluster_use_version(struct cluster *cluster, enum version version);

/* For monitoring. */

struct cluster_metrics {
    uint64_t proposals, commits; /* log entries */
    uint64_t elections;          /* how often this server has lost its leader, or started without one */
    uint64_t snapshots_sent, digest_mismatches;
    struct histogram election_ms, snapshot_ms;
    struct histogram proposal_bytes;
    uint64_t last_proposal_bytes;
    int64_t snapshot_zxid, snapshot_time_ms; /* of the last one since the start; 0 if none */
};

struct peer_view {
    struct seat seat;
    bool linked;               /* true of this server itself */
    bool synced;               /* known on the leader only */
    uint64_t heard_ms;         /* when `status` came, on the monotonic clock */
    struct peer_status status; /* as last heard; zeroed if it never was */
};

struct cluster_view {
    enum cluster_role role;
    enum phase phase;
    uint64_t ensemble_id, term, leader_id;
    uint64_t leader_since_ms; /* on the monotonic clock */
    uint64_t last_index, durable_index, committed_index, applied_index;
    size_t peer_count;
    struct peer_view peers[ROSTER_MAX]; /* the whole roster */
};

enum cluster_role cluster_role(const struct cluster *cluster);
void cluster_view(const struct cluster *cluster, struct cluster_view *view);
const struct cluster_metrics *cluster_metrics(const struct cluster *cluster);
/* The state's digest after that entry, if it is among the last few that were applied. */
bool cluster_digest_at(const struct cluster *cluster, uint64_t index, uint64_t *digest);
/* Takes a snapshot soon, unless the newest one is current. */
void cluster_request_snapshot(struct cluster *cluster);

/* Members' monitoring can exchange messages of its own, which may be lost, doubled or overtaken. */
#define MONITORING_BYTES_MAX MIB
/* `bytes` are lent. It may call cluster_send_monitoring. */
typedef void (*monitoring_receiver)(void *arg, uint64_t peer_id, struct slice bytes);
/* NULL stops it. */
void cluster_listen_to_monitoring(struct cluster *cluster, monitoring_receiver receive, void *arg);
/* False if that peer is not linked, or is too old to understand. */
bool cluster_send_monitoring(struct cluster *cluster, uint64_t peer_id, struct slice bytes);
