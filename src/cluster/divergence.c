/* Finding a member whose history has parted from the majority's.
 *
 * Raft assumes that a disk never goes back in time. When a majority is put back from copies, it can commit
 * other entries under indexes, and even terms, that a third server has already applied. Log matching cannot
 * see that, so each status names the last entry that its sender applied, with the state's digest there.
 *
 * - A peer whose digest differs from ours at the same index is ignored, but for its status. It can then
 *   neither overwrite our log nor confirm a read of ours.
 * - Digests cannot be compared with a server that is far ahead. So each server also tells each peer whether
 *   its log holds the entry that the peer last applied. One follower may just lag, but a committed entry is
 *   on a majority. So if a majority lacks it, the majority has gone back.
 *
 * A server starts over once a peer tells it that a majority shares a state that differs from its own. It also
 * does once a majority differs from it or lacks its entry, and one of them has led. Until one has, nothing
 * new is committed, and our log may yet win the election and lose nothing. */
#include "cluster/internal.h"

static void note_comparison(struct cluster *cluster, struct peer *peer, uint64_t index, bool differs)
{
    if (differs && !peer->history.differs) {
        cluster->metrics.digest_mismatches++;
        log_error("after entry %" PRIu64 " the state of server %" PRIu64 " differs from this server's. The "
                  "two ignore each other, and one that differs from the majority will set its data aside",
                  index, peer->id);
    }
    peer->history.differs = differs;
    peer->history.compared = index;
    if (differs && peer->id == cluster->leader) {
        election_lost_leader(cluster);
    }
}

static void compare(struct cluster *cluster, struct peer *peer, struct applied_digest theirs)
{
    uint64_t ours;
    if (machine_digest_at(cluster->machine, theirs.index, &ours)) {
        note_comparison(cluster, peer, theirs.index, ours != theirs.digest);
    }
}

void divergence_entry_applied(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->peer_count; i++) {
        struct peer *peer = &cluster->peers[i];
        if (peer->history.ahead.index == cluster->machine->applied) {
            compare(cluster, peer, peer->history.ahead);
        }
    }
}

static bool has_other_term_at(const struct cluster *cluster, const struct peer_status *status)
{
    uint64_t ours = journal_term(&cluster->journal, status->applied);
    return ours != 0 && status->applied_term != 0 && ours != status->applied_term;
}

bool divergence_outvotes(const struct cluster *cluster, const struct peer *peer)
{
    if (!peer->history.differs) {
        return false;
    }
    const struct roster *roster = current_roster(cluster);
    size_t sharing = roster_votes(roster, own_id(cluster));
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *other = &cluster->peers[i];
        sharing += roster_votes(roster, other->id) && !other->history.differs &&
                   other->history.compared >= peer->history.compared;
    }
    return sharing >= roster_majority(roster);
}

static void judge_ourselves(struct cluster *cluster)
{
    const struct roster *roster = current_roster(cluster);
    size_t against = 0;
    bool led = false;
    bool outvoted = false;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = &cluster->peers[i];
        outvoted |= peer->heard && peer->status.outvoted;
        if (peer->heard && peer->status.phase == PHASE_MEMBER && roster_votes(roster, peer->id) &&
            (peer->history.differs || peer->status.disputed == cluster->machine->applied)) {
            against++;
            led |= peer->history.has_led;
        }
    }
    if (outvoted || (led && against >= roster_majority(roster))) {
        cluster_start_over(cluster, "its history differs from the majority's, as when other members were put "
                                    "back from copies of their disks");
    }
}

void divergence_hear_status(struct cluster *cluster, struct peer *peer)
{
    const struct peer_status *status = &peer->status;
    struct applied_digest theirs = {status->applied, status->digest};
    if (!cluster_has_history(cluster) || !status->founded || status->applied == 0) {
        peer->history = (struct peer_history){0};
        return;
    }
    if (theirs.index <= cluster->committed && has_other_term_at(cluster, status)) {
        note_comparison(cluster, peer, theirs.index, true);
    } else if (theirs.index <= cluster->machine->applied) {
        compare(cluster, peer, theirs);
    } else if (peer->history.ahead.index <= cluster->machine->applied) {
        peer->history.ahead = theirs; /* Kept until we get there, or a busy peer would always be ahead. */
    }
    peer->history.has_led |= status->leads; /* A later term of ours may depose it at once. */
    /* A joiner may have lost the entry. */
    bool lacks = cluster->meta.phase == PHASE_MEMBER &&
                 (theirs.index > cluster->journal.last || has_other_term_at(cluster, status));
    peer->history.disputed = lacks || peer->history.differs ? theirs.index : 0;
    judge_ourselves(cluster);
}

bool divergence_from(const struct cluster *cluster, uint64_t id)
{
    const struct peer *peer = peer_find(cluster, id);
    return peer && peer->history.differs;
}
