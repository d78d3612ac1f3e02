/* The leader's stream of entries to each follower.
 *
 * libraft counts entries, not bytes, and cannot wait for one to be read from disk, so the stream is run here.
 * It starts at the end of the log and goes on without waiting for answers, up to a window. A follower that
 * refuses names an index that is certain to match, and the stream rewinds to it, or turns to a snapshot if
 * the log no longer reaches there. That also serves a follower that lost acknowledged entries. */
#include "cluster/internal.h"

#define MESSAGE_BYTES (256 * KIB)
/* At most twice this, and one entry each time, is unacknowledged. */
#define WINDOW_BYTES (2 * MIB)

enum { FAREWELL_MS = 1000 };

static void rewind_to(struct cluster *cluster, struct feed *feed, uint64_t next)
{
    feed->serial = ++cluster->last_serial;
    feed->next = next;
    feed->mark = 0;
    feed->bytes_since_mark = 0;
    feed->commit_sent = 0;
    feed->heartbeat_due = true;
    feed->transfer = (struct transfer){0};
}

void feed_restart(struct cluster *cluster, struct peer *peer)
{
    disk_close_window(&peer->feed.window);
    peer->feed.stored = 0;
    rewind_to(cluster, &peer->feed, cluster->journal.last + 1);
}

void feed_heartbeat(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->peer_count; i++) {
        cluster->peers[i].feed.heartbeat_due = true;
    }
}

void feed_hear_result(struct cluster *cluster, struct peer *peer, const struct message *result)
{
    struct feed *feed = &peer->feed;
    if (!is_leader(cluster) || result->term != cluster->meta.term) {
        return;
    }
    uint64_t index = MIN(result->index, cluster->journal.last);
    if (!(result->flags & FLAG_REFUSED)) {
        if (index > feed->stored) {
            feed->stored = index;
            feed->stored_serial = ++cluster->last_serial;
        }
        if (feed->stored >= feed->next) {
            rewind_to(cluster, feed, feed->stored + 1);
        }
    } else if (result->serial == feed->serial) {
        feed->stored = MIN(feed->stored, index);
        rewind_to(cluster, feed, index + 1);
    }
}

/* libraft would let followers wait a heartbeat to learn of a commit, and their clients with them. */
void feed_hear_commit(struct cluster *cluster, const struct message *notice)
{
    if (notice->term == cluster->meta.term && notice->index_term != 0 &&
        journal_term(&cluster->journal, notice->index) == notice->index_term) {
        engine_commit(cluster, notice->index);
    }
}

/* A commit needs only the quickest followers. The others may gather entries into one sync, which spares their
 * processors and any shared disk. One that overtakes a quicker one even so takes its place. */
static bool commits_can_do_without(const struct cluster *cluster, const struct feed *feed)
{
    const struct roster *roster = current_roster(cluster);
    size_t quicker = cluster->journal.durable >= cluster->committed;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *other = &cluster->peers[i];
        quicker += roster_votes(roster, other->id) && other->status.phase == PHASE_MEMBER &&
                   (other->feed.stored > feed->stored ||
                    (other->feed.stored == feed->stored && other->feed.stored_serial < feed->stored_serial));
    }
    return quicker >= roster_majority(roster) && feed->stored > 0 && cluster->election.successor == NO_SERVER;
}

/* Its status is up to a heartbeat old, but a client's first step is a write. */
void feed_hear_forward(const struct cluster *cluster, struct peer *peer)
{
    peer->feed.prompt_until_ms = cluster->now_ms + cluster->options.election_timeout_ms;
}

/* Nobody can see how soon such a follower applies an entry, so it need not be woken for each. */
static bool has_no_clients(const struct cluster *cluster, const struct peer *peer)
{
    return peer->heard && peer->status.clients == 0 && cluster->now_ms >= peer->feed.prompt_until_ms;
}

static void send_append(struct cluster *cluster, struct peer *peer, uint64_t before, struct slice entries)
{
    /* For one without clients the entries have gathered here already. */
    bool unhurried = commits_can_do_without(cluster, &peer->feed) && !has_no_clients(cluster, peer);
    peer->feed.heartbeat_due = false;
    peer->feed.sent_ms = cluster->now_ms;
    peer_send(cluster, peer->id,
              (struct message){MESSAGE_APPEND, unhurried ? FLAG_UNHURRIED : 0, .term = cluster->meta.term,
                               .index = before, .index_term = journal_term(&cluster->journal, before),
                               .serial = peer->feed.serial, .number = cluster->committed, .body = entries});
}

