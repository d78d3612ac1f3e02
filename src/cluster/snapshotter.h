/* Taking snapshots, a chunk a turn. One is due when the log has grown by the size of the last, so their cost
 * per write is the same for any tree. */
#pragma once

#include "cluster/host.h"
#include "cluster/view.h"
#include "fsm/snapshot.h"

/* The caller frees it. */
struct snapshotter *snapshotter_new(const struct raft_parts *raft, const struct machine *machine,
                                    const struct statuses *statuses, const struct cluster_options *options,
                                    const struct cluster_host *host, struct cluster_metrics *metrics);
/* The state was just recovered or replaced. Its snapshot has that size, and so much log has come since. */
void snapshotter_start_from(struct snapshotter *snapshotter, uint64_t snapshot_bytes, uint64_t log_bytes);
void snapshotter_note_entry(struct snapshotter *snapshotter, const struct log_entry *entry);
/* A bootstrap has moved the zxid, which is no growth. */
void snapshotter_note_leap(struct snapshotter *snapshotter);
/* Takes one soon, unless the newest is current. */
void snapshotter_request(struct snapshotter *snapshotter);
/* Call before the state is replaced. */
void snapshotter_abandon(struct snapshotter *snapshotter);

/* The size of the newest snapshot's file. */
uint64_t snapshotter_newest_bytes(const struct snapshotter *snapshotter);
bool snapshotter_is_busy(const struct snapshotter *snapshotter);
bool snapshotter_has_just_failed(const struct snapshotter *snapshotter);
/* Returns whether it has more to do at once. */
bool snapshotter_run(struct snapshotter *snapshotter, bool may_begin);
