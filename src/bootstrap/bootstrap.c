/* An empty server asks its peers first: it may be a wiped one that has forgotten its votes. If any peer has
 * history it joins, and nothing counts on it until its registration has been committed by the others alone.
 * No candidate that got a forgotten vote has that entry, so none of them can win any more.
 *
 * Otherwise it bootstraps, by writing the configuration as the log's first entry. seeding.c takes over once
 * there is a leader. */
#include "bootstrap/bootstrap.h"

#include "base/log.h"

#include <inttypes.h>

/* How long a bare majority waits for the rest, one of which may have history or the highest id. Empty servers
 * allow for a restart, since the one that is away may be a standalone server that is getting its lines. */
enum { SEEDED_WAIT_MS = 1500, EMPTY_WAIT_MS = 5000, UNLINKED_MS = 2000 };

struct bootstrap {
    const struct raft_parts *raft;
    const struct statuses *statuses;
    const struct seed_header *seed;
    struct configuration configured;
    struct meta *meta;
    bool lost_entries; /* so it leaves its disk alone, and waits for the others to have a leader */
    bool log_is_stale;
    uint64_t quorum_since_ms, remind_ms;
    uint64_t unlinked_id, unlinked_until_ms; /* a voter that runs, and has told us nothing */
};

/* What the configured voters that answer have, this server among them. */
struct tally {
    bool history;
    size_t answering, seeded, disagreeing;
    struct seed_rank best;
    int64_t zxid_floor;
    bool better_seed_undecided;
    bool seed_is_vouched_for; /* one with a seed as good as ours has bootstrapped, having counted */
};

struct bootstrap *bootstrap_new(const struct raft_parts *raft, const struct statuses *statuses,
                                const struct seed_header *seed, const struct identity *identity,
                                struct meta *meta, const struct recovered *recovered)
{
    return MUST_NEW(struct bootstrap, raft, statuses, seed, identity->configured, meta,
                    recovered->loss.code != 0, recovered->log_is_stale, .quorum_since_ms = NEVER);
}

void bootstrap_start(struct bootstrap *bootstrap)
{
    const struct raft_parts *raft = bootstrap->raft;
    bool takes_part = raft->hard_state->phase != PHASE_EMPTY && !bootstrap->lost_entries;
    bootstrap->remind_ms = raft->context->now_ms + 4 * (uint64_t)raft->context->election_timeout_ms;
    if (takes_part) {
        storage_save(raft->storage, *raft->hard_state);
    }
    if (bootstrap->log_is_stale) {
        struct snapshot_metadata snapshot = raft_log_metadata(raft->log, raft->log->snapshot_index);
        storage_reset(raft->storage, &snapshot);
    }
    if (takes_part) {
        engine_start(raft->engine);
    }
}

static void count_voter(const struct bootstrap *bootstrap, struct tally *tally,
                        const struct peer_status *status)
{
    if (status->configured_hash != bootstrap->meta->configured_hash) {
        tally->disagreeing++;
        return;
    }
    int versus_ours = seed_rank_compare(status->seed, bootstrap->seed->rank);
    tally->answering++;
    tally->seeded += status->seed.present;
    tally->zxid_floor = MAX(tally->zxid_floor, status->zxid_floor);
    if (seed_rank_compare(status->seed, tally->best) > 0) {
        tally->best = status->seed;
    }
    tally->better_seed_undecided |= status->phase == PHASE_EMPTY && versus_ours > 0;
    tally->seed_is_vouched_for |= status->phase == PHASE_MEMBER && versus_ours >= 0;
}

/* A member that has seen no election has nothing to lose yet. Nor has one that may be waiting for our seed,
 * which a joining server could never bring in. Nor a sole voter that leads before it has stored anything. */
static bool has_history(const struct bootstrap *bootstrap, const struct peer_status *status)
{
    bool may_await_us =
        !status->knows_ensemble_id && seed_rank_compare(bootstrap->seed->rank, status->seed) > 0;
    bool may_forget = status->leads && status->phase == PHASE_EMPTY;
    return !may_await_us && !may_forget && (status->phase == PHASE_JOINING || status->term > 1);
}

static struct tally count_voters(const struct bootstrap *bootstrap)
{
    const struct peers *peers = bootstrap->raft->peers;
    const struct seed_header *seed = bootstrap->seed;
    struct tally tally = {0};
    count_voter(bootstrap, &tally,
                &(struct peer_status){.configured_hash = bootstrap->meta->configured_hash,
                                      .seed = seed->rank,
                                      .zxid_floor = seed->zxid_floor});
    PEERS_EACH (peer, peers) {
        const struct peer_status *status = &bootstrap->statuses->by_slot[peer->slot];
        tally.history |= has_history(bootstrap, status);
        if (peers_answers(peers, peer->id) && configuration_votes(&bootstrap->configured, peer->id)) {
            count_voter(bootstrap, &tally, status);
        }
    }
    return tally;
}

