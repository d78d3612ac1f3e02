#include "service/drain.h"

#define SECOND_US UINT64_C(1000000)

/* A server of the first version does not say whether it serves. */
static bool another_takes_clients(const struct cluster *cluster)
{
    struct cluster_view view;
    cluster_view(cluster, &view);
    for (const struct peer_view *peer = view.peers; peer < view.peers + view.peer_count; peer++) {
        const struct peer_status *status = &peer->status;
        if (peer->member.id != cluster_options(cluster)->server_id && member_is_heard(cluster, peer) &&
            status->drain == DRAIN_NONE &&
            (status->version < VERSION_2 ? status->phase == PHASE_MEMBER : status->serving)) {
            return true;
        }
    }
    return false;
}

static void enter(struct drain *drain, enum drain_stage stage)
{
    struct cluster *cluster = drain->context->cluster;
    if (stage != cluster_drain(cluster)) {
        log_write(stage == DRAIN_SUSPENDED ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "this server's drain is %s%s",
                  stage == DRAIN_NONE ? "undone" : drain_stage_name(stage),
                  stage == DRAIN_SUSPENDED ? ", since no other takes clients" : "");
        cluster_set_drain(cluster, stage);
    }
}

const char *drain_begin(struct drain *drain, uint32_t clients_per_second)
{
    if (!another_takes_clients(drain->context->cluster)) {
        return "is the only one that takes clients, so they would have nowhere to go";
    }
    drain->clients_per_second = MAX(clients_per_second, 1);
    drain->next_us = drain->context->now_us;
    if (cluster_drain(drain->context->cluster) != DRAIN_DONE) {
        enter(drain, DRAIN_UNDER_WAY);
    }
    return NULL;
}

void drain_end(struct drain *drain)
{
    enter(drain, DRAIN_NONE);
}

/* True once none is left. */
static bool close_those_due(struct drain *drain)
{
    uint64_t now_us = drain->context->now_us;
    /* After a stall or a suspension, they must not all go at once. */
    drain->next_us = MAX(drain->next_us, now_us - MIN(now_us, SECOND_US / 4));
    for (struct endpoint *at = NULL;
         (at = endpoints_next(drain->endpoints, at)) && at->view.timeout_ms != 0;) {
        if (at->manages || at->state == ENDPOINT_CLOSED) {
            continue;
        }
        if (drain->next_us > now_us || at->state == ENDPOINT_HANDSHAKING) {
            return false;
        }
        drain->next_us += SECOND_US / drain->clients_per_second;
        endpoint_close(at);
    }
    return true;
}

void drain_run(struct drain *drain)
{
    const struct cluster *cluster = drain->context->cluster;
    if (cluster_drain(cluster) == DRAIN_NONE) {
        return;
    }
    if (!another_takes_clients(cluster)) {
        enter(drain, DRAIN_SUSPENDED);
    } else {
        enter(drain,
              close_those_due(drain) && cluster_role(cluster) != ROLE_LEADER ? DRAIN_DONE : DRAIN_UNDER_WAY);
    }
}
