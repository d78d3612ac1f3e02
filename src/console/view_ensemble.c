#include "console/views.h"
#include "monitor/json.h"

enum { LATENCY_POWER_MAX = 24 };

/* The page takes the difference of two of these. `below` pairs a limit in microseconds with a count. */
static json_t *latencies(const struct histogram *histogram)
{
    json_t *below = json_array();
    for (unsigned power = 1; power <= LATENCY_POWER_MAX; power++) {
        for (uint64_t halves = 2; halves <= 3; halves++) {
            uint64_t limit_us = halves << (power - 1);
            json_array_append_new(below, to_json("[oo]", to_json_count(limit_us),
                                                 to_json_count(histogram_count_below(histogram, limit_us))));
        }
    }
    return to_json("{so so}", "count", to_json_count(histogram->count), "below", below);
}

/* What the member last said of itself, if that is recent. This server's leader need not be the member's. */
static const char *role_of(const struct monitor *monitor, const struct cluster_view *view,
                           const struct peer_view *peer)
{
    static const char *const roles[] = {
        [ROLE_FOLLOWER] = "follower", [ROLE_OBSERVER] = "observer", [ROLE_LEADER] = "leader"};
    const struct peer_status *status = &peer->status;
    if (!member_is_heard(monitor->cluster, peer)) {
        return "unreachable";
    }
    if (status->phase != PHASE_MEMBER) {
        return "joining";
    }
    if (status->leads && status->term < view->term) {
        return "not serving"; /* It has yet to learn of its successor. */
    }
    if (status->version < VERSION_2) {
        return status->leads ? "leader" : "unknown";
    }
    if (status->role == ROLE_LOOKING) {
        return "no quorum";
    }
    return status->serving ? roles[status->role] : "not serving";
}

static json_t *list_members(const struct monitor *monitor, const struct cluster_view *view)
{
    struct members members;
    cluster_members(monitor->cluster, &members);
    json_t *list = json_array();
    for (const struct peer_view *peer = view->peers; peer < view->peers + view->peer_count; peer++) {
        const struct member *member =
            monitor->config->standalone ? NULL : members_find(&members, peer->member.id);
        json_t *address = member ? to_json_address(member->host, member->quorum_port) : NULL;
        /* clang-format off */
        json_array_append_new(list, to_json("{so so? ss so? sb sb ss? so so}",
                                            "id", to_json_server_id(peer->member.id),
                                            "address", address,
                                            "role", role_of(monitor, view, peer),
                                            "silentMs", peer->heard_ms ? to_json_count(cluster_now_ms(monitor->cluster) - peer->heard_ms) : NULL,
                                            "diskStalled", peer->status.disk_stalled,
                                            "votes", peer->member.votes,
                                            "drain", drain_stage_name(peer->status.drain),
                                            "zxid", to_json_hex(peer->status.zxid),
                                            "clients", to_json_count(peer->status.clients)));
        /* clang-format on */
    }
    return list;
}

/* What `srvr` tells anyone. */
static json_t *describe_following(const struct monitor *monitor)
{
    struct follow_view view = follow_view(monitor->follow);
    /* clang-format off */
    return to_json("{ss so? so so so so so sb sb so}",
                   "state", view.state,
                   "leader", view.linked ? to_json_server_id(view.leader_id) : NULL,
                   "lag", to_json_count(view.lag_transactions),
                   "lagMs", to_json_count(view.lag_ms),
                   "digests", to_json_count(view.digests_compared),
                   "differences", to_json_count(view.differences),
                   "fenced", to_json_count(view.fenced),
                   "armed", view.armed,
                   "holding", view.holds_neighbour,
                   "armingRefusal", to_json_text(slice_of_text(monitor->arming_refusal)));
    /* clang-format on */
}

json_t *view_ensemble(const struct monitor *monitor, const struct events *events)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    struct state_totals tree = state_totals(cluster_state(monitor->cluster));
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    /* clang-format off */
    return to_json("{ss so sb ss? so? so? so so so so so so so so so so so so so}",
                   "version", PADDOCK_VERSION,
                   "id", to_json_server_id(cluster_options(monitor->cluster)->server_id),
                   "standalone", monitor->config->standalone,
                   "mode", status_mode(monitor),
                   "leader", view.role == ROLE_LOOKING ? NULL : to_json_server_id(view.leader_id),
                   "following", monitor->follow ? describe_following(monitor) : NULL,
                   "term", to_json_count(view.term),
                   "now", json_integer(cluster_wall_clock_ms(monitor->cluster)),
                   "events", events_report(events),
                   "uptimeMs", to_json_count(cluster_now_ms(monitor->cluster) - monitor->started_ms),
                   "members", list_members(monitor, &view),
                   "nodes", to_json_count(tree.nodes),
                   "dataBytes", to_json_count(tree.path_and_data_bytes),
                   "sessions", to_json_count(tree.sessions),
                   "ephemerals", to_json_count(tree.ephemerals),
                   "watches", to_json_count(service->watches),
                   "reads", latencies(&service->read_latency_us),
                   "writes", latencies(&service->write_latency_us),
                   "syncs", latencies(&monitor->disk->sync_us));
    /* clang-format on */
}
