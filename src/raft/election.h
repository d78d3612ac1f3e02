/* Who leads, and when this server campaigns. */
#pragma once

#include "raft/engine.h"

/* The caller frees it. */
struct election *election_new(const struct raft_context *context, const struct storage *storage,
                              const struct peers *peers, struct engine *engine, uint64_t random_seed);

/* The leader that all modules have been told of; NO_SERVER if there is none. */
uint64_t election_leader(const struct election *election);
bool election_leads(const struct election *election);
/* Whether a follower has seen its leader go, and has yet to campaign. */
bool election_has_lost_leader(const struct election *election);
/* Whether a candidate may have our vote though we remember a leader. */
bool election_leader_is_gone(const struct election *election);

void election_leader_changed(struct election *election, uint64_t leader);
void election_heard_leader(struct election *election);
void election_lost_leader(struct election *election);
void election_hear_status(struct election *election, const struct peer *peer);
/* Another's election is under way. */
void election_postpone(struct election *election);
/* At the start of each turn. */
void election_note_turn(struct election *election);
/* Returns when it is next due. */
uint64_t election_run(struct election *election, bool may_campaign);
