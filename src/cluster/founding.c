/* How a server with no history comes to belong to an ensemble.
 *
 * An empty server asks before it founds: it may be a wiped one that has forgotten its votes. If any peer has
 * history it joins, and nothing counts on it until its registration has been committed by the others alone.
 * No candidate that got a forgotten vote has that entry, so none of them can win any more. */
#include "cluster/internal.h"

/* How long a bare majority waits for the rest, one of which may have history or the highest id. Empty servers
 * allow for a restart, since the one that is away may be a standalone server that is getting its lines. */
enum { SEEDED_WAIT_MS = 1500, EMPTY_WAIT_MS = 5000, REMINDER_MS = 10000 };

/* What the configured voters that answer have, this server among them. */
struct census {
    bool history;
    size_t answering, seeded, disagreeing;
    struct seed_rank best;
    int64_t zxid_floor;
    bool better_seed_undecided;
    bool seed_is_vouched_for;    /* one with a seed as good as ours has founded, having counted them */
    struct roster former_voters; /* those whose seeds are here */
};

static void count_voter(struct census *census, const struct peer_status *ours,
                        const struct peer_status *status)
{
    if (status->configured_hash != ours->configured_hash) {
        census->disagreeing++;
        return;
    }
    census->answering++;
    census->seeded += status->seed.present;
    census->zxid_floor = MAX(census->zxid_floor, status->zxid_floor);
    if (seed_rank_compare(status->seed, census->best) > 0) {
        census->best = status->seed;
    }
    census->better_seed_undecided |=
        status->phase == PHASE_EMPTY && seed_rank_compare(status->seed, ours->seed) > 0;
    census->seed_is_vouched_for |=
        status->phase == PHASE_MEMBER && seed_rank_compare(status->seed, ours->seed) >= 0;
    if (status->seed.present && status->seed_voter != NO_SERVER) {
        roster_put(&census->former_voters, (struct seat){status->seed_voter, true});
    }
}

/* A founder that has seen no election has nothing to lose yet. Nor has one that may be waiting for our seed,
 * which a joiner could never bring in. */
static bool has_history(const struct peer_status *ours, const struct peer_status *status)
{
    bool may_await_us = !status->founded && seed_rank_compare(ours->seed, status->seed) > 0;
    return !may_await_us && (status->phase == PHASE_JOINING || status->term > 1);
}

static struct census take_census(const struct cluster *cluster, const struct roster *roster)
{
    struct census census = {0};
    struct peer_status ours = own_status(cluster);
    count_voter(&census, &ours, &ours);
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        census.history |= has_history(&ours, &peer->status);
        if (peer_answers(cluster, peer->id) && roster_votes(roster, peer->id)) {
            count_voter(&census, &ours, &peer->status);
        }
    }
    return census;
}

static void enter_phase(struct cluster *cluster, enum phase phase)
{
    cluster->meta.phase = phase;
    disk_save_meta(cluster);
}

static void found(struct cluster *cluster, const struct roster *roster, const struct census *census)
{
    cluster->scratch.len = 0;
    roster_encode(roster, &cluster->scratch);
    struct log_entry **entries = must_alloc(sizeof(struct log_entry *));
    entries[0] = log_entry_new(1, 1, ENTRY_ROSTER, buf_slice(&cluster->scratch), SLICE_NULL);
    disk_append(cluster, entries, 1);
    cluster->meta.term = 1;
    cluster->meta.founders_hash = roster_hash(roster);
    cluster->meta.seed_required = census->best;
    cluster->meta.zxid_floor = census->zxid_floor;
    enter_phase(cluster, PHASE_MEMBER);
    if (!cluster->options.standalone) {
        log_info("founding an ensemble of servers %s", roster_describe(roster).text);
    }
    engine_start(cluster);
}

/* Raft's rule for an election, applied to seeds: the best of a majority holds all that was committed. The
 * best seed has the newest members, and it founds first, so the others need not count. */
static size_t former_voters_lacking(const struct cluster *cluster, const struct census *census)
{
    const struct roster *former = &cluster->founding.seed.former_members;
    size_t present = 0;
    if (former->count == 0 || census->seed_is_vouched_for) {
        return 0;
    }
    for (size_t i = 0; i < census->former_voters.count; i++) {
        present += roster_votes(former, census->former_voters.seats[i].id);
    }
    return roster_majority(former) - MIN(present, roster_majority(former));
}

