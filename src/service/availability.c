#include "service/availability.h"

static void end_outage(struct availability *availability, enum cluster_role role, uint64_t now_ms)
{
    summary_add(&availability->outage_ms, now_ms - availability->lost_ms);
    if (role == ROLE_LEADER) {
        summary_add(&availability->leader_outage_ms, now_ms - availability->lost_ms);
    } else {
        summary_add(role == ROLE_OBSERVER ? &availability->observer_sync_ms : &availability->follower_sync_ms,
                    now_ms - availability->looking_ms);
    }
}

void availability_note(struct availability *availability, enum cluster_role role, bool serving,
                       uint64_t now_ms)
{
    bool available = serving && role != ROLE_LOOKING;
    if (available && !availability->available) {
        end_outage(availability, role, now_ms);
    } else if (!available && availability->available) {
        availability->lost_ms = availability->looking_ms = now_ms;
    } else if (role == ROLE_LOOKING) {
        availability->looking_ms = now_ms;
    }
    availability->available = available;
}
