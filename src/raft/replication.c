/* libraft counts entries, not bytes, and cannot wait for one to be read from disk, so replication is run
 * here.
 *
 * A stream starts at the end of the log and goes on without waiting for answers, up to a window. A follower
 * that refuses names an index that is certain to match. next_index goes back there, or a snapshot is sent if
 * the log no longer reaches that far. This also serves a follower that has lost acknowledged entries. */
#include "raft/replication.h"

#include <stdlib.h>

#define MESSAGE_BYTES (256 * KIB)
/* At most twice this, and one entry each time, is unacknowledged. */
#define WINDOW_BYTES (2 * MIB)

/* How long a removed server is still sent entries, so that it learns of its removal. */
enum { FAREWELL_MS = 1000 };

struct follower {
    uint64_t stream; /* refusals of what was sent in an earlier one are ignored */
    uint64_t next_index, match_index;
    uint64_t matched_serial; /* orders the followers with one match_index by who was first */
    uint64_t window_index;   /* the window moves on once this is matched */
    size_t window_bytes;     /* sent since then */
    uint64_t commit_sent;
    uint64_t served_until_ms;
    uint64_t least_lag, gained_ms; /* the fewest entries that it has lacked in this stream, and when */
    bool heartbeat_due;
    bool needed_snapshot; /* since its last match */
    struct log_reader reader;
};

struct replication {
    const struct raft_context *context;
    struct storage *storage;
    const struct raft_log *log;
    struct peers *peers;
    struct snapshot_sender *sender;
    uint64_t last_serial, catch_ups_from_log;
    uint64_t commit_index; /* this and `urgent` are as of the last run */
    bool urgent;
    struct buf entries; /* of the append being sent */
    struct follower followers[PEERS_MAX];
};

struct replication *replication_new(const struct raft_context *context, struct storage *storage,
                                    struct peers *peers, struct snapshot_sender *sender)
{
    return MUST_NEW(struct replication, context, storage, storage_log(storage), peers, .sender = sender);
}

void replication_free(struct replication *replication)
{
    for (size_t slot = 0; slot < PEERS_MAX; slot++) {
        store_entries_free(&replication->followers[slot].reader.fetched);
    }
    buf_free(&replication->entries);
    free(replication);
}

static void start_stream(struct replication *replication, const struct peer *peer, uint64_t next_index)
{
    struct follower *follower = &replication->followers[peer->slot];
    follower->stream = ++replication->last_serial;
    follower->next_index = next_index;
    follower->window_index = follower->window_bytes = follower->commit_sent = 0;
    follower->least_lag = UINT64_MAX;
    follower->gained_ms = replication->context->now_ms;
    follower->heartbeat_due = true;
    snapshot_sender_cancel(replication->sender, peer);
}

void replication_restart(struct replication *replication, const struct peer *peer)
{
    store_entries_free(&replication->followers[peer->slot].reader.fetched);
    replication->followers[peer->slot].match_index = 0;
    start_stream(replication, peer, replication->log->last + 1);
}

uint64_t replication_match_index(const struct replication *replication, const struct peer *peer)
{
    return replication->followers[peer->slot].match_index;
}

uint64_t replication_catch_ups_from_log(const struct replication *replication)
{
    return replication->catch_ups_from_log;
}

bool replication_serves(const struct replication *replication, const struct peer *peer)
{
    return replication->context->now_ms < replication->followers[peer->slot].served_until_ms;
}

uint64_t replication_oldest_needed(const struct replication *replication)
{
    const struct raft_context *context = replication->context;
    uint64_t oldest = UINT64_MAX;
    PEERS_EACH (peer, replication->peers) {
        const struct follower *follower = &replication->followers[peer->slot];
        if (follower->next_index >= replication->log->first && replication_serves(replication, peer) &&
            context->now_ms - follower->gained_ms < context->catch_up_timeout_ms) {
            oldest = MIN(oldest, follower->next_index - 1);
        }
    }
    return oldest;
}

void replication_hear_result(struct replication *replication, const struct peer *peer,
                             const struct append_result *result)
{
    struct follower *follower = &replication->followers[peer->slot];
    uint64_t index = MIN(result->index, replication->log->last);
    if (!result->refused) {
        if (index > follower->match_index) {
            replication->catch_ups_from_log += follower->match_index == 0 && !follower->needed_snapshot;
            follower->needed_snapshot = false;
            follower->match_index = index;
            follower->matched_serial = ++replication->last_serial;
        }
        if (follower->match_index >= follower->next_index) {
            start_stream(replication, peer, follower->match_index + 1);
        }
        if (replication->log->last - follower->match_index <= follower->least_lag) {
            follower->least_lag = replication->log->last - follower->match_index;
            follower->gained_ms = replication->context->now_ms;
        }
    } else if (result->stream == follower->stream) {
        follower->match_index = MIN(follower->match_index, index);
        start_stream(replication, peer, index + 1);
    }
}