static void enter_phase(const struct raft_parts *raft, enum phase phase)
{
    struct hard_state hard_state = *raft->hard_state;
    hard_state.phase = phase;
    storage_save(raft->storage, hard_state);
}

static void write_first_entry(struct bootstrap *bootstrap, const struct tally *tally)
{
    const struct raft_parts *raft = bootstrap->raft;
    struct store_entries entries = {0};
    store_entries_add(&entries, raft_log_configuration_entry(&bootstrap->configured, 1));
    entries.all[0]->index = 1;
    storage_append(raft->storage, entries, 0, false);
    bootstrap->meta->seed_required = tally->best;
    bootstrap->meta->zxid_floor = tally->zxid_floor;
    storage_save(raft->storage,
                 (struct hard_state){PHASE_MEMBER, .term = 1, .voted_for = NO_SERVER,
                                     .first_configuration_hash = bootstrap->meta->configured_hash});
    if (!bootstrap->meta->standalone) {
        log_info("bootstrapping an ensemble of servers %s",
                 configuration_describe(&bootstrap->configured).text);
    }
    engine_start(raft->engine);
}

/* The best seed has the newest members, and it bootstraps first, so the others need not count. */
static size_t former_voters_lacking(const struct bootstrap *bootstrap, const struct tally *tally)
{
    return tally->seed_is_vouched_for ? 0 : statuses_lack_seeds(bootstrap->statuses, bootstrap->seed);
}

void bootstrap_note_unlinked_peer(struct bootstrap *bootstrap, uint64_t id)
{
    if (configuration_votes(&bootstrap->configured, id)) {
        bootstrap->unlinked_id = id;
        bootstrap->unlinked_until_ms = bootstrap->raft->context->now_ms + UNLINKED_MS;
    }
}

/* It may be the ensemble that these empty servers were meant to join. */
static bool an_unlinked_voter_runs(const struct bootstrap *bootstrap, const struct tally *tally)
{
    return tally->seeded == 0 && bootstrap->raft->context->now_ms < bootstrap->unlinked_until_ms &&
           !peers_answers(bootstrap->raft->peers, bootstrap->unlinked_id);
}

/* The ensemble's voters may be observers on the lines of these empty servers. */
static bool an_observer_is_unheard(const struct bootstrap *bootstrap, const struct tally *tally)
{
    bool unheard = false;
    CONFIGURATION_EACH (member, &bootstrap->configured) {
        unheard |= !member->votes && !peers_answers(bootstrap->raft->peers, member->id);
    }
    return unheard && tally->seeded == 0;
}

static bool may_bootstrap(struct bootstrap *bootstrap, const struct tally *tally)
{
    const struct raft_context *context = bootstrap->raft->context;
    const struct configuration *configured = &bootstrap->configured;
    bool all_answer = tally->answering == configuration_voters(configured);
    /* Once anyone has data, an empty server is no evidence that there is none better. */
    size_t counting = tally->seeded > 0 ? tally->seeded : tally->answering;
    bool lacks_seed = bootstrap->meta->seed_required.present && tally->seeded == 0;
    bool enough =
        counting >= configuration_majority(configured) && former_voters_lacking(bootstrap, tally) == 0;
    if (lacks_seed || an_unlinked_voter_runs(bootstrap, tally) ||
        !configuration_votes(configured, context->id) || (!all_answer && !enough)) {
        bootstrap->quorum_since_ms = NEVER;
        return false;
    }
    bootstrap->quorum_since_ms = MIN(bootstrap->quorum_since_ms, context->now_ms);
    uint64_t wait_ms = tally->seeded > 0 ? SEEDED_WAIT_MS : EMPTY_WAIT_MS;
    bool at_once = all_answer && !an_observer_is_unheard(bootstrap, tally);
    /* The best seed goes first, or an election among the rest would leave it outside, joining. */
    return !tally->better_seed_undecided &&
           (at_once || context->now_ms >= bootstrap->quorum_since_ms + wait_ms);
}

