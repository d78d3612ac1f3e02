/* What must be true of one server after every turn, and in some runs after every message and disk job too. A
 * mistake is then caught where it is made, even if no client comes to see it. */
#include "plan.h"
#include "witness.h"

#define INVARIANT(condition)                                                                                 \
    CHECK(server->world, condition, "invariants",                                                            \
          "server %" PRIu64 " breaks %s in term %" PRIu64 ", with %" PRIu64 " applied, %" PRIu64             \
          " committed, %" PRIu64 " durable and %" PRIu64 " last",                                            \
          server->id, #condition, now->term, now->applied_index, now->committed_index, now->durable_index,   \
          now->last_index)

static bool votes(const struct server *server, const struct cluster_view *view)
{
    for (size_t i = 0; i < view->peer_count; i++) {
        if (view->peers[i].member.id == server->id) {
            return view->peers[i].member.votes;
        }
    }
    return false;
}

static void check_leader(const struct server *server, const struct cluster_view *now)
{
    const struct standing *before = &server->standing;
    bool stays = before->leads && before->term == now->term;
    bool may_be_leaving =
        stays && (server->world->plan->reconfig_target.count > 0 || server->world->plan->edits.active);
    INVARIANT(votes(server, now) || may_be_leaving);
    INVARIANT(now->phase == PHASE_MEMBER);
    INVARIANT(!stays || now->last_index >= before->last_index);
}

/* What Raft's parts must agree on among themselves. */
static void check_raft(const struct server *server, const struct cluster_view *now)
{
    const struct raft_parts *raft = cluster_raft(server->cluster);
    const struct raft_log *log = raft->log;
    bool leads = election_leads(raft->election);
    INVARIANT(log->first <= log->snapshot_index + 1);
    INVARIANT(log->snapshot_index <= now->applied_index && log->snapshot_index <= log->durable);
    INVARIANT(raft_log_term(log, log->last) <= now->term);
    INVARIANT(log->durable == log->last || raft_log_cached(log, log->durable + 1));
    INVARIANT(log->last == 0 || raft_log_in_force(log, log->snapshot_index)->index <= log->snapshot_index);
    INVARIANT(storage_is_saving(raft->storage) || storage_durable_phase(raft->storage) == now->phase);
    INVARIANT(!leads ||
              (engine_leader(raft->engine) == server->id && raft->hard_state->voted_for == server->id));
    INVARIANT(leads || (proposals_queued_bytes(raft->proposals) == 0 &&
                        !leadership_transfer_is_under_way(raft->transfer)));
    PEERS_EACH (peer, raft->peers) {
        INVARIANT(replication_match_index(raft->replication, peer) <= (leads ? log->last : 0));
        INVARIANT(leads || snapshot_sender_progress(raft->sender, peer) == 0);
    }
}

void invariants_check(struct server *server)
{
    const struct standing *before = &server->standing;
    struct cluster_view view;
    const struct cluster_view *now = &view;
    cluster_view(server->cluster, &view);
    INVARIANT(now->applied_index <= now->committed_index);
    INVARIANT(now->committed_index <= now->last_index);
    INVARIANT(now->durable_index <= now->last_index);
    INVARIANT(now->term >= before->term);
    INVARIANT(now->committed_index >= before->committed_index);
    INVARIANT(now->applied_index >= before->applied_index);
    INVARIANT(before->ensemble_id == 0 || now->ensemble_id == before->ensemble_id);
    check_raft(server, now);
    bool leads = now->role == ROLE_LEADER;
    INVARIANT(leads == (now->leader_id == server->id));
    if (leads) {
        check_leader(server, now);
    }
    bool keeps_leader = now->term == before->term && before->leader_id != NO_SERVER;
    INVARIANT(!keeps_leader || now->leader_id == NO_SERVER || now->leader_id == before->leader_id);
    server->standing = (struct standing){
        .ensemble_id = now->ensemble_id,
        .term = now->term,
        .leader_id = keeps_leader ? before->leader_id : now->leader_id,
        .last_index = now->last_index,
        .committed_index = now->committed_index,
        .applied_index = now->applied_index,
        .leads = leads,
    };
}
