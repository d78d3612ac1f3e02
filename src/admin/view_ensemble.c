#include "admin/json.h"
#include "admin/views.h"

#include <inttypes.h>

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

static json_t *server_id(uint64_t id)
{
    return json_sprintf("%" PRIu64, id);
}

static const char *role_of(const struct cluster_view *view, const struct peer_view *peer)
{
    if (!peer->linked) {
        return "unreachable";
    }
    if (view->role == ROLE_LOOKING) {
        return "looking";
    }
    if (peer->seat.id == view->leader_id) {
        return "leader";
    }
    if (peer->status.phase != PHASE_MEMBER) {
        return "joining";
    }
    return peer->seat.votes ? "follower" : "observer";
}

static json_t *list_members(const struct monitor *monitor, const struct cluster_view *view)
{
    struct members members;
    cluster_members(monitor->cluster, &members);
    json_t *list = json_array();
    for (const struct peer_view *peer = view->peers; peer < view->peers + view->peer_count; peer++) {
        const struct member *member =
            monitor->config->standalone ? NULL : members_find(&members, peer->seat.id);
        json_t *address = member ? to_json_address(member->host, member->quorum_port) : NULL;
        /* clang-format off */
        json_array_append_new(list, to_json("{so so? ss sb so so}",
                                            "id", server_id(peer->seat.id),
                                            "address", address,
                                            "role", role_of(view, peer),
                                            "diskStalled", peer->status.disk_stalled,
                                            "zxid", to_json_hex(peer->status.zxid),
                                            "clients", to_json_count(peer->status.clients)));
        /* clang-format on */
    }
    return list;
}

json_t *view_ensemble(const struct monitor *monitor)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    struct state_totals tree = state_totals(cluster_state(monitor->cluster));
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    /* clang-format off */
    return to_json("{ss so sb ss? so? so so so so so so so so so so so so}",
                   "version", PADDOCK_VERSION,
                   "id", server_id(cluster_options(monitor->cluster)->server_id),
                   "standalone", monitor->config->standalone,
                   "mode", status_mode(monitor),
                   "leader", view.role == ROLE_LOOKING ? NULL : server_id(view.leader_id),
                   "term", to_json_count(view.term),
                   "leaderlessMs", to_json_count(cluster_metrics(monitor->cluster)->election_ms.sum),
                   "uptimeMs", to_json_count(status_now_ms(monitor) - monitor->started_ms),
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
