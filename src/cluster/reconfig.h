/* The leader's part in a reconfig: going from the present configuration to the target, one server at a time.
 */
#pragma once

#include "cluster/proposer.h"

/* The caller frees it. */
struct reconfig *reconfig_new(const struct raft_parts *raft, const struct statuses *statuses,
                              struct proposer *proposer);
/* The leader has changed, or a reconfig has begun or ended. */
void reconfig_restart(struct reconfig *reconfig);
/* On the leader, once it has applied all earlier entries. */
void reconfig_run(struct reconfig *reconfig, const struct pending_reconfig *change);
/* Likewise, while no reconfig is pending: takes the next step towards edited server lines, if it can now.
 * `holders` are the servers that have those lines. */
void reconfig_step(struct reconfig *reconfig, const struct configuration *target,
                   const struct configuration *holders);
