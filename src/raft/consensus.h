/* Raft's consensus module: an ordered, durable log of entries that mean nothing to it. This file makes the
 * parts, routes messages and disk jobs to them, runs them in order, and tells them when the leader changes.
 * It does no I/O. Call it from one thread, and never from one of the context's functions. */
#pragma once

#include "raft/election.h"
#include "raft/leadership_transfer.h"
#include "raft/proposals.h"
#include "raft/read_index.h"
#include "raft/snapshot_receiver.h"

struct consensus_listener {
    void *arg;
    /* election_leader has changed. Between two leaders it is always NO_SERVER. */
    void (*leader_changed)(void *arg, uint64_t former);
};

/* For the application to pass to those of its modules that need them. The consensus module owns them. */
struct raft_parts {
    struct raft_context *context;
    struct storage *storage;
    const struct raft_log *log;
    const struct hard_state *hard_state;
    struct peers *peers;
    struct engine *engine;
    struct election *election;
    struct proposals *proposals;
    struct read_index *read_index;
    struct snapshot_sender *sender;
    struct snapshot_receiver *receiver;
    struct replication *replication;
    struct leadership_transfer *transfer;
};

/* Takes the storage. All up to `applied` is committed. */
struct consensus *consensus_new(struct raft_context *context, struct storage *storage, uint64_t applied,
                                uint64_t random, struct consensus_listener listener);
void consensus_free(struct consensus *consensus);
const struct raft_parts *consensus_parts(const struct consensus *consensus);

/* NULL if there is no slot for that peer. */
const struct peer *consensus_link_changed(struct consensus *consensus, uint64_t id, enum peer_port port,
                                          bool up);
void consensus_hear_status(struct consensus *consensus, const struct peer *peer, struct raft_status status);
/* Any message but the application's. False if it is malformed. */
bool consensus_receive(struct consensus *consensus, const struct peer *peer, const struct message *message);
void consensus_job_done(struct consensus *consensus, struct store_job *job);

/* A turn is consensus_advance; then the application applies what is committed and calls consensus_applied;
 * then it proposes, and calls consensus_flush. That takes further servers to send the committed entries to,
 * such as those that are being removed, or NULL. It returns when it is next due. */
void consensus_advance(struct consensus *consensus, bool heartbeat_is_due);
void consensus_applied(struct consensus *consensus, uint64_t applied);
uint64_t consensus_flush(struct consensus *consensus, uint64_t applied, const struct configuration *others);

/* Whether it leads, and `applied` includes all that earlier leaders committed. */
bool consensus_leads_with_all_applied(const struct consensus *consensus, uint64_t applied);
/* Whether a commit is waiting for this server's next turn after a sync or a peer's answer. */
bool consensus_awaits_commit(const struct consensus *consensus);

/* Transfers any leadership, and finishes storing the log. */
void consensus_stop(struct consensus *consensus);
bool consensus_has_stopped(const struct consensus *consensus);
