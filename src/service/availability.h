/* How long a member goes without serving under a leader, each time that it does. */
#pragma once

#include "base/summary.h"
#include "cluster/cluster.h"

/* Begin with `lost_ms` and `looking_ms` at the time of the start. */
struct availability {
    struct summary outage_ms, leader_outage_ms;        /* the second, of those that it ended as the leader */
    struct summary follower_sync_ms, observer_sync_ms; /* of an outage, the part after it had a leader */
    bool available;
    uint64_t lost_ms, looking_ms; /* when the outage began, and when in it there was last no leader */
};

/* Call at each turn. */
void availability_note(struct availability *availability, enum cluster_role role, bool serving,
                       uint64_t now_ms);