static bool may_found(struct cluster *cluster, const struct roster *roster, const struct census *census)
{
    struct founding *founding = &cluster->founding;
    bool all_answer = census->answering == roster_voters(roster);
    /* Once anyone has data, an empty server is no evidence that there is none better. */
    size_t counting = census->seeded > 0 ? census->seeded : census->answering;
    bool lacks_seed = cluster->meta.seed_required.present && census->seeded == 0;
    bool enough = counting >= roster_majority(roster) && former_voters_lacking(cluster, census) == 0;
    if (lacks_seed || !roster_votes(roster, own_id(cluster)) || (!all_answer && !enough)) {
        founding->quorum_since_ms = NEVER;
        return false;
    }
    founding->quorum_since_ms = MIN(founding->quorum_since_ms, cluster->now_ms);
    uint64_t wait_ms = census->seeded > 0 ? SEEDED_WAIT_MS : EMPTY_WAIT_MS;
    /* The best seed founds first, or an election among the rest would leave it outside as a joiner. */
    return !census->better_seed_undecided &&
           (all_answer || cluster->now_ms >= founding->quorum_since_ms + wait_ms);
}

static bool reminder_is_due(struct cluster *cluster)
{
    bool due = cluster->now_ms >= cluster->founding.remind_ms;
    if (due) {
        cluster->founding.remind_ms = cluster->now_ms + REMINDER_MS;
    }
    return due;
}

static void ask_peers(struct cluster *cluster)
{
    struct roster roster = roster_of_members(&cluster->options.members);
    struct census census = take_census(cluster, &roster);
    if (census.history) {
        log_info(
            "the ensemble has history and this server has none; it will not vote until it has caught up");
        enter_phase(cluster, PHASE_JOINING);
        engine_start(cluster);
    } else if (may_found(cluster, &roster, &census)) {
        found(cluster, &roster, &census);
    } else if (reminder_is_due(cluster)) {
        log_warn("waiting to found the ensemble: of %zu voters, %zu answer, %zu have data and %zu have other "
                 "server lines. It takes all of them, or a majority that is empty, or one that has data",
                 roster_voters(&roster), census.answering, census.seeded, census.disagreeing);
        if (former_voters_lacking(cluster, &census) > 0) {
            log_warn(
                "unless all voters answer, it also takes data from %zu more of the former voters among %s, "
                "since the last writes may be on those alone",
                former_voters_lacking(cluster, &census),
                roster_describe(&cluster->founding.seed.former_members).text);
        }
    }
}

static void finish_joining(struct cluster *cluster)
{
    uint64_t registration = cluster->forwarder.incarnation;
    if (registration == 0 || cluster->journal.durable < registration) {
        if (reminder_is_due(cluster)) {
            log_warn("still joining: that takes a leader whose members include this server, and a majority "
                     "without it");
        }
        return;
    }
    const struct roster *roster = current_roster(cluster);
    if (roster_find(roster, own_id(cluster)) == NULL) {
        return; /* The reconfig that brought it in was undone, and it waits for the next. */
    }
    bool reconfigured = cluster->machine->reconfig || state_stored_config(cluster->machine->state).data;
    if (!reconfigured && roster_hash(roster) != cluster->meta.configured_hash) {
        cluster_fail(cluster,
                     "the ensemble's members are %s, and the server lines name others; correct the lines",
                     roster_describe(roster).text);
        return;
    }
    log_info("joined the ensemble");
    enter_phase(cluster, PHASE_MEMBER);
    cluster->host.members_changed(cluster->host.arg);
}

/* Until the others have a leader, what is left here may be the best that there is. */
static void await_leader(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->peer_count; i++) {
        if (cluster->peers[i].heard && cluster->peers[i].status.leads) {
            cluster_start_over(cluster, "it has lost entries, and the others have a leader");
            return;
        }
    }
    if (reminder_is_due(cluster)) {
        log_warn("still joining: this server has lost entries, and needs a majority without it. If none can "
                 "come back, stop every server, run `paddock reseed` on each, and start them all");
    }
}

void founding_run(struct cluster *cluster)
{
    if (cluster->lost_entries) {
        await_leader(cluster);
    } else if (cluster->meta.phase == PHASE_EMPTY) {
        ask_peers(cluster);
    } else if (cluster->meta.phase == PHASE_JOINING) {
        finish_joining(cluster);
    }
}

void founding_adopt_ensemble(struct cluster *cluster, const struct message *from_leader)
{
    struct meta *meta = &cluster->meta;
    if ((meta->ensemble_id == 0 && from_leader->ensemble_id != 0) ||
        (meta->founders_hash == 0 && from_leader->founders_hash != 0)) {
        meta->ensemble_id = meta->ensemble_id ? meta->ensemble_id : from_leader->ensemble_id;
        meta->founders_hash = meta->founders_hash ? meta->founders_hash : from_leader->founders_hash;
        disk_save_meta(cluster);
    }
}

void founding_settle(struct cluster *cluster)
{
    if (!cluster_has_history(cluster)) {
        return;
    }
    founding_adopt_ensemble(cluster, &(struct message){.ensemble_id = cluster->machine->ensemble_id});
    if (cluster->meta.ensemble_id != cluster->machine->ensemble_id) {
        cluster_fail(cluster,
                     "the log is another ensemble's than the meta record; empty this server's data folders");
    }
}
