/* Raft assumes that a disk never goes back in time. When a majority is put back from copies, it can commit
 * other entries under indexes, and even terms, that a third server has already applied. Log matching cannot
 * see that, so each status names the last entry that its sender applied, with the state's digest there.
 *
 * - A peer whose digest differs from ours at the same index is ignored, but for its status. It can then
 *   neither overwrite our log nor confirm a read of ours.
 * - Only recent digests are kept. But a restored server registers with a new nonce, and each server's last
 *   registration stays in the state machine. So those are compared too, before any vote is asked for.
 * - A server that is far ahead may have later registrations of all. So each server also tells each peer
 * whether its log holds the entry that the peer last applied. One follower may just lag, but a committed
 * entry is on a majority. So if a majority lacks it, the majority has gone back.
 *
 * A server starts over once a peer tells it that a majority shares a state that differs from its own. It also
 * does once a majority differs from it or lacks its entry, and one of them has led. Until one has, nothing
 * new is committed, and our log may yet win the election and lose nothing. */
#include "cluster/divergence.h"

#include "base/log.h"

#include <inttypes.h>

/* How a peer's history compares with ours, on the present link. */
struct comparison {
    uint64_t index; /* at which the two were last found to agree, or to differ */
    bool has_led;
    struct applied_digest ahead; /* to compare once we have applied that entry */
    uint64_t disputed;           /* for our status to it */
};

struct divergence {
    const struct raft_parts *raft;
    const struct machine *machine;
    const struct statuses *statuses;
    struct cluster_metrics *metrics;
    struct comparison by_slot[PEERS_MAX];
};

struct divergence *divergence_new(const struct raft_parts *raft, const struct machine *machine,
                                  const struct statuses *statuses, struct cluster_metrics *metrics)
{
    return MUST_NEW(struct divergence, raft, machine, statuses, .metrics = metrics);
}

void divergence_forget(struct divergence *divergence, const struct peer *peer)
{
    divergence->by_slot[peer->slot] = (struct comparison){0};
    peers_set_diverged(divergence->raft->peers, peer, false);
}

static void note_comparison(struct divergence *divergence, const struct peer *peer, uint64_t index,
                            bool differs)
{
    const struct raft_parts *raft = divergence->raft;
    if (differs && !peer->diverged) {
        divergence->metrics->digest_mismatches++;
        log_error("after entry %" PRIu64 " the state of server %" PRIu64 " differs from this server's. The "
                  "two ignore each other, and one that differs from the majority will set its data aside",
                  index, peer->id);
    }
    peers_set_diverged(raft->peers, peer, differs);
    divergence->by_slot[peer->slot].index = index;
    if (differs && peer->id == election_leader(raft->election)) {
        election_lost_leader(raft->election);
    }
}

static void compare(struct divergence *divergence, const struct peer *peer, struct applied_digest theirs)
{
    uint64_t ours;
    if (machine_digest_at(divergence->machine, theirs.index, &ours)) {
        note_comparison(divergence, peer, theirs.index, ours != theirs.digest);
    }
}

void divergence_put_origins(const struct divergence *divergence, struct buf *out)
{
    for (size_t i = 0; i < divergence->machine->origin_count; i++) {
        const struct origin *origin = &divergence->machine->origins[i];
        buf_put_u64(out, origin->server_id);
        buf_put_u64(out, origin->nonce);
        buf_put_u64(out, origin->incarnation);
    }
}

/* Whether the two have applied different registrations among the entries up to `index`. */
static bool origins_differ(const struct machine *machine, struct slice theirs, uint64_t index)
{
    for (struct reader in = reader_of(theirs); in.left > 0;) {
        const struct origin *ours = machine_origin(machine, reader_u64(&in));
        uint64_t nonce = reader_u64(&in);
        uint64_t incarnation = reader_u64(&in);
        if (ours && !in.failed && MAX(ours->incarnation, incarnation) <= index &&
            (ours->incarnation != incarnation || ours->nonce != nonce)) {
            return true;
        }
    }
    return false;
}

void divergence_entry_applied(struct divergence *divergence)
{
    PEERS_EACH (peer, divergence->raft->peers) {
        if (divergence->by_slot[peer->slot].ahead.index == divergence->machine->applied) {
            compare(divergence, peer, divergence->by_slot[peer->slot].ahead);
        }
    }
}

void divergence_tell(const struct divergence *divergence, const struct peer *peer, struct peer_status *status)
{
    const struct raft_parts *raft = divergence->raft;
    const struct configuration *configuration = raft_log_configuration(raft->log);
    /* A joining server has copied its state, so it is no witness for it. */
    size_t sharing =
        configuration_votes(configuration, raft->context->id) && raft->hard_state->phase == PHASE_MEMBER;
    PEERS_EACH (other, raft->peers) {
        sharing += configuration_votes(configuration, other->id) && other->status.phase == PHASE_MEMBER &&
                   !other->diverged &&
                   divergence->by_slot[other->slot].index >= divergence->by_slot[peer->slot].index;
    }
    status->outvoted = peer->diverged && sharing >= configuration_majority(configuration);
    status->disputed = divergence->by_slot[peer->slot].disputed;
}

static bool majority_is_against_us(const struct divergence *divergence)
{
    const struct configuration *configuration = raft_log_configuration(divergence->raft->log);
    size_t against = 0;
    bool led = false;
    PEERS_EACH (peer, divergence->raft->peers) {
        const struct peer_status *status = &divergence->statuses->by_slot[peer->slot];
        if (peer->heard && status->outvoted) {
            return true;
        }
        if (peer->heard && status->phase == PHASE_MEMBER && configuration_votes(configuration, peer->id) &&
            (peer->diverged || status->disputed == divergence->machine->applied)) {
            against++;
            led |= divergence->by_slot[peer->slot].has_led;
        }
    }
    return led && against >= configuration_majority(configuration);
}

bool divergence_hear_status(struct divergence *divergence, const struct peer *peer)
{
    const struct raft_parts *raft = divergence->raft;
    const struct peer_status *status = &divergence->statuses->by_slot[peer->slot];
    struct comparison *comparison = &divergence->by_slot[peer->slot];
    struct applied_digest theirs = {.index = status->applied, .digest = status->digest};
    uint64_t applied = divergence->machine->applied;
    if (divergence->machine->ensemble_id == 0 || !status->knows_ensemble_id || theirs.index == 0) {
        divergence_forget(divergence, peer);
        return false;
    }
    uint64_t our_term = raft_log_term(raft->log, theirs.index);
    bool other_term = our_term != 0 && status->applied_term != 0 && our_term != status->applied_term;
    if (origins_differ(divergence->machine, status->origins, MIN(applied, theirs.index))) {
        note_comparison(divergence, peer, MIN(applied, theirs.index), true);
    } else if (other_term && theirs.index <= engine_commit_index(raft->engine)) {
        note_comparison(divergence, peer, theirs.index, true);
    } else if (theirs.index <= applied) {
        compare(divergence, peer, theirs);
    } else if (comparison->ahead.index <= applied) {
        comparison->ahead = theirs; /* Kept until we get there, or a busy peer would always be ahead. */
    }
    comparison->has_led |= status->leads; /* A later term of ours may depose it at once. */
    /* If we are joining, we may have lost the entry. */
    bool lacks = raft->hard_state->phase == PHASE_MEMBER && (theirs.index > raft->log->last || other_term);
    comparison->disputed = lacks || peer->diverged ? theirs.index : 0;
    return majority_is_against_us(divergence);
}
