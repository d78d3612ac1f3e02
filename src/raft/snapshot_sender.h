/* Sending the newest snapshot to followers that the log no longer reaches, a few chunks ahead of their disks.
 * A transfer ends when the follower acknowledges the snapshot's index like any other. */
#pragma once

#include "raft/peers.h"

struct snapshot_sender_totals {
    uint64_t begun, unreadable;
};

/* The caller frees it. */
struct snapshot_sender *snapshot_sender_new(const struct raft_context *context, const struct storage *storage,
                                            struct peers *peers);
/* Begins a transfer, or goes on with it. */
void snapshot_sender_run(struct snapshot_sender *sender, const struct peer *peer);
void snapshot_sender_cancel(struct snapshot_sender *sender, const struct peer *peer);
void snapshot_sender_hear_result(struct snapshot_sender *sender, const struct peer *peer,
                                 const struct snapshot_result *result);

/* 0 if none is being sent to it; otherwise it rises with each chunk that is stored. */
uint64_t snapshot_sender_progress(const struct snapshot_sender *sender, const struct peer *peer);
/* The index of the oldest that is being sent, or UINT64_MAX. */
uint64_t snapshot_sender_oldest(const struct snapshot_sender *sender);
struct snapshot_sender_totals snapshot_sender_totals(const struct snapshot_sender *sender);
