/* The target is in the state machine, so a new leader carries on where the last one stopped.
 *
 * New servers come in as observers and vote only once they have caught up. A voter is never demoted, since
 * one that holds its own uncommitted demotion blocks elections: it is removed and added again. For the same
 * reason a leader transfers leadership before it is removed. */
#include "cluster/reconfig.h"

#include "base/log.h"

/* How long the new servers have to link up before the reconfig is refused. */
enum { LINK_WAIT_MS = 2000 };

struct reconfig {
    const struct raft_parts *raft;
    const struct statuses *statuses;
    struct proposer *proposer;
    uint64_t deadline_ms; /* 0 until this leader takes it up */
    uint64_t progress;
    bool begun, failed, ended;
};

struct reconfig *reconfig_new(const struct raft_parts *raft, const struct statuses *statuses,
                              struct proposer *proposer)
{
    return MUST_NEW(struct reconfig, raft, statuses, .proposer = proposer);
}

void reconfig_restart(struct reconfig *reconfig)
{
    *reconfig = (struct reconfig){reconfig->raft, reconfig->statuses, .proposer = reconfig->proposer};
}

static const struct configuration *present(const struct reconfig *reconfig)
{
    return raft_log_configuration(reconfig->raft->log);
}

static void note_progress(struct reconfig *reconfig)
{
    reconfig->deadline_ms = reconfig->raft->context->now_ms + reconfig->raft->context->catch_up_timeout_ms;
}

static void change_configuration(struct reconfig *reconfig, struct configuration_member member, bool remove)
{
    struct configuration next = *present(reconfig);
    if (remove) {
        configuration_remove(&next, member.id);
    } else {
        configuration_put(&next, member);
    }
    if (proposals_change_configuration(reconfig->raft->proposals, &next)) {
        note_progress(reconfig);
    }
}

/* A voter that is still joining needs a majority without it to finish. */
static bool can_be_counted_on(const struct reconfig *reconfig, uint64_t id)
{
    return id == reconfig->raft->context->id ||
           (peers_answers(reconfig->raft->peers, id) &&
            peers_find(reconfig->raft->peers, id)->status.phase == PHASE_MEMBER);
}

static bool has_majority_without(const struct reconfig *reconfig, uint64_t id)
{
    struct configuration rest = *present(reconfig);
    size_t counted = 0;
    configuration_remove(&rest, id);
    CONFIGURATION_EACH (member, &rest) {
        counted += member->votes && can_be_counted_on(reconfig, member->id);
    }
    return counted >= configuration_majority(&rest);
}

/* Every new voter must answer, and a majority of the target must. None may be too old for the log. */
static bool is_reachable(const struct reconfig *reconfig, const struct configuration *target)
{
    struct configuration silent = peers_silent_voters(reconfig->raft->peers, target);
    CONFIGURATION_EACH (voter, &silent) {
        if (!configuration_votes(present(reconfig), voter->id)) {
            return false;
        }
    }
    return peers_majority_answers(reconfig->raft->peers, target) &&
           !statuses_say_any_older(reconfig->statuses, target, proposer_version(reconfig->proposer));
}

static bool is_fit_to_vote(struct reconfig *reconfig, uint64_t id)
{
    const struct raft_parts *raft = reconfig->raft;
    const struct peer *peer = peers_find(raft->peers, id);
    if (!peers_answers(raft->peers, id)) {
        return false;
    }
    uint64_t match_index = replication_match_index(raft->replication, peer);
    uint64_t progress = match_index + snapshot_sender_progress(raft->sender, peer);
    if (match_index < engine_commit_index(raft->engine) && progress != reconfig->progress) {
        reconfig->progress = progress;
        note_progress(reconfig);
    }
    return peer->status.phase == PHASE_MEMBER &&
           match_index >= raft_log_in_force(raft->log, UINT64_MAX)->index;
}

/* Each of these returns whether there is more to do of its kind. */
static bool add_and_promote(struct reconfig *reconfig, const struct configuration *target)
{
    const struct configuration *configuration = present(reconfig);
    CONFIGURATION_EACH (member, target) {
        if (configuration_find(configuration, member->id) == NULL) {
            change_configuration(reconfig, (struct configuration_member){member->id, false}, false);
            return true;
        }
    }
    CONFIGURATION_EACH (member, target) {
        if (member->votes && !configuration_votes(configuration, member->id)) {
            if (is_fit_to_vote(reconfig, member->id)) {
                change_configuration(reconfig, *member, false);
            }
            return true;
        }
    }
    return false;
}

/* Those that cannot be counted on go first, so that every configuration on the way has a live majority. Those
 * that hold the edited lines go last, so that these keep theirs. */
static int urgency_of_removal(const struct reconfig *reconfig, uint64_t id,
                              const struct configuration *holders)
{
    return 4 * !can_be_counted_on(reconfig, id) + 2 * (holders && !configuration_find(holders, id)) +
           (id != reconfig->raft->context->id);
}