void replication_heartbeat(struct replication *replication)
{
    PEERS_EACH (peer, replication->peers) {
        replication->followers[peer->slot].heartbeat_due = true;
    }
}

/* A commit needs only the quickest followers. The others may gather entries into one sync, which spares their
 * processors and any shared disk. One that overtakes a quicker one even so takes its place. */
static bool commits_can_do_without(const struct replication *replication, const struct follower *follower)
{
    const struct configuration *configuration = raft_log_configuration(replication->log);
    size_t quicker = replication->log->durable >= replication->commit_index;
    PEERS_EACH (peer, replication->peers) {
        const struct follower *other = &replication->followers[peer->slot];
        quicker += configuration_votes(configuration, peer->id) && peer->status.phase == PHASE_MEMBER &&
                   (other->match_index > follower->match_index ||
                    (other->match_index == follower->match_index &&
                     other->matched_serial < follower->matched_serial));
    }
    return quicker >= configuration_majority(configuration) && follower->match_index > 0 &&
           !replication->urgent;
}

static void send_append(struct replication *replication, const struct peer *peer, uint64_t previous,
                        struct slice entries)
{
    struct follower *follower = &replication->followers[peer->slot];
    /* Entries that have left the cache are a backlog, which must not wait. */
    bool may_wait =
        raft_log_cached(replication->log, previous + 1) && commits_can_do_without(replication, follower);
    struct append_request append = {{previous, raft_log_term(replication->log, previous)},
                                    replication->commit_index,
                                    follower->stream,
                                    may_wait,
                                    entries};
    follower->heartbeat_due = false;
    peers_send(
        replication->peers, peer->id,
        (struct message){MESSAGE_APPEND, storage_hard_state(replication->storage)->term, .append = append});
}

static bool window_has_room(struct follower *follower)
{
    if (follower->window_bytes >= WINDOW_BYTES && follower->match_index >= follower->window_index) {
        follower->window_index = follower->next_index - 1;
        follower->window_bytes = 0;
    }
    return follower->window_bytes < WINDOW_BYTES;
}

/* Returns whether it sent any. */
static bool send_entries(struct replication *replication, const struct peer *peer)
{
    struct follower *follower = &replication->followers[peer->slot];
    struct buf *entries = &replication->entries;
    uint64_t previous = follower->next_index - 1;
    /* A server that holds its own removal never campaigns. Were that uncommitted, and lost by the others, its
     * longer log would keep them from winning too. */
    bool is_member = configuration_find(raft_log_configuration(replication->log), peer->id);
    uint64_t last = is_member ? replication->log->last : replication->commit_index;
    for (entries->len = 0; follower->next_index <= last && entries->len < MESSAGE_BYTES;
         follower->next_index++) {
        const struct log_entry *entry =
            storage_entry(replication->storage, &follower->reader, follower->next_index);
        if (entry == NULL) {
            break;
        }
        message_put_entry(entries, entry);
    }
    if (entries->len > 0) {
        follower->window_bytes += entries->len;
        follower->commit_sent = MIN(replication->commit_index, follower->next_index - 1);
        send_append(replication, peer, previous, buf_slice(entries));
    }
    return entries->len > 0;
}

static void replicate_to(struct replication *replication, const struct peer *peer)
{
    const struct raft_log *log = replication->log;
    struct follower *follower = &replication->followers[peer->slot];
    uint64_t next = follower->next_index;
    if (next < log->first || (next > 1 && raft_log_term(log, next - 1) == 0)) {
        if (follower->heartbeat_due) {
            send_append(replication, peer, 0, SLICE_NULL); /* This matches any log. */
        }
        follower->needed_snapshot = true;
        snapshot_sender_run(replication->sender, peer);
        return;
    }
    while (window_has_room(follower) && send_entries(replication, peer)) {
    }
    if (follower->heartbeat_due) {
        send_append(replication, peer, follower->next_index - 1, SLICE_NULL);
    }
    /* Without this a follower, and its clients, would learn of a commit only with the next append. */
    uint64_t committed = MIN(replication->commit_index, follower->next_index - 1);
    if (committed > follower->commit_sent) {
        follower->commit_sent = committed;
        peers_send(replication->peers, peer->id,
                   (struct message){MESSAGE_COMMIT, storage_hard_state(replication->storage)->term,
                                    .commit = {committed, raft_log_term(log, committed)}});
    }
}

void replication_run(struct replication *replication, uint64_t commit_index,
                     const struct configuration *others, bool urgent)
{
    replication->commit_index = commit_index;
    replication->urgent = urgent;
    PEERS_EACH (peer, replication->peers) {
        struct follower *follower = &replication->followers[peer->slot];
        if (configuration_find(raft_log_configuration(replication->log), peer->id) ||
            (others && configuration_find(others, peer->id))) {
            follower->served_until_ms = replication->context->now_ms + FAREWELL_MS;
        }
        if (!replication_serves(replication, peer) || !peer->linked[PEER_PORT_QUORUM]) {
            replication_restart(replication, peer);
        } else {
            replicate_to(replication, peer);
        }
    }
}
