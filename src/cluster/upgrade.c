#include "cluster/upgrade.h"

#include "base/log.h"

#include <inttypes.h>

/* That it knew the version is not enough: behind a silent link, it may have gone back since. */
static bool agrees(const struct statuses *statuses, uint64_t id, enum version version)
{
    const struct peer *peer = peers_find(statuses->peers, id);
    return peers_answers(statuses->peers, id) &&
           (!peer || statuses->by_slot[peer->slot].wanted_version >= version);
}

void upgrade_run(const struct raft_parts *raft, const struct statuses *statuses, struct proposer *proposer,
                 const struct machine *blocked, uint64_t *remind_ms)
{
    enum version wanted = statuses->own_wanted_version;
    if (wanted <= proposer_version(proposer)) {
        return;
    }
    CONFIGURATION_EACH (member, raft_log_configuration(raft->log)) {
        bool never_ran =
            blocked && !peers_answers(raft->peers, member->id) && !machine_origin(blocked, member->id);
        if (never_ran || agrees(statuses, member->id, wanted)) {
            continue;
        }
        if (!statuses_say_known(statuses, member->id, wanted) &&
            raft_reminder_is_due(raft->context, remind_ms)) {
            log_warn("a feature waits for version %u: server %" PRIu64 " is down, or runs an older Paddock",
                     wanted, member->id);
        }
        return;
    }
    (void)proposer_propose(proposer, (struct entry){ENTRY_VERSION, .version = wanted});
}
