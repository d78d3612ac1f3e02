/* Peers' messages into libraft's events. */
#include "cluster/engine.h"

/* The newest forms of libraft's messages, in which a vote result tells whether it answers a pre-vote. */
enum { VOTE_VERSION = 2, APPEND_RESULT_VERSION = 2 };

static int step_message(struct cluster *cluster, uint64_t from, struct raft_message message)
{
    message.server_id = raft_id_of(from);
    message.server_address = ENGINE_NO_ADDRESS;
    cluster->engine->refused = false;
    return engine_step(cluster, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}});
}

/* Steps an append or a snapshot, whose sender leads if its term turns out to be ours. */
static int step_from_leader(struct cluster *cluster, uint64_t from, uint64_t term,
                            struct raft_message message)
{
    cluster->engine->request_term = term;
    int flags = step_message(cluster, from, message);
    cluster->engine->request_term = UINT64_MAX;
    if (flags >= 0 && term == cluster->meta.term) {
        cluster_set_leader(cluster, from);
        election_heard_leader(cluster);
    }
    return flags;
}

/* No sound leader sends these, and libraft, built without assertions, would corrupt its state over them. */
static bool is_plausible(const struct cluster *cluster, const struct raft_append_entries *append)
{
    if (append->term == 0 || (append->prev_log_index == 0) != (append->prev_log_term == 0) ||
        (is_leader(cluster) && append->term == cluster->meta.term)) {
        return false;
    }
    raft_term before = append->prev_log_term;
    for (unsigned i = 0; i < append->n_entries; i++) {
        raft_index index = append->prev_log_index + 1 + i;
        const struct raft_entry *entry = &append->entries[i];
        raft_term ours = index <= cluster->committed ? journal_term(&cluster->journal, index) : 0;
        bool overwrites_commit = append->term >= cluster->meta.term && ours != 0 && ours != entry->term;
        if (entry->term < before || entry->term > append->term || overwrites_commit ||
            (index == 1 && entry->type != RAFT_CHANGE)) {
            return false;
        }
        before = entry->term;
    }
    return true;
}

/* Returns whether the piece matched our log. */
static bool step_piece(struct cluster *cluster, uint64_t from, struct raft_append_entries piece)
{
    struct engine *engine = cluster->engine;
    raft_index to_confirm = workaround_membership_to_confirm(
        &engine->core, &piece, journal_term(&cluster->journal, piece.prev_log_index));
    if (to_confirm != 0) {
        engine_confirm_roster(cluster, to_confirm);
    }
    /* The core frees the batch unless it asks to store entries. Ours are not in it, so it is a token. */
    void *batch = piece.n_entries > 0 ? raft_malloc(1) : NULL;
    for (unsigned i = 0; i < piece.n_entries; i++) {
        piece.entries[i].batch = batch;
    }
    int flags = step_from_leader(cluster, from, piece.term,
                                 (struct raft_message){RAFT_APPEND_ENTRIES, .append_entries = piece});
    if (flags >= 0 && (flags & RAFT_UPDATE_ENTRIES)) {
        raft_free(batch);
    }
    return flags >= 0 && !engine->refused && piece.term == cluster->meta.term;
}

static void step_pieces(struct cluster *cluster, uint64_t from, struct raft_append_entries rest)
{
    for (;;) {
        struct raft_append_entries piece = rest;
        piece.n_entries = workaround_split_before_membership(&rest);
        if (!step_piece(cluster, from, piece) || piece.n_entries == rest.n_entries) {
            return;
        }
        rest.prev_log_index += piece.n_entries;
        rest.prev_log_term = piece.entries[piece.n_entries - 1].term;
        rest.entries += piece.n_entries;
        rest.n_entries -= piece.n_entries;
    }
}

