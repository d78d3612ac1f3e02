/* The first leader's duty: the entry that makes the ensemble, and before it any seed. */
#pragma once

#include "bootstrap/meta.h"
#include "bootstrap/seed.h"
#include "bootstrap/status.h"
#include "fsm/machine.h"
#include "raft/consensus.h"

struct seeding_listener {
    void *arg;
    /* False if the log has no room now. */
    bool (*propose)(void *arg, struct entry entry);
    /* Whether that version is active. If not, it is asked for. */
    bool (*use_version)(void *arg, enum version version);
};

/* `ensemble_id` is random, for if this server is the first to lead. The caller frees it. */
struct seeding *seeding_new(const struct raft_parts *raft, const struct machine *machine,
                            const struct statuses *statuses, const struct meta *meta, struct seed_header seed,
                            uint64_t ensemble_id, struct seeding_listener listener);
/* This server's own. It stays in place, and is zeroed once it is of no more use. */
const struct seed_header *seeding_seed(const struct seeding *seeding);
/* Whether a voter has come with data that is to replace the unused tree. */
bool seeding_is_awaited(const struct seeding *seeding);
/* After an ENTRY_BOOTSTRAP is applied, or a change of leader. */
void seeding_end(struct seeding *seeding);
/* `registered` is as for bootstrap_run. `leading` says that it leads with all earlier entries applied. */
void seeding_run(struct seeding *seeding, bool registered, bool leading);
