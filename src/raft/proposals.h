/* The leader's queue of entries on their way into the log. It is submitted whenever the log has room, so all
 * that arrives during one sync shares the next, and an idle leader adds no delay. */
#pragma once

#include "raft/engine.h"

struct proposals *proposals_new(const struct raft_context *context, const struct storage *storage,
                                struct engine *engine);
void proposals_free(struct proposals *proposals);
/* Drops the queue. A new leader's begins with a no-op. */
void proposals_leader_changed(struct proposals *proposals, bool leads);
/* The index of that no-op. Until it is applied, a leader does not know what is committed. */
uint64_t proposals_first_index(const struct proposals *proposals);

/* Copies `head` and `body` into one entry. False if the queue is full. */
bool proposals_add(struct proposals *proposals, struct slice head, struct slice body);
size_t proposals_queued_bytes(const struct proposals *proposals);
/* It may differ from the present one by a single server. False if it cannot be appended now. */
bool proposals_change_configuration(struct proposals *proposals, const struct configuration *configuration);
/* While `paused`, nothing but the no-op is submitted. */
void proposals_run(struct proposals *proposals, bool paused);
