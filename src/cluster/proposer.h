/* The leader's way into the log: it stamps each entry with its time, its settings and the active version. */
#pragma once

#include "cluster/host.h"
#include "cluster/view.h"
#include "fsm/machine.h"

struct proposer *proposer_new(struct proposals *proposals, const struct machine *machine,
                              const struct cluster_host *host, unsigned rules,
                              struct cluster_metrics *metrics);
void proposer_free(struct proposer *proposer);
void proposer_leader_changed(struct proposer *proposer);
/* An ENTRY_BOOTSTRAP has been applied. */
void proposer_bootstrap_ended(struct proposer *proposer);

/* A registration or a batch from that peer, or with NULL from this server. It may be dropped. */
void proposer_accept(struct proposer *proposer, const struct peer *from, struct entry entry);
/* One of the leader's own kinds, once it has applied all earlier entries. False if the log takes none now. */
bool proposer_propose(struct proposer *proposer, struct entry entry);
/* The version that the next entry will be applied under. */
enum version proposer_version(const struct proposer *proposer);
