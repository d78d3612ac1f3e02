/* How a server with no history comes to belong to an ensemble: it bootstraps one with its peers, or joins. */
#pragma once

#include "bootstrap/identity.h"
#include "bootstrap/status.h"
#include "raft/consensus.h"

enum bootstrap_news {
    BOOTSTRAP_NO_NEWS,
    BOOTSTRAP_JOINED,
    BOOTSTRAP_START_OVER, /* it has lost entries, and the others now have a leader to copy from */
};

/* All that is pointed to is lent, and it fills in `meta`. The caller frees it. */
struct bootstrap *bootstrap_new(const struct raft_parts *raft, const struct statuses *statuses,
                                const struct seed_header *seed, const struct identity *identity,
                                struct meta *meta, const struct recovered *recovered);
/* Starts Raft, if this server already belongs to an ensemble. */
void bootstrap_start(struct bootstrap *bootstrap);
/* `registered` says that this process's registration is applied and durable here. */
enum bootstrap_news bootstrap_run(struct bootstrap *bootstrap, bool registered);

/* Its port takes connections, but no link comes of them. */
void bootstrap_note_unlinked_peer(struct bootstrap *bootstrap, uint64_t id);
/* Fails if the sender of this belongs to another ensemble. A hash of 0 is not checked. */
int bootstrap_check_peer(const struct bootstrap *bootstrap, uint64_t ensemble_id,
                         uint64_t first_configuration_hash, struct error *err);
/* What a leader or the applied log says of the ensemble, if this server does not know it yet. */
void bootstrap_learn_ensemble(struct bootstrap *bootstrap, uint64_t ensemble_id,
                              uint64_t first_configuration_hash);
