/* The leader's stream of entries to each follower. */
#pragma once

#include "raft/snapshot_sender.h"

struct replication *replication_new(const struct raft_context *context, struct storage *storage,
                                    struct peers *peers, struct snapshot_sender *sender);
void replication_free(struct replication *replication);

/* Forgets how far that follower has got. */
void replication_restart(struct replication *replication, const struct peer *peer);
/* The last entry that it is known to have stored. */
uint64_t replication_match_index(const struct replication *replication, const struct peer *peer);
/* How often a follower's place in the log was found, and it needed no snapshot. */
uint64_t replication_catch_ups_from_log(const struct replication *replication);
/* Whether it is a member, or was until a moment ago. */
bool replication_serves(const struct replication *replication, const struct peer *peer);
/* The log after this index is still to be sent, to a follower that is gaining on us. One that
 * has not gained for the catch-up timeout does not count, or it could fill our disk. May be UINT64_MAX. */
uint64_t replication_oldest_needed(const struct replication *replication);

void replication_hear_result(struct replication *replication, const struct peer *peer,
                             const struct append_result *result);
/* The next run sends every follower something. */
void replication_heartbeat(struct replication *replication);
/* The servers in `others` are sent entries even once they are removed. While `urgent`, none may put off its
 * sync. */
void replication_run(struct replication *replication, uint64_t commit_index,
                     const struct configuration *others, bool urgent);
