/* Raising the active version, which fsm/version.h describes. A server that needs a version says so in its
 * status. Those that know the version repeat that, and the leader proposes it once every member does. */
#pragma once

#include "cluster/proposer.h"

/* On the leader, and not during a reconfig. `remind_ms` paces a warning. While nobody is
 * served for want of the version, `blocked` is the machine; a member that has never run is then not waited
 * for. */
void upgrade_run(const struct raft_parts *raft, const struct statuses *statuses, struct proposer *proposer,
                 const struct machine *blocked, uint64_t *remind_ms);
