#include "cluster/succession.h"

/* Writes wait while the successor catches up. */
enum { LAG_ENTRIES_MAX = 1000 };

static const char *obstacle(const struct raft_parts *raft, const struct statuses *statuses, uint64_t id)
{
    const struct raft_context *context = raft->context;
    const struct peer *peer = peers_find(raft->peers, id);
    if (!configuration_votes(raft_log_configuration(raft->log), id)) {
        return "is an observer, and only a voter can lead";
    }
    if (peer == NULL || !peers_answers(raft->peers, id) ||
        context->now_ms - peer->heard_ms >= context->election_timeout_ms) {
        return "is down, or cut off from the leader";
    }
    if (statuses->by_slot[peer->slot].drain != DRAIN_NONE) {
        return "is drained";
    }
    if (peer->status.disk_stalled) {
        return "has a disk that is full or hangs";
    }
    bool lags = peer->status.phase != PHASE_MEMBER || snapshot_sender_progress(raft->sender, peer) != 0 ||
                replication_match_index(raft->replication, peer) + LAG_ENTRIES_MAX < raft->log->last;
    return lags ? "lags behind the leader; try again once it has caught up" : NULL;
}

const char *succession_begin(const struct raft_parts *raft, const struct statuses *statuses, uint64_t id)
{
    if (leadership_transfer_is_under_way(raft->transfer)) {
        return "must wait for a change of leader that is under way";
    }
    if (id == raft->context->id) {
        return NULL;
    }
    const char *why_not = obstacle(raft, statuses, id);
    if (why_not == NULL) {
        struct configuration chosen = {1, {{id, .votes = true}}};
        (void)leadership_transfer_begin(raft->transfer, &chosen, true, "an operator has asked for that");
    }
    return why_not;
}

void succession_run(const struct raft_parts *raft, const struct statuses *statuses)
{
    if (statuses->own_drain == DRAIN_NONE) {
        return;
    }
    struct configuration able = {0};
    CONFIGURATION_EACH (member, raft_log_configuration(raft->log)) {
        if (obstacle(raft, statuses, member->id) == NULL) {
            configuration_put(&able, *member);
        }
    }
    (void)leadership_transfer_begin(raft->transfer, &able, false, "this server is drained");
}