static bool window_has_room(struct feed *feed)
{
    if (feed->bytes_since_mark >= WINDOW_BYTES && feed->stored >= feed->mark) {
        feed->mark = feed->next - 1;
        feed->bytes_since_mark = 0;
    }
    return feed->bytes_since_mark < WINDOW_BYTES;
}

/* Returns whether it sent any. */
static bool send_entries(struct cluster *cluster, struct peer *peer)
{
    struct feed *feed = &peer->feed;
    struct buf *entries = &cluster->scratch;
    uint64_t before = feed->next - 1;
    /* A server that holds its own removal never campaigns. Were that uncommitted, and lost by the others, its
     * longer log would keep them from winning too. */
    uint64_t last =
        roster_find(current_roster(cluster), peer->id) ? cluster->journal.last : cluster->committed;
    for (entries->len = 0; feed->next <= last && entries->len < MESSAGE_BYTES; feed->next++) {
        const struct log_entry *entry = disk_entry(cluster, &feed->window, peer->id, feed->next);
        if (entry == NULL) {
            break;
        }
        message_put_entry(entries, entry->term, entry->type, slice_of(entry->payload, entry->size),
                          SLICE_NULL);
    }
    if (entries->len > 0) {
        feed->bytes_since_mark += entries->len;
        feed->commit_sent = MIN(cluster->committed, feed->next - 1);
        send_append(cluster, peer, before, buf_slice(entries));
    }
    return entries->len > 0;
}

static bool log_reaches(const struct journal *journal, uint64_t next)
{
    return next >= journal->first && (next == 1 || journal_term(journal, next - 1) != 0);
}

static bool can_wait(const struct cluster *cluster, const struct peer *peer)
{
    return has_no_clients(cluster, peer) && !peer->feed.heartbeat_due && cluster->stop_by_ms == 0 &&
           cluster->now_ms < peer->feed.sent_ms + UNHURRIED_WAIT_MS;
}

/* Returns whether it held something back. */
static bool feed_peer(struct cluster *cluster, struct peer *peer)
{
    struct feed *feed = &peer->feed;
    if (!log_reaches(&cluster->journal, feed->next)) {
        if (feed->heartbeat_due) {
            send_append(cluster, peer, 0, SLICE_NULL); /* This matches any log. */
        }
        transfer_run(cluster, peer);
        return false;
    }
    /* Entries that have left the cache are a backlog, which must not wait. */
    if (journal_cached(&cluster->journal, feed->next) && can_wait(cluster, peer) &&
        commits_can_do_without(cluster, feed)) {
        return true;
    }
    while (window_has_room(feed) && send_entries(cluster, peer)) {
    }
    if (feed->heartbeat_due) {
        send_append(cluster, peer, feed->next - 1, SLICE_NULL);
    }
    uint64_t committed = MIN(cluster->committed, feed->next - 1);
    if (committed > feed->commit_sent && !can_wait(cluster, peer)) {
        feed->commit_sent = committed;
        peer_send(cluster, peer->id,
                  (struct message){MESSAGE_COMMIT, .term = cluster->meta.term, .index = committed,
                                   .index_term = journal_term(&cluster->journal, committed)});
    }
    return committed > feed->commit_sent;
}

uint64_t feed_run(struct cluster *cluster)
{
    /* A sole voter leads before its term is durable. */
    if (!is_leader(cluster) || cluster->meta_writes > 0) {
        return NEVER;
    }
    uint64_t due_ms = NEVER;
    const struct pending_reconfig *change = cluster->machine->reconfig;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        struct peer *peer = &cluster->peers[i];
        if (roster_find(current_roster(cluster), peer->id) ||
            (change && members_find(&change->before, peer->id))) {
            peer->feed.until_ms = cluster->now_ms + FAREWELL_MS;
        }
        if (cluster->now_ms >= peer->feed.until_ms || !peer->linked[CHANNEL_DATA]) {
            feed_restart(cluster, peer);
        } else if (feed_peer(cluster, peer)) {
            due_ms = MIN(due_ms, peer->feed.sent_ms + UNHURRIED_WAIT_MS);
        }
    }
    return due_ms;
}