static void ask_peers(struct bootstrap *bootstrap)
{
    struct tally tally = count_voters(bootstrap);
    if (tally.history) {
        log_info(
            "the ensemble has history and this server has none; it will not vote until it has caught up");
        enter_phase(bootstrap->raft, PHASE_JOINING);
        engine_start(bootstrap->raft->engine);
    } else if (may_bootstrap(bootstrap, &tally)) {
        write_first_entry(bootstrap, &tally);
    } else if (raft_reminder_is_due(bootstrap->raft->context, &bootstrap->remind_ms)) {
        log_warn(
            "waiting to bootstrap the ensemble: of %zu voters, %zu answer, %zu have data and %zu have other "
            "server lines. It takes all of them, or a majority that is empty, or one that has data",
            configuration_voters(&bootstrap->configured), tally.answering, tally.seeded, tally.disagreeing);
        if (an_unlinked_voter_runs(bootstrap, &tally)) {
            log_warn("server %" PRIu64 " runs and may have data, so there must first be a link to it",
                     bootstrap->unlinked_id);
        }
        if (former_voters_lacking(bootstrap, &tally) == SIZE_MAX) {
            log_warn("this data is a standalone server's, or a copy of it, so it takes all voters");
        } else if (former_voters_lacking(bootstrap, &tally) > 0) {
            log_warn(
                "unless all voters answer, it also takes data from %zu more of the former voters among %s, "
                "since the last writes may be on those alone",
                former_voters_lacking(bootstrap, &tally),
                configuration_describe(&bootstrap->seed->former_members).text);
        }
    }
}

static enum bootstrap_news finish_joining(struct bootstrap *bootstrap, bool registered)
{
    const struct raft_parts *raft = bootstrap->raft;
    if (!registered && raft_reminder_is_due(raft->context, &bootstrap->remind_ms)) {
        log_warn("still joining: that takes a leader, and a majority without this server");
    }
    if (!registered) {
        return BOOTSTRAP_NO_NEWS;
    }
    log_info("joined the ensemble");
    enter_phase(raft, PHASE_MEMBER);
    return BOOTSTRAP_JOINED;
}

/* Until the others have a leader, what is left here may be the best that there is. */
static enum bootstrap_news await_leader(struct bootstrap *bootstrap)
{
    PEERS_EACH (peer, bootstrap->raft->peers) {
        if (peer->heard && peer->status.leads) {
            return BOOTSTRAP_START_OVER;
        }
    }
    if (raft_reminder_is_due(bootstrap->raft->context, &bootstrap->remind_ms)) {
        log_warn("still joining: this server has lost entries, and needs a majority without it. If none can "
                 "come back, stop every server, run `paddock reseed` on each, and start them all");
    }
    return BOOTSTRAP_NO_NEWS;
}

enum bootstrap_news bootstrap_run(struct bootstrap *bootstrap, bool registered)
{
    enum phase phase = bootstrap->raft->hard_state->phase;
    if (phase == PHASE_JOINING) {
        return bootstrap->lost_entries ? await_leader(bootstrap) : finish_joining(bootstrap, registered);
    }
    if (phase == PHASE_EMPTY) {
        ask_peers(bootstrap);
    }
    return BOOTSTRAP_NO_NEWS;
}

static bool differ(uint64_t ours, uint64_t theirs)
{
    return ours != 0 && theirs != 0 && ours != theirs;
}

int bootstrap_check_peer(const struct bootstrap *bootstrap, uint64_t ensemble_id,
                         uint64_t first_configuration_hash, struct error *err)
{
    const struct hard_state *ours = bootstrap->raft->hard_state;
    if (differ(ours->ensemble_id, ensemble_id)) {
        return error_invalid(err, "it belongs to ensemble %016" PRIx64 ", and this server to %016" PRIx64,
                             ensemble_id, ours->ensemble_id);
    }
    if (ensemble_id != 0 && ensemble_id == bootstrap->seed->former_ensemble) {
        return error_invalid(err,
                             "it still belongs to the ensemble that this server's seed replaces; stop it, "
                             "and empty its data folders or run `paddock reseed` on it");
    }
    if (differ(ours->first_configuration_hash, first_configuration_hash)) {
        return error_invalid(err, "it belongs to another ensemble, bootstrapped with other server lines");
    }
    return 0;
}

void bootstrap_learn_ensemble(struct bootstrap *bootstrap, uint64_t ensemble_id,
                              uint64_t first_configuration_hash)
{
    struct hard_state ours = *bootstrap->raft->hard_state;
    if ((ours.ensemble_id == 0 && ensemble_id != 0) ||
        (ours.first_configuration_hash == 0 && first_configuration_hash != 0)) {
        ours.ensemble_id = ours.ensemble_id ? ours.ensemble_id : ensemble_id;
        ours.first_configuration_hash =
            ours.first_configuration_hash ? ours.first_configuration_hash : first_configuration_hash;
        storage_save(bootstrap->raft->storage, ours);
    }
}