static bool remove_surplus(struct reconfig *reconfig, const struct configuration *target,
                           const struct configuration *holders)
{
    const struct configuration *configuration = present(reconfig);
    const struct configuration_member *chosen = NULL;
    CONFIGURATION_EACH (member, configuration) {
        bool surplus = member->votes ? !configuration_votes(target, member->id)
                                     : configuration_find(target, member->id) == NULL;
        if (surplus && (chosen == NULL || urgency_of_removal(reconfig, member->id, holders) >
                                              urgency_of_removal(reconfig, chosen->id, holders))) {
            chosen = member;
        }
    }
    if (chosen && !has_majority_without(reconfig, chosen->id)) {
        return true;
    }
    if (chosen && chosen->id == reconfig->raft->context->id) {
        (void)leadership_transfer_begin(reconfig->raft->transfer, target, false,
                                        "this server is leaving the voters");
    } else if (chosen) {
        change_configuration(reconfig, *chosen, true);
    }
    return chosen != NULL;
}

static void end(struct reconfig *reconfig, enum wire_error error, const struct members *members)
{
    struct buf lines = {0};
    if (members) {
        members_format(members, &lines);
    }
    reconfig->ended = proposer_propose(
        reconfig->proposer, (struct entry){ENTRY_RECONFIG_END, .reconfig_end = {error, buf_slice(&lines)}});
    buf_free(&lines);
}

/* Takes out the observers that it brought in. Steps among the voters stay, and show in /zookeeper/config. */
static void back_out(struct reconfig *reconfig, const struct pending_reconfig *change)
{
    const struct configuration *configuration = present(reconfig);
    CONFIGURATION_EACH (member, configuration) {
        if (!member->votes && !members_find(&change->before, member->id)) {
            change_configuration(reconfig, *member, true);
            return;
        }
    }
    struct members reached;
    members_of_configuration(configuration, &change->before, &change->target, &reached);
    struct configuration before = configuration_of_members(&change->before);
    end(reconfig, WIRE_NEW_CONFIG_NO_QUORUM,
        configuration_hash(&before) == configuration_hash(configuration) ? NULL : &reached);
}

/* A change may begin only once the one before it is committed. */
static bool may_change(const struct raft_parts *raft)
{
    return !leadership_transfer_is_under_way(raft->transfer) &&
           raft_log_in_force(raft->log, UINT64_MAX)->index <= engine_commit_index(raft->engine);
}

void reconfig_step(struct reconfig *reconfig, const struct configuration *target,
                   const struct configuration *holders)
{
    if (may_change(reconfig->raft) && is_reachable(reconfig, target) && !add_and_promote(reconfig, target)) {
        (void)remove_surplus(reconfig, target, holders);
    }
}

/* A request starts from the stored lines, or from those of the client's server. Both can lag behind an edit.
 */
static bool overlooks_a_member(const struct reconfig *reconfig, const struct pending_reconfig *change)
{
    CONFIGURATION_EACH (member, present(reconfig)) {
        if (!members_find(&change->before, member->id) && !members_find(&change->target, member->id)) {
            return true;
        }
    }
    return false;
}

void reconfig_run(struct reconfig *reconfig, const struct pending_reconfig *change)
{
    const struct raft_parts *raft = reconfig->raft;
    if (reconfig->ended || !may_change(raft)) {
        return;
    }
    if (overlooks_a_member(reconfig, change)) {
        log_warn(
            "refusing a reconfig that would remove members unasked: they are %s, and it starts from older "
            "lines. Ask a server that has the new lines, once every member is up",
            configuration_describe(present(reconfig)).text);
        end(reconfig, WIRE_NEW_CONFIG_NO_QUORUM, NULL);
        return;
    }
    struct configuration target = configuration_of_members(&change->target);
    if (reconfig->deadline_ms == 0) {
        reconfig->deadline_ms = raft->context->now_ms + LINK_WAIT_MS;
    }
    if (!reconfig->begun && is_reachable(reconfig, &target)) {
        reconfig->begun = true;
        note_progress(reconfig);
    }
    if (!reconfig->failed && raft->context->now_ms >= reconfig->deadline_ms) {
        reconfig->failed = true;
        log_warn("giving up the reconfig to %s: %s", configuration_describe(&target).text,
                 reconfig->begun
                     ? "it made no progress for initLimit ticks"
                     : "every new voter, and a majority of all, must be running and reachable, and "
                       "no member may run a Paddock older than the active version");
    }
    if (reconfig->failed) {
        back_out(reconfig, change);
    } else if (reconfig->begun && !add_and_promote(reconfig, &target) &&
               !remove_surplus(reconfig, &target, NULL)) {
        end(reconfig, WIRE_OK, &change->target);
    }
}
