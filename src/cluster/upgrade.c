/* Raising the active version, which cluster/version.h describes. A server that needs a version says so in
 * its status, and the leader appends an ENTRY_VERSION once every member is up and knows that version. */
#include "cluster/internal.h"

enum { REMINDER_MS = 10000 };

enum version cluster_version(const struct cluster *cluster)
{
    return cluster->machine->version;
}

bool cluster_use_version(struct cluster *cluster, enum version version)
{
    if (version > cluster->upgrade.wanted && version <= cluster->options.version) {
        cluster->upgrade.wanted = version;
        cluster->heartbeat_ms = 0; /* Tell the leader in this turn. */
    }
    return cluster->machine->version >= version;
}

bool upgrade_is_known_to(const struct cluster *cluster, uint64_t id, enum version version)
{
    if (id == own_id(cluster)) {
        return cluster->options.version >= version;
    }
    return peer_answers(cluster, id) && peer_find(cluster, id)->status.version >= version;
}

static enum version most_wanted(const struct cluster *cluster)
{
    enum version wanted = cluster->upgrade.wanted;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        wanted = peer->heard ? MAX(wanted, peer->status.wanted_version) : wanted;
    }
    return wanted;
}

void upgrade_run(struct cluster *cluster)
{
    enum version wanted = most_wanted(cluster);
    /* During a reconfig it is not yet known who the members will be. */
    if (!cluster->leading || !cluster_has_history(cluster) || cluster->machine->reconfig ||
        wanted <= proposals_version(cluster)) {
        return;
    }
    const struct roster *roster = current_roster(cluster);
    for (size_t i = 0; i < roster->count; i++) {
        if (upgrade_is_known_to(cluster, roster->seats[i].id, wanted)) {
            continue;
        }
        if (cluster->now_ms >= cluster->upgrade.remind_ms) {
            cluster->upgrade.remind_ms = cluster->now_ms + REMINDER_MS;
            log_warn("a feature waits for version %u: server %" PRIu64 " is down, or runs an older Paddock",
                     wanted, roster->seats[i].id);
        }
        return;
    }
    proposals_raise_version(cluster, wanted);
}
