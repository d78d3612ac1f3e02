/* If any member has a seed, leadership goes to the one with the most advanced, which copies it into the log.
 * So a seed spreads by ordinary replication, and a crash half-way is harmless. Nobody serves clients before
 * the bootstrap entry that follows it.
 *
 * Empty servers cannot tell a voter that is away with data from one that has none, and may go on without it.
 * When it comes, its seed goes into the log in the same way and replaces the tree, unless a client has stored
 * something there by then. The state machine decides that, so no acknowledged write can slip between. */
#include "bootstrap/seeding.h"

#include "base/log.h"

#include <inttypes.h>

enum { UNCOMMITTED_CHUNKS_MAX = 8 };

struct seeding {
    const struct raft_parts *raft;
    const struct machine *machine;
    const struct statuses *statuses;
    const struct meta *meta;
    struct seed_header seed;
    uint64_t ensemble_id;
    struct seeding_listener listener;
    enum { IDLE, COPYING, PROPOSED } stage;
    uint64_t attempt, offset, remind_ms;
    bool reading;
};

struct seeding *seeding_new(const struct raft_parts *raft, const struct machine *machine,
                            const struct statuses *statuses, const struct meta *meta, struct seed_header seed,
                            uint64_t ensemble_id, struct seeding_listener listener)
{
    return MUST_NEW(struct seeding, raft, machine, statuses, meta, seed, ensemble_id, .listener = listener);
}

const struct seed_header *seeding_seed(const struct seeding *seeding)
{
    return &seeding->seed;
}

void seeding_end(struct seeding *seeding)
{
    seeding->stage = IDLE;
}

static bool propose(struct seeding *seeding, struct entry entry)
{
    return seeding->listener.propose(seeding->listener.arg, entry);
}

static void propose_bootstrap(struct seeding *seeding)
{
    /* A server whose data loses may have shown clients a later epoch. */
    int64_t zxid_floor = MAX(CONFIG_VERSION_FIRST, MAX(seeding->meta->zxid_floor, seeding->seed.zxid_floor));
    PEERS_EACH (peer, seeding->raft->peers) {
        zxid_floor = MAX(zxid_floor, seeding->statuses->by_slot[peer->slot].zxid_floor);
    }
    struct bootstrap_entry entry = {seeding->ensemble_id, zxid_floor, seeding->seed.rank,
                                    seeding->seed.digest};
    seeding->stage = propose(seeding, (struct entry){ENTRY_BOOTSTRAP, .bootstrap = entry}) ? PROPOSED : IDLE;
}

static const struct peer *find_better_seed(const struct seeding *seeding)
{
    const struct peer *holder = NULL;
    struct seed_rank best = seeding->seed.rank;
    PEERS_EACH (peer, seeding->raft->peers) {
        struct seed_rank rank = seeding->statuses->by_slot[peer->slot].seed;
        /* Once the ensemble exists, one that is joining will soon be a member. */
        bool is_late_voter = seeding->machine->ensemble_id != 0 &&
                             configuration_votes(raft_log_configuration(seeding->raft->log), peer->id);
        if (peers_answers(seeding->raft->peers, peer->id) &&
            (peer->status.phase == PHASE_MEMBER || is_late_voter) && seed_rank_compare(rank, best) > 0) {
            holder = peer;
            best = rank;
        }
    }
    return holder;
}

/* The servers that made the ensemble were empty, so nobody has yet counted the seeds. */
static bool late_seed_must_wait(struct seeding *seeding)
{
    const struct raft_parts *raft = seeding->raft;
    if (seeding->machine->ensemble_id == 0 || statuses_lack_seeds(seeding->statuses, &seeding->seed) == 0) {
        return false;
    }
    struct configuration silent = peers_silent_voters(raft->peers, raft_log_configuration(raft->log));
    if (silent.count > 0 && raft_reminder_is_due(raft->context, &seeding->remind_ms)) {
        log_warn("nobody is served until server %" PRIu64
                 " answers: it may have newer data than this server's seed",
                 silent.members[0].id);
    }
    return silent.count > 0;
}

