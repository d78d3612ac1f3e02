/* What the cluster shows of itself to the service and to monitoring. */
#include "cluster/internal.h"

const struct cluster_host *cluster_host(const struct cluster *cluster)
{
    return &cluster->host;
}

const struct cluster_options *cluster_options(const struct cluster *cluster)
{
    return &cluster->options;
}

struct state *cluster_state(const struct cluster *cluster)
{
    return cluster->machine->state;
}

const struct cluster_metrics *cluster_metrics(const struct cluster *cluster)
{
    return &cluster->metrics;
}

bool cluster_has_history(const struct cluster *cluster)
{
    return cluster->machine->ensemble_id != 0;
}

void cluster_set_client_count(struct cluster *cluster, uint32_t clients)
{
    cluster->clients = clients;
}

void cluster_set_serving(struct cluster *cluster, bool serving)
{
    cluster->serving = serving;
}

/* A member's own line often says 0.0.0.0, which tells the others nothing. */
static void overlay(struct members *members, const struct members *newer)
{
    for (size_t i = 0; i < newer->count; i++) {
        struct error full;
        if (!member_host_is_wildcard(newer->all[i].host) || members_find(members, newer->all[i].id) == NULL) {
            (void)members_put(members, &newer->all[i], &full);
        }
    }
}

void cluster_members(const struct cluster *cluster, struct members *members)
{
    struct slice text = state_stored_config(cluster->machine->state);
    struct members stored = {0};
    struct error malformed;
    *members = cluster->options.members;
    /* A joiner that replays old reconfigs must keep the links on which the later ones come. */
    if (text.data && cluster->meta.phase == PHASE_MEMBER && members_parse(text, &stored, &malformed) == 0) {
        for (size_t i = 0; i < cluster->options.members.count; i++) {
            if (members_find(&stored, cluster->options.members.all[i].id) == NULL) {
                members_remove(members, cluster->options.members.all[i].id);
            }
        }
        overlay(members, &stored);
    }
    if (cluster->machine->reconfig) {
        overlay(members, &cluster->machine->reconfig->target);
    }
}

enum cluster_role cluster_role(const struct cluster *cluster)
{
    if (cluster->leader == NO_SERVER || (!is_leader(cluster) && cluster->election.leader_lost)) {
        return ROLE_LOOKING;
    }
    if (is_leader(cluster)) {
        return ROLE_LEADER;
    }
    return roster_votes(current_roster(cluster), own_id(cluster)) ? ROLE_FOLLOWER : ROLE_OBSERVER;
}

static struct peer_view view_of(const struct cluster *cluster, struct seat seat)
{
    const struct peer *peer = peer_find(cluster, seat.id);
    struct peer_view view = {.seat = seat, .linked = peer_answers(cluster, seat.id)};
    if (seat.id == own_id(cluster)) {
        view.status = own_status(cluster);
        view.heard_ms = cluster->now_ms;
        view.synced = is_leader(cluster);
    } else if (peer) {
        view.status = peer->status;
        view.heard_ms = peer->heard_ms;
        view.synced = is_leader(cluster) && view.linked && peer->status.phase == PHASE_MEMBER &&
                      peer->feed.transfer.index == 0 && peer->feed.stored >= cluster->proposals.first_index;
    }
    return view;
}

void cluster_view(const struct cluster *cluster, struct cluster_view *view)
{
    struct roster roster = *current_roster(cluster);
    if (roster.count == 0) {
        roster = roster_of_members(&cluster->options.members);
    }
    *view = (struct cluster_view){.role = cluster_role(cluster),
                                  .phase = cluster->meta.phase,
                                  .ensemble_id = cluster->meta.ensemble_id,
                                  .term = cluster->meta.term,
                                  .leader_id = cluster->leader,
                                  .leader_since_ms = cluster->election.leader_since_ms,
                                  .last_index = cluster->journal.last,
                                  .durable_index = cluster->journal.durable,
                                  .committed_index = cluster->committed,
                                  .applied_index = cluster->machine->applied,
                                  .peer_count = roster.count};
    for (size_t i = 0; i < roster.count; i++) {
        view->peers[i] = view_of(cluster, roster.seats[i]);
    }
}
