/* When to campaign, and handing leadership over.
 *
 * Voters campaign in the order of their ids, highest first, so that votes seldom split. A silent leader gets
 * an election timeout. One whose link is reset is taken for dead at once, which pre-voting makes harmless if
 * it is not. */
#include "base/random.h"
#include "cluster/internal.h"

enum { FIRST_START_STEP_MS = 200, FAILOVER_STEP_MS = 10, RETRY_FIRST_MS = 30, DISK_WAIT_MS = 2 };

/* How many voters go before us. */
static uint64_t rank(const struct cluster *cluster, bool only_linked)
{
    const struct roster *roster = current_roster(cluster);
    uint64_t ahead = 0;
    for (size_t i = 0; i < roster->count; i++) {
        const struct seat *seat = &roster->seats[i];
        ahead += seat->votes && seat->id > own_id(cluster) && seat->id != cluster->leader &&
                 (!only_linked || peer_answers(cluster, seat->id));
    }
    return ahead;
}

static bool majority_answers(const struct cluster *cluster)
{
    const struct roster *roster = current_roster(cluster);
    size_t answering = 0;
    for (size_t i = 0; i < roster->count; i++) {
        answering += roster->seats[i].votes && peer_answers(cluster, roster->seats[i].id);
    }
    return answering >= roster_majority(roster);
}

void election_init(struct cluster *cluster)
{
    cluster->election = (struct election){.campaign_ms = NEVER,
                                          .retry_ms = RETRY_FIRST_MS,
                                          .looking_since_ms = cluster->now_ms,
                                          .successor = NO_SERVER};
    cluster->metrics.elections = 1;
}

static void wait_for_silence(struct cluster *cluster)
{
    uint64_t timeout_ms = cluster->options.election_timeout_ms;
    cluster->election.campaign_ms = cluster->now_ms + timeout_ms + rank(cluster, false) * timeout_ms / 10;
}

void election_leader_changed(struct cluster *cluster, uint64_t former)
{
    struct election *election = &cluster->election;
    election->successor = NO_SERVER;
    election->leader_said_so = false;
    if (cluster->leader == NO_SERVER) {
        cluster->metrics.elections++;
        election->looking_since_ms = cluster->now_ms;
        if (former == own_id(cluster)) {
            wait_for_silence(cluster);
        }
        return;
    }
    election->leader_since_ms = cluster->now_ms;
    election->retry_ms = RETRY_FIRST_MS;
    election->campaign_ms = NEVER;
    histogram_add(&cluster->metrics.election_ms, cluster->now_ms - election->looking_since_ms, 1);
}

void election_heard_leader(struct cluster *cluster)
{
    cluster->election.leader_heard_ms = cluster->now_ms;
    cluster->election.leader_lost = false;
    wait_for_silence(cluster);
}

void election_lost_leader(struct cluster *cluster)
{
    if (!cluster->election.leader_lost) {
        cluster->election.leader_lost = true;
        cluster->election.campaign_ms = cluster->now_ms + 1 + FAILOVER_STEP_MS * rank(cluster, true);
    }
}

static uint64_t retry_time(struct cluster *cluster)
{
    uint32_t retry_ms = cluster->election.retry_ms;
    return cluster->now_ms + retry_ms + FAILOVER_STEP_MS * rank(cluster, true) +
           random_below(&cluster->random, retry_ms / 2 + 1);
}

void election_postpone(struct cluster *cluster)
{
    /* With no leader, an election is under way and deserves one retry interval, not a whole timeout. */
    uint64_t retry_at_ms = retry_time(cluster);
    if (cluster->leader == NO_SERVER || cluster->election.campaign_ms < retry_at_ms) {
        cluster->election.campaign_ms = retry_at_ms;
    }
}

void election_stalled(struct cluster *cluster)
{
    if (cluster->leader != NO_SERVER && !is_leader(cluster) && !cluster->election.leader_lost) {
        cluster->election.campaign_ms =
            MAX(cluster->election.campaign_ms, cluster->now_ms + 2 * (uint64_t)cluster_heartbeat_ms(cluster));
    }
}

