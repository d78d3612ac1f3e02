/* The leader's part in a reconfig: going from the roster to the target one server at a time, as libraft
 * needs. The target is in the machine, so a new leader carries on where the last one stopped.
 *
 * New servers come in as standbys and vote only once they have caught up. A voter is never demoted, since one
 * that holds its own uncommitted demotion blocks elections: it is removed and added again. For the same
 * reason a leader hands over before it is removed. */
#include "cluster/internal.h"

/* How long the new servers have to link up before the reconfig is refused. */
enum { LINK_WAIT_MS = 2000 };

static void change_roster(struct cluster *cluster, struct seat seat, bool remove)
{
    struct roster next = *current_roster(cluster);
    if (remove) {
        roster_remove(&next, seat.id);
    } else {
        roster_put(&next, seat);
    }
    if (proposals_submit_roster(cluster, &next)) {
        cluster->reconfig.deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms;
    }
}

/* A voter that is still joining needs a majority without it to finish. */
static bool can_be_counted_on(const struct cluster *cluster, uint64_t id)
{
    return id == own_id(cluster) ||
           (peer_answers(cluster, id) && peer_find(cluster, id)->status.phase == PHASE_MEMBER);
}

static bool has_majority_without(const struct cluster *cluster, uint64_t id)
{
    struct roster rest = *current_roster(cluster);
    size_t counted = 0;
    roster_remove(&rest, id);
    for (size_t i = 0; i < rest.count; i++) {
        counted += rest.seats[i].votes && can_be_counted_on(cluster, rest.seats[i].id);
    }
    return counted >= roster_majority(&rest);
}

/* Every new voter must answer, and a majority of the target must. None may be too old for the log. */
static bool is_reachable(const struct cluster *cluster, const struct roster *target)
{
    size_t answering = 0;
    for (size_t i = 0; i < target->count; i++) {
        const struct seat *seat = &target->seats[i];
        bool answers = peer_answers(cluster, seat->id);
        if (answers ? !upgrade_is_known_to(cluster, seat->id, proposals_version(cluster))
                    : seat->votes && !roster_votes(current_roster(cluster), seat->id)) {
            return false;
        }
        answering += seat->votes && answers;
    }
    return answering >= roster_majority(target);
}

static bool is_fit_to_vote(struct cluster *cluster, uint64_t id)
{
    const struct peer *peer = peer_find(cluster, id);
    if (!peer_answers(cluster, id)) {
        return false;
    }
    uint64_t progress = peer->feed.stored + peer->feed.transfer.chunks_stored;
    if (peer->feed.stored < cluster->committed && progress != cluster->reconfig.progress) {
        cluster->reconfig.progress = progress;
        cluster->reconfig.deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms;
    }
    return peer->status.phase == PHASE_MEMBER &&
           peer->feed.stored >= journal_roster(&cluster->journal)->index;
}

/* Each of these returns whether there is more to do of its kind. */
static bool add_and_promote(struct cluster *cluster, const struct roster *target)
{
    const struct roster *roster = current_roster(cluster);
    for (size_t i = 0; i < target->count; i++) {
        if (roster_find(roster, target->seats[i].id) == NULL) {
            change_roster(cluster, (struct seat){target->seats[i].id, false}, false);
            return true;
        }
    }
    for (size_t i = 0; i < target->count; i++) {
        if (target->seats[i].votes && !roster_votes(roster, target->seats[i].id)) {
            if (is_fit_to_vote(cluster, target->seats[i].id)) {
                change_roster(cluster, target->seats[i], false);
            }
            return true;
        }
    }
    return false;
}

/* Those that cannot be counted on go first, so that every roster on the way has a live majority. */
static bool remove_surplus(struct cluster *cluster, const struct roster *target)
{
    const struct roster *roster = current_roster(cluster);
    const struct seat *chosen = NULL;
    for (size_t i = 0; i < roster->count; i++) {
        const struct seat *seat = &roster->seats[i];
        bool surplus = seat->votes ? !roster_votes(target, seat->id) : roster_find(target, seat->id) == NULL;
        if (surplus &&
            (chosen == NULL || chosen->id == own_id(cluster) || !can_be_counted_on(cluster, seat->id))) {
            chosen = seat;
        }
    }
    if (chosen && !has_majority_without(cluster, chosen->id)) {
        return true;
    }
    if (chosen && chosen->id == own_id(cluster)) {
        (void)election_hand_over(cluster, target, "this server is leaving the voters");
    } else if (chosen) {
        change_roster(cluster, *chosen, true);
    }
    return chosen != NULL;
}

static void end(struct cluster *cluster, enum wire_error error, const struct members *members)
{
    cluster->scratch.len = 0;
    buf_put_i32(&cluster->scratch, error);
    if (members) {
        members_format(members, &cluster->scratch);
    }
    cluster->reconfig.ended = cluster_decree(cluster, ENTRY_RECONFIG_END, buf_slice(&cluster->scratch));
}

/* Takes out the standbys that it brought in. Steps among the voters stay, and show in /zookeeper/config. */
static void back_out(struct cluster *cluster, const struct pending_reconfig *change)
{
    const struct roster *roster = current_roster(cluster);
    struct members reached = {0};
    for (size_t i = 0; i < roster->count; i++) {
        const struct seat *seat = &roster->seats[i];
        const struct member *member = members_find(&change->before, seat->id);
        if (member == NULL && !seat->votes) {
            change_roster(cluster, *seat, true);
            return;
        }
        member = member ? member : members_find(&change->target, seat->id);
        if (member && reached.count < MEMBERS_MAX) {
            reached.all[reached.count] = *member;
            reached.all[reached.count++].observer = !seat->votes;
        }
    }
    struct roster before = roster_of_members(&change->before);
    end(cluster, WIRE_NEW_CONFIG_NO_QUORUM, roster_hash(&before) == roster_hash(roster) ? NULL : &reached);
}

void reconfig_run(struct cluster *cluster)
{
    const struct pending_reconfig *change = cluster->machine->reconfig;
    struct reconfig_driver *driver = &cluster->reconfig;
    if (change == NULL || !cluster->leading || driver->ended || cluster->election.successor != NO_SERVER ||
        journal_roster(&cluster->journal)->index > cluster->committed) {
        return;
    }
    struct roster target = roster_of_members(&change->target);
    if (driver->deadline_ms == 0) {
        driver->deadline_ms = cluster->now_ms + LINK_WAIT_MS;
    }
    if (!driver->begun && is_reachable(cluster, &target)) {
        driver->begun = true;
        driver->deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms;
    }
    if (!driver->failed && cluster->now_ms >= driver->deadline_ms) {
        driver->failed = true;
        log_warn("giving up the reconfig to %s: %s", roster_describe(&target).text,
                 driver->begun ? "it made no progress for initLimit ticks"
                               : "every new voter, and a majority of all, must be running and reachable, and "
                                 "no member may run a Paddock older than the active version");
    }
    if (driver->failed) {
        back_out(cluster, change);
    } else if (driver->begun && !add_and_promote(cluster, &target) && !remove_surplus(cluster, &target)) {
        end(cluster, WIRE_OK, &change->target);
    }
}
