/* The first leader's duty: the entry that founds the ensemble, with its random id.
 *
 * If any founder has a seed, leadership goes to the one with the most advanced, which copies it into the log.
 * So a seed spreads by ordinary replication, and a crash half-way is harmless. Nobody serves clients before
 * the founding entry.
 *
 * Empty servers cannot tell a voter that is away with data from one that has none, and may found without it.
 * When it comes, its seed goes into the log in the same way and replaces the tree, unless a client has stored
 * something there by then. The machine decides that, so no acknowledged write can slip between. */
#include "cluster/internal.h"
#include "cluster/reconfig_request.h"

enum { UNCOMMITTED_CHUNKS_MAX = 8 };

static void decree_founding(struct cluster *cluster, int64_t zxid_floor)
{
    const struct seed_header *seed = &cluster->founding.seed;
    struct buf *body = &cluster->scratch;
    body->len = 0;
    buf_put_u64(body, cluster_random_id(cluster));
    buf_put_i64(body, MAX(zxid_floor, CONFIG_VERSION_FIRST));
    seed_rank_encode(seed->rank, body);
    buf_put_u64(body, seed->digest);
    bool queued = cluster_decree(cluster, ENTRY_FOUND, buf_slice(body));
    cluster->founding.seeding = queued ? SEEDING_DECREED : SEEDING_IDLE;
}

/* Also gives the highest floor in sight: a server whose data loses may have shown clients a later epoch. */
static const struct peer *find_better_seed(const struct cluster *cluster, int64_t *zxid_floor)
{
    const struct peer *best = NULL;
    *zxid_floor = MAX(cluster->meta.zxid_floor, cluster->founding.seed.zxid_floor);
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        *zxid_floor = MAX(*zxid_floor, peer->status.zxid_floor);
        if (peer_answers(cluster, peer->id) && peer->status.phase == PHASE_MEMBER &&
            seed_rank_compare(peer->status.seed, best ? best->status.seed : cluster->founding.seed.rank) >
                0) {
            best = peer;
        }
    }
    return best;
}

static void decide(struct cluster *cluster)
{
    struct founding *founding = &cluster->founding;
    int64_t zxid_floor;
    const struct peer *better = find_better_seed(cluster, &zxid_floor);
    if (better) {
        struct roster only = {1, {{better->id, true}}};
        (void)election_hand_over(cluster, &only, "it has the most advanced data");
    } else if (seed_rank_compare(founding->seed.rank, cluster->meta.seed_required) < 0) {
        return; /* The server that has it is away. */
    } else if (!founding->seed.rank.present) {
        if (!cluster_has_history(cluster)) {
            decree_founding(cluster, zxid_floor);
        }
    } else if (cluster_decree(cluster, ENTRY_SEED_BEGIN, SLICE_NULL)) {
        log_info("founding the ensemble on this server's data");
        founding->seeding = SEEDING_COPYING;
        founding->offset = 0;
        founding->serial = ++cluster->last_serial;
        founding->reading = false;
    }
}

static void read_next_chunk(struct cluster *cluster)
{
    struct founding *founding = &cluster->founding;
    if (!founding->reading && cluster->proposals.entries.len < MIB &&
        cluster->journal.last - cluster->committed < UNCOMMITTED_CHUNKS_MAX) {
        struct store_job *job = store_job_new(STORE_READ_CHUNK);
        job->index = STORE_SEED;
        job->offset = founding->offset;
        job->tag = founding->serial;
        founding->reading = true;
        disk_submit(cluster, job);
    }
}

void seeding_chunk_read(struct cluster *cluster, const struct store_job *job)
{
    struct founding *founding = &cluster->founding;
    if (founding->seeding != SEEDING_COPYING || job->tag != founding->serial) {
        return;
    }
    bool is_header = founding->offset == 0;
    founding->reading = false;
    founding->offset = job->offset;
    if (job->error) {
        cluster_fail(cluster, "%s", job->error->text);
    } else if (!is_header && !cluster_decree(cluster, ENTRY_SEED_CHUNK, buf_slice(&job->bytes))) {
        founding->seeding = SEEDING_IDLE;
    } else if (job->last) {
        int64_t zxid_floor;
        (void)find_better_seed(cluster, &zxid_floor);
        decree_founding(cluster, zxid_floor);
    }
}

static bool has_older_member(const struct cluster *cluster)
{
    const struct roster *roster = current_roster(cluster);
    for (size_t i = 0; i < roster->count; i++) {
        uint64_t id = roster->seats[i].id;
        if (peer_answers(cluster, id) && !upgrade_is_known_to(cluster, id, VERSION_2)) {
            return true;
        }
    }
    return false;
}

static void retire_seed(struct cluster *cluster)
{
    struct seed_rank winner = cluster->machine->founded_from;
    uint64_t registration = cluster->forwarder.incarnation;
    if (registration == 0 || cluster->journal.durable < registration) {
        return;
    }
    if (winner.present) {
        struct store_job *job = store_job_new(STORE_RETIRE_SEED);
        job->keep = seed_rank_compare(cluster->founding.seed.rank, winner) > 0;
        if (job->keep) {
            log_warn("the ensemble was founded on older data than this server's seed, which is set aside and "
                     "kept");
        }
        cluster->founding.seed = (struct seed_header){0};
        disk_submit(cluster, job);
    } else if (!machine_is_unused(cluster->machine) || has_older_member(cluster) ||
               !roster_votes(current_roster(cluster), own_id(cluster))) {
        cluster_fail(
            cluster,
            "the other servers founded an ensemble without this server's data, and %s. To go on from "
            "this server's, back theirs up, stop them, empty their data folders, run `paddock reseed` "
            "here, and start all together",
            machine_is_unused(cluster->machine)
                ? "only a voter among servers that know version 2 can bring it in later"
                : "clients have written to it");
    }
}

bool seeding_is_awaited(const struct cluster *cluster)
{
    if (cluster->machine->founded_from.present) {
        return false;
    }
    if (cluster->founding.seed.rank.present) {
        return true;
    }
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        if (peer->heard && peer->status.seed.present && roster_votes(current_roster(cluster), peer->id)) {
            return machine_is_unused(cluster->machine);
        }
    }
    return false;
}

static bool is_leaders_turn(struct cluster *cluster)
{
    if (!cluster->leading || cluster->founding.seeding != SEEDING_IDLE) {
        return false;
    }
    return !cluster_has_history(cluster) ||
           (seeding_is_awaited(cluster) && machine_is_unused(cluster->machine) &&
            cluster_use_version(cluster, VERSION_2));
}

void seeding_run(struct cluster *cluster)
{
    if (cluster_has_history(cluster) && cluster->founding.seed.rank.present) {
        retire_seed(cluster);
    }
    if (is_leaders_turn(cluster)) {
        decide(cluster);
    }
    if (cluster->founding.seeding == SEEDING_COPYING) {
        read_next_chunk(cluster);
    }
}