static bool receive_append(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct engine *engine = cluster->engine;
    if (!engine_load_entries(engine, message->body)) {
        return false;
    }
    struct raft_append_entries append = {.term = message->term,
                                         .prev_log_index = message->index,
                                         .prev_log_term = message->index_term,
                                         .leader_commit = message->number,
                                         .entries = engine->entries,
                                         .n_entries = (unsigned)engine->count};
    bool plausible = is_plausible(cluster, &append);
    if (plausible) {
        engine->request_serial = message->serial;
        workaround_skip_entries_in_snapshot(&engine->core, &append);
        cluster->appending_unhurried = message->flags & FLAG_UNHURRIED;
        step_pieces(cluster, from, append);
        cluster->appending_unhurried = false;
    }
    engine_unload_entries(engine);
    return plausible;
}

/* The core hears of no refusal, since feed.c finds each follower's place. It sees only a sign of life. */
static void receive_append_result(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct raft_append_entries_result result = {.version = APPEND_RESULT_VERSION, .term = message->term};
    result.last_log_index = message->flags & FLAG_REFUSED ? 0 : message->index;
    (void)step_message(cluster, from,
                       (struct raft_message){RAFT_APPEND_ENTRIES_RESULT, .append_entries_result = result});
}

static void receive_vote(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct raft_request_vote vote = {.version = VOTE_VERSION,
                                     .term = message->term,
                                     .candidate_id = raft_id_of(from),
                                     .last_log_index = message->index,
                                     .last_log_term = message->index_term,
                                     .disrupt_leader = message->flags & FLAG_DISRUPT,
                                     .pre_vote = message->flags & FLAG_PRE_VOTE};
    workaround_forget_dead_leader(&cluster->engine->core, &vote, election_leader_is_gone(cluster));
    if (step_message(cluster, from, (struct raft_message){RAFT_REQUEST_VOTE, .request_vote = vote}) >= 0 &&
        !cluster->engine->refused) {
        election_postpone(cluster);
    }
}

static void receive_vote_result(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct raft_request_vote_result result = {.version = VOTE_VERSION,
                                              .term = message->term,
                                              .vote_granted = !(message->flags & FLAG_REFUSED),
                                              .pre_vote = message->flags & FLAG_PRE_VOTE};
    if (workaround_wants_vote_result(&cluster->engine->core)) {
        (void)step_message(cluster, from,
                           (struct raft_message){RAFT_REQUEST_VOTE_RESULT, .request_vote_result = result});
    }
}

static void receive_timeout_now(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct raft_timeout_now order = {
        .term = message->term, .last_log_index = message->index, .last_log_term = message->index_term};
    /* A sole voter would take over without a new term. */
    if (roster_voters(current_roster(cluster)) > 1 && cluster->stop_by_ms == 0) {
        (void)step_message(cluster, from, (struct raft_message){RAFT_TIMEOUT_NOW, .timeout_now = order});
        election_postpone(cluster);
    }
}

bool engine_receive(struct cluster *cluster, uint64_t from, const struct message *message)
{
    bool may_vote = cluster->meta.phase == PHASE_MEMBER;
    if (message->type == MESSAGE_APPEND) {
        return receive_append(cluster, from, message);
    }
    if (message->type == MESSAGE_APPEND_RESULT) {
        receive_append_result(cluster, from, message);
    } else if (may_vote && message->type == MESSAGE_VOTE) {
        receive_vote(cluster, from, message);
    } else if (may_vote && message->type == MESSAGE_VOTE_RESULT) {
        receive_vote_result(cluster, from, message);
    } else if (may_vote && message->type == MESSAGE_TIMEOUT_NOW) {
        receive_timeout_now(cluster, from, message);
    }
    return true;
}

bool engine_offer_snapshot(struct cluster *cluster, const struct receiver *receiver)
{
    const struct checkpoint *checkpoint = &receiver->checkpoint;
    struct raft_snapshot_metadata metadata =
        engine_metadata(receiver->index, checkpoint->term, &checkpoint->roster);
    struct raft_install_snapshot install = {.term = receiver->term,
                                            .last_index = metadata.index,
                                            .last_term = metadata.term,
                                            .conf = metadata.configuration,
                                            .conf_index = metadata.configuration_index};
    int flags = step_from_leader(cluster, receiver->from, receiver->term,
                                 (struct raft_message){RAFT_INSTALL_SNAPSHOT, .install_snapshot = install});
    return flags >= 0 && (flags & RAFT_UPDATE_SNAPSHOT);
}
