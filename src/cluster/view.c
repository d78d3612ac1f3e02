#include "cluster/view.h"

enum cluster_role view_role(const struct raft_parts *raft)
{
    if (election_leader(raft->election) == NO_SERVER || election_has_lost_leader(raft->election)) {
        return ROLE_LOOKING;
    }
    if (election_leads(raft->election)) {
        return ROLE_LEADER;
    }
    return configuration_votes(raft_log_configuration(raft->log), raft->context->id) ? ROLE_FOLLOWER
                                                                                     : ROLE_OBSERVER;
}

void view_fill(const struct raft_parts *raft, const struct statuses *statuses, const struct peer_status *own,
               const struct configuration *configured, struct cluster_view *view)
{
    const struct configuration *stored = raft_log_configuration(raft->log);
    *view = (struct cluster_view){.role = own->role,
                                  .phase = raft->hard_state->phase,
                                  .ensemble_id = raft->hard_state->ensemble_id,
                                  .term = own->term,
                                  .leader_id = own->leader_id,
                                  .last_index = raft->log->last,
                                  .durable_index = raft->log->durable,
                                  .committed_index = engine_commit_index(raft->engine),
                                  .applied_index = own->applied};
    CONFIGURATION_EACH (member, stored->count > 0 ? stored : configured) {
        const struct peer *peer = peers_find(raft->peers, member->id);
        struct peer_view *shown = &view->peers[view->peer_count++];
        *shown = (struct peer_view){*member, .linked = peers_answers(raft->peers, member->id)};
        if (member->id == raft->context->id) {
            *shown = (struct peer_view){*member, true, own->leads, raft->context->now_ms, *own};
        } else if (peer) {
            shown->status = statuses->by_slot[peer->slot];
            shown->heard_ms = peer->heard_ms;
            shown->synced =
                own->leads && shown->linked && peer->status.phase == PHASE_MEMBER &&
                snapshot_sender_progress(raft->sender, peer) == 0 &&
                replication_match_index(raft->replication, peer) >= proposals_first_index(raft->proposals);
        }
    }
}
