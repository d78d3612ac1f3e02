/* Voters campaign in the order of their ids, highest first, so that votes seldom split. A silent leader gets
 * an election timeout. One whose link is reset is taken for dead at once, which pre-voting makes harmless if
 * it is not. */
#include "raft/election.h"

#include "base/random.h"

enum { FIRST_START_STEP_MS = 200, FAILOVER_STEP_MS = 10, RETRY_FIRST_MS = 30, DISK_WAIT_MS = 2 };

struct election {
    const struct raft_context *context;
    const struct storage *storage;
    const struct peers *peers;
    struct engine *engine;
    uint64_t random;
    uint64_t leader, campaign_ms;
    uint32_t retry_ms;
    uint64_t leader_heard_ms, last_turn_ms;
    bool leader_lost;
    bool leader_said_so; /* its status has said that it leads */
};

struct election *election_new(const struct raft_context *context, const struct storage *storage,
                              const struct peers *peers, struct engine *engine, uint64_t random_seed)
{
    return MUST_NEW(struct election, context, storage, peers, engine, random_seed, .leader = NO_SERVER,
                    .campaign_ms = NEVER, .retry_ms = RETRY_FIRST_MS);
}

uint64_t election_leader(const struct election *election)
{
    return election->leader;
}

bool election_leads(const struct election *election)
{
    return election->leader == election->context->id;
}

bool election_has_lost_leader(const struct election *election)
{
    return election->leader_lost && !election_leads(election);
}

bool election_leader_is_gone(const struct election *election)
{
    /* Less than the timeout, since we may have heard the leader a heartbeat later than the candidate did. */
    uint64_t silence_ms = 2 * (uint64_t)election->context->election_timeout_ms / 3;
    return election->leader == NO_SERVER || election->leader_lost ||
           election->context->now_ms - election->leader_heard_ms > silence_ms;
}

/* How many voters go before us. */
static uint64_t rank(const struct election *election, bool only_answering)
{
    uint64_t ahead = 0;
    CONFIGURATION_EACH (member, raft_log_configuration(storage_log(election->storage))) {
        ahead += member->votes && member->id > election->context->id && member->id != election->leader &&
                 (!only_answering || peers_answers(election->peers, member->id));
    }
    return ahead;
}

static void restart_timer(struct election *election)
{
    uint64_t timeout_ms = election->context->election_timeout_ms;
    election->campaign_ms = election->context->now_ms + timeout_ms + rank(election, false) * timeout_ms / 10;
}

void election_leader_changed(struct election *election, uint64_t leader)
{
    bool stepped_down = election_leads(election);
    election->leader = leader;
    election->leader_said_so = false;
    if (leader != NO_SERVER) {
        election->retry_ms = RETRY_FIRST_MS;
        election->campaign_ms = NEVER;
    } else if (stepped_down) {
        restart_timer(election);
    }
}

void election_heard_leader(struct election *election)
{
    election->leader_heard_ms = election->context->now_ms;
    election->leader_lost = false;
    restart_timer(election);
}

void election_lost_leader(struct election *election)
{
    if (!election->leader_lost) {
        election->leader_lost = true;
        election->campaign_ms = election->context->now_ms + 1 + FAILOVER_STEP_MS * rank(election, true);
    }
}

void election_hear_status(struct election *election, const struct peer *peer)
{
    uint64_t term = storage_hard_state(election->storage)->term;
    const struct raft_status *status = &peer->status;
    if (peer->id != election->leader || peer->diverged || status->term < term) {
        return;
    }
    if (status->term == term && status->leads && peers_answers(election->peers, peer->id)) {
        election_heard_leader(election);
    } else if (status->term == term && election->leader_said_so) {
        election_lost_leader(election);
    }
    /* A status from before it won can arrive after its first append, which came on the other link. */
    election->leader_said_so |= status->leads;
}

static uint64_t retry_time(struct election *election)
{
    return election->context->now_ms + election->retry_ms + FAILOVER_STEP_MS * rank(election, true) +
           random_below(&election->random, election->retry_ms / 2 + 1);
}

void election_postpone(struct election *election)
{
    /* With no leader, the election that is under way deserves one retry interval, not a whole timeout. */
    uint64_t retry_at_ms = retry_time(election);
    if (election->leader == NO_SERVER || election->campaign_ms < retry_at_ms) {
        election->campaign_ms = retry_at_ms;
    }
}

void election_note_turn(struct election *election)
{
    uint64_t now_ms = election->context->now_ms;
    uint64_t heartbeat_ms = election->context->heartbeat_ms;
    /* Our loop stalled, so the leader may be fine. Give its next heartbeat time to arrive. */
    if (now_ms - election->last_turn_ms > 3 * heartbeat_ms && election->leader != NO_SERVER &&
        !election_leads(election) && !election->leader_lost) {
        election->campaign_ms = MAX(election->campaign_ms, now_ms + 2 * heartbeat_ms);
    }
    election->last_turn_ms = now_ms;
}

static bool can_win(const struct election *election)
{
    const struct configuration *configuration = raft_log_configuration(storage_log(election->storage));
    return storage_hard_state(election->storage)->phase == PHASE_MEMBER &&
           configuration_votes(configuration, election->context->id) &&
           peers_majority_answers(election->peers, configuration);
}

uint64_t election_run(struct election *election, bool may_campaign)
{
    uint64_t now_ms = election->context->now_ms;
    if (election_leads(election) || (election->campaign_ms != NEVER && now_ms < election->campaign_ms)) {
        return election->campaign_ms;
    }
    if (!may_campaign || !can_win(election)) {
        engine_forget_leader(election->engine);
        election->campaign_ms = NEVER;
        election->retry_ms = RETRY_FIRST_MS;
    } else if (election->campaign_ms == NEVER) {
        election->campaign_ms = now_ms + FIRST_START_STEP_MS * rank(election, false);
    } else if (!engine_campaign(election->engine)) {
        election->campaign_ms = now_ms + DISK_WAIT_MS;
    } else {
        election->campaign_ms = retry_time(election);
        election->retry_ms = MIN(2 * election->retry_ms, election->context->election_timeout_ms);
    }
    return election->campaign_ms;
}
