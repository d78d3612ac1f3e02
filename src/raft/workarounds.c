#include "raft/workarounds.h"

void workaround_new_term_for_sole_voter(struct raft_event *start, raft_id id, bool sole_voter)
{
    if (sole_voter) {
        start->start.term++;
        start->start.voted_for = id;
    }
}

void workaround_skip_entries_in_snapshot(const struct raft *core, struct raft_append_entries *append)
{
    raft_index snapshot_index = core->trail.snapshot.index;
    if (append->term < raft_current_term(core) || append->prev_log_index >= snapshot_index) {
        return;
    }
    unsigned covered = (unsigned)MIN(append->n_entries, snapshot_index - append->prev_log_index);
    append->entries = covered ? append->entries + covered : append->entries;
    append->n_entries -= covered;
    append->prev_log_index = snapshot_index;
    append->prev_log_term = core->trail.snapshot.term;
}

void workaround_blank_answer_to_stale_leader(raft_term request_term,
                                             struct raft_append_entries_result *result)
{
    if (request_term < result->term) {
        result->last_log_index = 0;
    }
}

unsigned workaround_split_before_membership(const struct raft_append_entries *append)
{
    for (unsigned i = 1; i < append->n_entries; i++) {
        if (append->entries[i].type == RAFT_CHANGE) {
            return i;
        }
    }
    return append->n_entries;
}

raft_index workaround_membership_to_confirm(const struct raft *core, const struct raft_append_entries *append,
                                            raft_term our_term_before_it)
{
    bool follows_ours = append->term >= raft_current_term(core) &&
                        append->prev_log_term == our_term_before_it && append->n_entries > 0 &&
                        append->entries[0].type == RAFT_CHANGE;
    raft_index unconfirmed = core->configuration_uncommitted_index;
    return follows_ours && unconfirmed <= append->prev_log_index ? unconfirmed : 0;
}

int workaround_vote_as_voter(struct raft *core, struct raft_event *request, struct raft_update *update)
{
    for (unsigned i = 0; i < core->configuration.n; i++) {
        struct raft_server *server = &core->configuration.servers[i];
        if (server->id == core->id && server->role == RAFT_STANDBY) {
            server->role = RAFT_VOTER;
            int rc = raft_step(core, request, update);
            server->role = RAFT_STANDBY;
            return rc;
        }
    }
    return raft_step(core, request, update);
}

void workaround_forget_dead_leader(struct raft *core, struct raft_request_vote *request, bool leader_is_gone)
{
    /* On a received request the flag skips that one check and no other. */
    request->disrupt_leader |= leader_is_gone && raft_state(core) == RAFT_FOLLOWER;
}

void workaround_tell_term_in_refusal(const struct raft *core, struct raft_request_vote_result *result)
{
    if (!result->vote_granted) {
        result->term = MAX(result->term, raft_current_term(core));
    }
}

bool workaround_wants_vote_result(struct raft *core)
{
    return raft_state(core) == RAFT_CANDIDATE;
}

raft_index workaround_commit_only_rises(const struct raft *core, raft_index highest_so_far)
{
    return MAX(raft_commit_index(core), highest_so_far);
}

bool workaround_successor_is_ready(struct raft *core, raft_id successor)
{
    raft_index stored;
    return raft_match_index(core, successor, &stored) == 0 && stored == raft_last_index(core);
}
