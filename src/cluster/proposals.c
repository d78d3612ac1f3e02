/* The leader's queue of entries on their way into the log. It is submitted whenever the log has room, so all
 * that arrives during one sync shares the next, and an idle leader adds no delay. */
#include "cluster/internal.h"

/* Past these, proposals are dropped and their servers send them again. */
#define QUEUED_BYTES_MAX (64 * MIB)
#define UNSYNCED_BYTES_MAX (64 * MIB)

static void queue_entry(struct cluster *cluster, uint8_t type, struct slice head, struct slice body)
{
    message_put_entry(&cluster->proposals.entries, cluster->meta.term, type, head, body);
    cluster->metrics.proposals++;
    cluster->metrics.last_proposal_bytes = head.len + body.len;
    histogram_add(&cluster->metrics.proposal_bytes, head.len + body.len, 1);
}

static void submit(struct cluster *cluster)
{
    struct proposals *proposals = &cluster->proposals;
    uint64_t last = cluster->journal.last;
    if (engine_submit(cluster, buf_slice(&proposals->entries))) {
        proposals->earlier_submit = last;
        proposals->entries.len = 0;
    }
}

void proposals_leader_changed(struct cluster *cluster)
{
    buf_free(&cluster->proposals.entries);
    cluster->proposals = (struct proposals){.first_index = cluster->journal.last + 1};
    for (size_t i = 0; i < cluster->peer_count; i++) {
        cluster->peers[i].queued = (struct batch_run){0};
    }
    if (is_leader(cluster)) {
        /* Until an entry of its own term is applied, a leader does not know what is committed. libraft adds
         * one only sometimes, and would accept a change of membership before it. */
        queue_entry(cluster, ENTRY_BARRIER, SLICE_NULL, SLICE_NULL);
    }
}

enum version proposals_version(const struct cluster *cluster)
{
    return MAX(cluster->machine->version, cluster->proposals.version);
}

static bool queue_command(struct cluster *cluster, enum entry_kind kind, struct slice body)
{
    if (cluster->proposals.entries.len >= QUEUED_BYTES_MAX) {
        return false;
    }
    struct entry_header header = {proposals_version(cluster), kind, cluster->options.rules,
                                  cluster->host.wall_clock_ms(cluster->host.arg)};
    cluster->outgoing.len = 0;
    entry_header_encode(header, &cluster->outgoing);
    queue_entry(cluster, ENTRY_COMMAND, buf_slice(&cluster->outgoing), body);
    return true;
}

bool cluster_decree(struct cluster *cluster, enum entry_kind kind, struct slice body)
{
    ASSERT(cluster->leading);
    /* It would be applied to the seed's tree, which it is not about. */
    bool follows_seed = cluster->founding.seeding == SEEDING_DECREED;
    return !follows_seed && queue_command(cluster, kind, body);
}

void proposals_raise_version(struct cluster *cluster, enum version version)
{
    enum version before = cluster->proposals.version;
    cluster->proposals.version = version;
    if (!cluster_decree(cluster, ENTRY_VERSION, SLICE_NULL)) {
        cluster->proposals.version = before;
    }
}

/* The machine would skip a batch that is queued twice, but a slow disk would then fill up with copies. */
static void accept_batch(struct cluster *cluster, struct batch_run *run, struct slice body)
{
    struct reader in = reader_of(body);
    struct batch_header batch = batch_header_decode(&in);
    bool same = batch.incarnation == run->incarnation;
    if (in.failed || (same && batch.sequence >= run->first && batch.sequence <= run->last) ||
        !queue_command(cluster, ENTRY_BATCH, body)) {
        return;
    }
    uint64_t first = same && batch.sequence == run->last + 1 ? run->first : batch.sequence;
    *run = (struct batch_run){batch.incarnation, first, batch.sequence};
}

void proposals_accept(struct cluster *cluster, struct batch_run *run, enum entry_kind kind, struct slice body)
{
    if (is_leader(cluster) && kind == ENTRY_BATCH) {
        accept_batch(cluster, run, body);
    } else if (is_leader(cluster) && kind == ENTRY_REGISTER) {
        (void)queue_command(cluster, kind, body);
    }
}

/* Alone, since a refused batch with a membership in it leaves phantom entries in libraft. */
bool proposals_submit_roster(struct cluster *cluster, const struct roster *roster)
{
    struct buf payload = {0};
    struct buf entry = {0};
    roster_encode(roster, &payload);
    message_put_entry(&entry, cluster->meta.term, ENTRY_ROSTER, buf_slice(&payload), SLICE_NULL);
    bool submitted = engine_submit(cluster, buf_slice(&entry));
    buf_free(&payload);
    buf_free(&entry);
    return submitted;
}

void proposals_run(struct cluster *cluster)
{
    const struct proposals *proposals = &cluster->proposals;
    const struct journal *journal = &cluster->journal;
    if (proposals->entries.len == 0 || journal->cache_bytes >= UNSYNCED_BYTES_MAX) {
        return;
    }
    /* A successor cannot catch up with a log that keeps growing. */
    bool paused = cluster->election.successor != NO_SERVER;
    /* Two submits are in flight at most: one being synced, and one for the disks to start on at once. */
    bool has_room = cluster->committed >= proposals->earlier_submit;
    if (journal->last < proposals->first_index || (!paused && has_room)) {
        submit(cluster);
    }
}