static void decide(struct seeding *seeding)
{
    const struct peer *better = find_better_seed(seeding);
    if (better) {
        struct configuration only = {1, {{better->id, true}}};
        (void)leadership_transfer_begin(seeding->raft->transfer, &only, false,
                                        "it has the most advanced data");
    } else if (seed_rank_compare(seeding->seed.rank, seeding->meta->seed_required) < 0 ||
               late_seed_must_wait(seeding)) {
        return; /* A server that may have a better one is away. */
    } else if (!seeding->seed.rank.present) {
        if (seeding->machine->ensemble_id == 0) {
            propose_bootstrap(seeding);
        }
    } else if (propose(seeding, (struct entry){.kind = ENTRY_SEED_BEGIN})) {
        log_info("bootstrapping the ensemble from this server's data");
        seeding->stage = COPYING;
        seeding->attempt++;
        seeding->offset = 0;
        seeding->reading = false;
    }
}

static void chunk_read(void *arg, struct store_job *job)
{
    struct seeding *seeding = arg;
    const struct store_read_chunk *read = &job->read_chunk;
    if (seeding->stage != COPYING || job->attempt != seeding->attempt) {
        return;
    }
    bool is_header = seeding->offset == 0;
    seeding->reading = false;
    seeding->offset = read->offset;
    if (job->error) {
        raft_fail(seeding->raft->context, "%s", job->error->text);
    } else if (!is_header &&
               !propose(seeding, (struct entry){ENTRY_SEED_CHUNK, .seed_chunk = buf_slice(&read->bytes)})) {
        seeding->stage = IDLE;
    } else if (read->last) {
        propose_bootstrap(seeding);
    }
}

static void read_next_chunk(struct seeding *seeding)
{
    const struct raft_parts *raft = seeding->raft;
    if (!seeding->reading && proposals_queued_bytes(raft->proposals) < MIB &&
        raft->log->last - engine_commit_index(raft->engine) < UNCOMMITTED_CHUNKS_MAX) {
        seeding->reading = true;
        raft_submit(raft->context, (struct store_job){STORE_READ_CHUNK,
                                                      .read_chunk = {STORE_SEED, .offset = seeding->offset},
                                                      .done = chunk_read, seeding, seeding->attempt});
    }
}

/* The ensemble exists, and this server still has a seed. */
static void settle_own_seed(struct seeding *seeding)
{
    const struct raft_parts *raft = seeding->raft;
    struct seed_rank winner = seeding->machine->seeded_from;
    const struct configuration *members = raft_log_configuration(raft->log);
    bool unused = machine_is_unused(seeding->machine);
    if (winner.present) {
        bool keep = seed_rank_compare(seeding->seed.rank, winner) > 0;
        if (keep) {
            log_warn("the ensemble was bootstrapped from older data than this server's seed, which is set "
                     "aside and kept");
        }
        seeding->seed = (struct seed_header){0};
        raft_submit(raft->context, (struct store_job){STORE_RETIRE_SEED, .keep_seed = keep});
    } else if (!unused || statuses_say_any_older(seeding->statuses, members, VERSION_2) ||
               !configuration_votes(members, raft->context->id)) {
        raft_fail(
            raft->context,
            "the other servers bootstrapped an ensemble without this server's data, and %s. To go on from "
            "this server's, back theirs up, stop them, empty their data folders, run `paddock reseed` "
            "here, and start all together",
            unused ? "only a voter among servers that know version 2 can bring it in later"
                   : "clients have written to it");
    }
}

bool seeding_is_awaited(const struct seeding *seeding)
{
    if (seeding->machine->seeded_from.present) {
        return false;
    }
    if (seeding->seed.rank.present) {
        return true;
    }
    PEERS_EACH (peer, seeding->raft->peers) {
        if (peer->heard && seeding->statuses->by_slot[peer->slot].seed.present &&
            configuration_votes(raft_log_configuration(seeding->raft->log), peer->id)) {
            return machine_is_unused(seeding->machine);
        }
    }
    return false;
}

void seeding_run(struct seeding *seeding, bool registered, bool leading)
{
    if (registered && seeding->seed.rank.present) {
        settle_own_seed(seeding);
    }
    if (leading && seeding->stage == IDLE &&
        (seeding->machine->ensemble_id == 0 ||
         (seeding_is_awaited(seeding) && machine_is_unused(seeding->machine) &&
          seeding->listener.use_version(seeding->listener.arg, VERSION_2)))) {
        decide(seeding);
    }
    if (seeding->stage == COPYING) {
        read_next_chunk(seeding);
    }
}