bool election_leader_is_gone(const struct cluster *cluster)
{
    /* Less than the timeout, since we may have heard the leader a heartbeat later than the candidate did. */
    uint64_t silence_ms = 2 * (uint64_t)cluster->options.election_timeout_ms / 3;
    return cluster->leader == NO_SERVER || cluster->election.leader_lost ||
           cluster->now_ms - cluster->election.leader_heard_ms > silence_ms;
}

static const struct peer *best_successor(const struct cluster *cluster, const struct roster *among)
{
    const struct peer *best = NULL;
    for (size_t i = 0; i < among->count; i++) {
        uint64_t id = among->seats[i].id;
        const struct peer *peer = peer_find(cluster, id);
        bool able = peer && among->seats[i].votes && roster_votes(current_roster(cluster), id) &&
                    peer_answers(cluster, id) && peer->status.phase == PHASE_MEMBER &&
                    !peer->status.disk_stalled;
        if (able && (best == NULL || peer->feed.stored >= best->feed.stored)) {
            best = peer;
        }
    }
    return best;
}

bool election_hand_over(struct cluster *cluster, const struct roster *among, const char *why)
{
    struct election *election = &cluster->election;
    if (election->successor != NO_SERVER) {
        return true;
    }
    /* After an attempt that failed, writes get as long again before the next one holds them up. */
    bool resting = election->handover_until_ms != 0 &&
                   cluster->now_ms < election->handover_until_ms + cluster->options.election_timeout_ms;
    const struct peer *successor =
        resting && cluster->stop_by_ms == 0 ? NULL : best_successor(cluster, among);
    if (successor) {
        log_info("handing leadership to server %" PRIu64 ": %s", successor->id, why);
        election->successor = successor->id;
        election->handover_until_ms = cluster->now_ms + cluster->options.election_timeout_ms;
    }
    return successor != NULL;
}

static void run_as_leader(struct cluster *cluster)
{
    struct election *election = &cluster->election;
    if (election->successor != NO_SERVER &&
        (cluster->now_ms >= election->handover_until_ms || !peer_answers(cluster, election->successor))) {
        log_warn("server %" PRIu64 " did not take over", election->successor);
        election->successor = NO_SERVER;
    }
    if (cluster->stop_by_ms != 0) {
        (void)election_hand_over(cluster, current_roster(cluster), "this server is stopping");
    } else if (disk_stalled(cluster)) {
        (void)election_hand_over(cluster, current_roster(cluster), "this server's disk is full or hangs");
    }
    if (election->successor != NO_SERVER) {
        engine_transfer(cluster, election->successor);
    }
}

void election_run(struct cluster *cluster)
{
    struct election *election = &cluster->election;
    if (is_leader(cluster)) {
        run_as_leader(cluster);
        return;
    }
    if (election->campaign_ms != NEVER && cluster->now_ms < election->campaign_ms) {
        return;
    }
    if (cluster->meta.phase != PHASE_MEMBER || !roster_votes(current_roster(cluster), own_id(cluster)) ||
        cluster->stop_by_ms != 0 || !majority_answers(cluster)) {
        /* We cannot win, so we only stop counting on the leader, and wait until that changes. */
        cluster_set_leader(cluster, NO_SERVER);
        election->campaign_ms = NEVER;
        election->retry_ms = RETRY_FIRST_MS;
    } else if (election->campaign_ms == NEVER) {
        election->campaign_ms = cluster->now_ms + FIRST_START_STEP_MS * rank(cluster, false);
    } else if (!engine_campaign(cluster)) {
        election->campaign_ms = cluster->now_ms + DISK_WAIT_MS;
    } else if (!is_leader(cluster)) {
        election->campaign_ms = retry_time(cluster);
        election->retry_ms = MIN(2 * election->retry_ms, cluster->options.election_timeout_ms);
    }
}
