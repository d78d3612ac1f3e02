/* Finding a member whose history has parted from the majority's. */
#pragma once

#include "cluster/view.h"
#include "fsm/machine.h"

/* The caller frees it. */
struct divergence *divergence_new(const struct raft_parts *raft, const struct machine *machine,
                                  const struct statuses *statuses, struct cluster_metrics *metrics);
/* What was found on an earlier link no longer holds. */
void divergence_forget(struct divergence *divergence, const struct peer *peer);
/* Once its status is stored. True if this server turns out to be the one that differs. */
bool divergence_hear_status(struct divergence *divergence, const struct peer *peer);
void divergence_entry_applied(struct divergence *divergence);
/* Fills in what our status says to that peer about its history. */
void divergence_tell(const struct divergence *divergence, const struct peer *peer,
                     struct peer_status *status);
/* For the `origins` of our status. */
void divergence_put_origins(const struct divergence *divergence, struct buf *out);
