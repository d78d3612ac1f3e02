/* What a server shows of itself and its ensemble, to its peers and to monitoring. */
#pragma once

#include "base/histogram.h"
#include "base/summary.h"
#include "bootstrap/status.h"
#include "raft/consensus.h"

struct cluster_metrics {
    uint64_t proposals, commits; /* log entries */
    uint64_t elections;          /* how often this server has lost its leader, or started without one */
    uint64_t snapshots_sent, catch_ups_from_log, digest_mismatches;
    uint64_t entries_received, commits_as_learner;
    size_t read_indexes_pending; /* on the leader */
    struct histogram election_ms, snapshot_ms;
    struct summary proposal_bytes;
    uint64_t last_proposal_bytes;
    int64_t snapshot_zxid, snapshot_time_ms; /* of the last one since the start; 0 if none */
};

struct peer_view {
    struct configuration_member member;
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
    struct peer_view peers[CONFIGURATION_MAX]; /* every member */
};

enum cluster_role view_role(const struct raft_parts *raft);
/* Fills in all but `leader_since_ms`. Until there is a configuration in the log, it shows `configured`. */
void view_fill(const struct raft_parts *raft, const struct statuses *statuses, const struct peer_status *own,
               const struct configuration *configured, struct cluster_view *view);
