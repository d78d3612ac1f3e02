/* libraft 0.22.1 is not safe as it stands. Each function here keeps it out of one of its faults, without a
 * patch to the library, and has a test that shows the fault. docs/architecture.md lists the faults that need
 * no function because Paddock never goes near them. */
#pragma once

#include "base/base.h"

#include <raft.h>

_Static_assert(RAFT_VERSION_NUMBER == 2201,
               "the workarounds and memory ownership are those of libraft 0.22.1");

/* A sole voter elects itself without a new term, so after a crash it could give one index and term to two
 * entries. This gives the RAFT_START event a new term and vote, which must be stored before any entry. */
void workaround_new_term_for_sole_voter(struct raft_event *start, raft_id id, bool sole_voter);

/* An append from before our snapshot is refused, until the leader has walked back to the start and old
 * entries are taken for new. This cuts off what the snapshot covers. */
void workaround_skip_entries_in_snapshot(const struct raft *core, struct raft_append_entries *append);

/* The answer to a stale leader leaves its index uninitialised. Should the sender lead the newer term by the
 * time it arrives, it could commit what nobody has. */
void workaround_blank_answer_to_stale_leader(raft_term request_term,
                                             struct raft_append_entries_result *result);

/* A follower records a membership under the first index of its batch.
 * Returns how many entries to feed in one step, so that each membership starts its own. */
unsigned workaround_split_before_membership(const struct raft_append_entries *append);

/* A rollback goes back to the last membership known to be committed, which can skip one. A leader makes a
 * change only after the one before is committed, so this returns that one's index, to confirm first, or 0. */
raft_index workaround_membership_to_confirm(const struct raft *core, const struct raft_append_entries *append,
                                            raft_term our_term_before_it);

/* A promoted standby that has not heard of its promotion refuses to vote, and no leader is ever elected.
 * Steps a vote request as a voter would. */
int workaround_vote_as_voter(struct raft *core, struct raft_event *request, struct raft_update *update);

/* A follower refuses every vote while it remembers a leader, however long that has been dead. */
void workaround_forget_dead_leader(struct raft *core, struct raft_request_vote *request, bool leader_is_gone);

/* A refused pre-vote echoes the term asked, so a server with the best log and an old term never learns. */
void workaround_tell_term_in_refusal(const struct raft *core, struct raft_request_vote_result *result);

/* A vote result is read as if we were a candidate in any role, so a late one can depose a healthy leader. */
bool workaround_wants_vote_result(struct raft *core);

/* The commit index can go backwards on a follower. Returns the highest there has been. */
raft_index workaround_commit_only_rises(const struct raft *core, raft_index highest_so_far);

/* A transfer tells the successor to campaign as soon as it answers, caught up or not. It declines,
 * and the leader takes no entries for an election timeout. */
bool workaround_successor_is_ready(struct raft *core, raft_id successor);
