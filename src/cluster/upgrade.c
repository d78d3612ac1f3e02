#include "cluster/upgrade.h"

#include "base/log.h"

#include <inttypes.h>

void upgrade_run(const struct raft_parts *raft, const struct statuses *statuses, struct proposer *proposer,
                 const struct machine *blocked, uint64_t *remind_ms)
{
    enum version wanted = statuses->own_wanted_version;
    PEERS_EACH (peer, raft->peers) {
        wanted = peer->heard ? MAX(wanted, statuses->by_slot[peer->slot].wanted_version) : wanted;
    }
    if (wanted <= proposer_version(proposer)) {
        return;
    }
    CONFIGURATION_EACH (member, raft_log_configuration(raft->log)) {
        bool never_ran =
            blocked && !peers_answers(raft->peers, member->id) && !machine_origin(blocked, member->id);
        if (never_ran || statuses_say_known(statuses, member->id, wanted)) {
            continue;
        }
        if (raft_reminder_is_due(raft->context, remind_ms)) {
            log_warn("a feature waits for version %u: server %" PRIu64 " is down, or runs an older Paddock",
                     wanted, member->id);
        }
        return;
    }
    (void)proposer_propose(proposer, (struct entry){ENTRY_VERSION, .version = wanted});
}
