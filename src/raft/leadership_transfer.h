/* Raft's leadership transfer: the leader stops taking entries, lets its best follower catch up, and tells it
 * to campaign. Call these only on the leader. */
#pragma once

#include "raft/engine.h"
#include "raft/replication.h"

/* The caller frees it. */
struct leadership_transfer *leadership_transfer_new(const struct raft_context *context,
                                                    const struct raft_log *log, const struct peers *peers,
                                                    struct engine *engine,
                                                    const struct replication *replication);
/* To the best placed voter of `among`. After an attempt that failed, writes get as long again before the next
 * one holds them up, unless it is `urgent`. False if none can take over now. */
bool leadership_transfer_begin(struct leadership_transfer *transfer, const struct configuration *among,
                               bool urgent, const char *why);
bool leadership_transfer_is_under_way(const struct leadership_transfer *transfer);
void leadership_transfer_end(struct leadership_transfer *transfer);
void leadership_transfer_run(struct leadership_transfer *transfer);
