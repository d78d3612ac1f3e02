/* Changing the members to what edited server lines name, as the servers are restarted on them one by one. */
#pragma once

#include "cluster/heartbeat.h"
#include "cluster/reconfig.h"
#include "cluster/server_lines.h"

/* All is lent. */
struct edit_parts {
    const struct raft_parts *raft;
    const struct machine *machine;
    const struct statuses *statuses;
    const struct server_lines *lines;
    struct reconfig *reconfig;
    struct proposer *proposer;
    struct heartbeat *heartbeat;
};

/* The caller frees it. */
struct edit *edit_new(struct edit_parts parts);
/* At each turn. `leading` says that it leads with all earlier entries applied. */
void edit_run(struct edit *edit, bool leading);
/* Adds the servers that are no members, and that the leader sends the committed log even so. */
void edit_add_guests(const struct edit *edit, struct configuration *served);
/* Which change is pending and why, in one line for the operator. Empty if there is none. */
const char *edit_pending(const struct edit *edit);
