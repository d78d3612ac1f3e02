/* libraft's raft_step takes an event and returns an update. libraft keeps only terms, indexes and
 * configurations; the payloads never pass through it. election.c decides when to campaign and replication.c
 * what each follower gets, so libraft's own appends and snapshots are dropped. */
#include "raft/engine.h"

#include "raft/translate.h"
#include "raft/workarounds.h"

#include <stdlib.h>

struct engine {
    struct raft_context *context;
    struct storage *storage;
    const struct raft_log *log;
    const struct hard_state *hard_state;
    struct peers *peers;
    uint64_t commit_index, leader;
    bool started;
    struct raft core;
};

/* What an update needs to know of the event that caused it. */
struct step {
    const struct raft_entry *theirs; /* the event's entries as libraft sees them, */
    struct log_entry **ours;         /* and the same with their payloads */
    const struct message *request;   /* the leader's, which the update answers; or NULL */
    bool refused;                    /* set if the answer, to that or to a vote, is no */
};

struct engine *engine_new(struct raft_context *context, struct storage *storage, struct peers *peers,
                          uint64_t commit_index)
{
    return MUST_NEW(struct engine, context, storage, storage_log(storage), storage_hard_state(storage), peers,
                    commit_index, .leader = NO_SERVER);
}

void engine_free(struct engine *engine)
{
    if (engine->started) {
        raft_close(&engine->core, NULL);
    }
    free(engine);
}

bool engine_is_started(const struct engine *engine)
{
    return engine->started;
}

uint64_t engine_leader(const struct engine *engine)
{
    return engine->leader;
}

void engine_forget_leader(struct engine *engine)
{
    engine->leader = NO_SERVER;
}

uint64_t engine_commit_index(const struct engine *engine)
{
    return engine->commit_index;
}

static void store_entries(struct engine *engine, const struct raft_update *update, const struct step *step)
{
    struct store_entries entries = {0};
    const struct raft_entry *batch = update->entries.batch;
    for (unsigned i = 0; i < update->entries.n; i++) {
        /* A new leader's no-op is the one entry that libraft makes itself. */
        struct log_entry *entry = batch == &engine->core.barrier
                                      ? log_entry_new(0, batch->term, ENTRY_NO_OP, SLICE_NULL, SLICE_NULL)
                                      : log_entry_hold(step->ours[batch + i - step->theirs]);
        entry->index = update->entries.index + i;
        store_entries_add(&entries, entry);
    }
    if (batch == &engine->core.barrier) {
        raft_free(batch->batch);
    }
    storage_append(engine->storage, entries, engine->commit_index,
                   step->request && step->request->append.may_wait);
}

static void amend_append_result(const struct engine *engine, struct step *step, struct append_result *result)
{
    step->refused |= result->refused;
    if (result->refused) {
        /* What is committed is certain to match, so the leader finds our place in one round trip. */
        result->index = engine->commit_index;
        result->stream = step->request ? step->request->append.stream : 0;
    } else if (engine->hard_state->phase == PHASE_JOINING) {
        /* A vote that we have forgotten may have elected someone else, so no commit may rest on us yet. */
        result->index = MIN(result->index, engine->commit_index);
    }
}

static void send_message(struct engine *engine, struct raft_message sent, struct step *step)
{
    if (sent.type == RAFT_APPEND_ENTRIES_RESULT && step->request) {
        workaround_blank_answer_to_stale_leader(step->request->term, &sent.append_entries_result);
    } else if (sent.type == RAFT_REQUEST_VOTE_RESULT) {
        workaround_tell_term_in_refusal(&engine->core, &sent.request_vote_result);
        step->refused = !sent.request_vote_result.vote_granted;
    }
    struct message message;
    if (translate_to_send(&sent, &message)) {
        if (message.type == MESSAGE_APPEND_RESULT) {
            amend_append_result(engine, step, &message.append_result);
        }
        peers_send_once_saved(engine->peers, server_id_of(sent.server_id), message);
    }
}

static void carry_out(struct engine *engine, const struct raft_update *update, struct step *step)
{
    struct raft *core = &engine->core;
    struct hard_state hard_state = *engine->hard_state;
    bool new_term = raft_current_term(core) != hard_state.term;
    if (new_term || server_id_of(raft_voted_for(core)) != hard_state.voted_for) {
        hard_state.term = raft_current_term(core);
        hard_state.voted_for = server_id_of(raft_voted_for(core));
        storage_save(engine->storage, hard_state);
    }
    if (update->flags & RAFT_UPDATE_ENTRIES) {
        store_entries(engine, update, step);
    }
    engine->commit_index = workaround_commit_only_rises(core, engine->commit_index);
    for (unsigned i = 0; (update->flags & RAFT_UPDATE_MESSAGES) && i < update->messages.n; i++) {
        send_message(engine, update->messages.batch[i], step);
    }
    if (raft_state(core) == RAFT_LEADER) {
        engine->leader = engine->context->id;
    } else if (new_term || engine->leader == engine->context->id || raft_state(core) == RAFT_CANDIDATE) {
        engine->leader = NO_SERVER;
    }
}

/* Tells libraft that the configuration at that index is committed, which it never concludes by itself. */
static void confirm_configuration(struct engine *engine, uint64_t index)
{
    struct raft_event event = {.time = engine->context->now_ms, .type = RAFT_CONFIGURATION};
    struct raft_update update;
    event.configuration.index = index;
    event.configuration.conf = translate_configuration(&raft_log_in_force(engine->log, index)->configuration);
    int rc = raft_step(&engine->core, &event, &update);
    ASSERT(rc == 0);
    carry_out(engine, &update, &(struct step){0});
}

void engine_commit(struct engine *engine, uint64_t index)
{
    ASSERT(index <= engine->log->last);
    engine->commit_index = MAX(engine->commit_index, index);
    uint64_t unconfirmed = engine->core.configuration_uncommitted_index;
    if (unconfirmed != 0 && unconfirmed <= engine->commit_index) {
        confirm_configuration(engine, unconfirmed);
    }
}

/* Returns the update's flags, or -1 if libraft refused the event. */
static int take_step(struct engine *engine, struct raft_event event, struct step *step)
{
    struct raft *core = &engine->core;
    struct raft_update update;
    event.time = engine->context->now_ms;
    bool asks_for_vote = event.type == RAFT_RECEIVE && event.receive.message->type == RAFT_REQUEST_VOTE;
    int rc =
        asks_for_vote ? workaround_vote_as_voter(core, &event, &update) : raft_step(core, &event, &update);
    if (rc != 0) {
        if (event.type != RAFT_SUBMIT && event.type != RAFT_TRANSFER) {
            raft_fail(engine->context, "libraft cannot go on after an event of type %d: %s", event.type,
                      raft_strerror(rc));
        }
        return -1;
    }
    carry_out(engine, &update, step);
    if (update.flags & RAFT_UPDATE_SNAPSHOT) {
        raft_configuration_close(&update.snapshot.metadata.configuration);
    } else {
        engine_commit(engine, engine->commit_index);
    }
    return (int)update.flags;
}

static void step_event(struct engine *engine, struct raft_event event)
{
    (void)take_step(engine, event, &(struct step){0});
}

static int step_message(struct engine *engine, uint64_t from, struct raft_message message, struct step *step)
{
    message.server_id = raft_id_of(from);
    message.server_address = NO_ADDRESS;
    int flags = take_step(engine, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}}, step);
    if (flags >= 0 && step->request && step->request->term == engine->hard_state->term) {
        engine->leader = from;
    }
    return flags;
}

static struct raft_entry *translate_entries(const struct store_entries *entries)
{
    struct raft_entry *theirs = must_alloc(MAX(entries->count, 1) * sizeof *theirs);
    for (size_t i = 0; i < entries->count; i++) {
        const struct log_entry *entry = entries->all[i];
        struct configuration configuration;
        bool is_configuration = entry->type == ENTRY_CONFIGURATION &&
                                configuration_of_entry(log_entry_payload(entry), &configuration);
        theirs[i] = translate_entry(entry->term, entry->type, is_configuration ? &configuration : NULL);
    }
    return theirs;
}

static void free_entries(struct raft_entry *theirs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (theirs[i].buf.base) {
            raft_free(theirs[i].buf.base);
        }
    }
    free(theirs);
}

/* A sole voter elects itself at the start. A joining server must not, even if it has got only as far as a
 * time when it was the sole voter. */
static struct configuration configuration_to_start_with(const struct engine *engine, uint64_t index)
{
    struct configuration configuration = raft_log_in_force(engine->log, index)->configuration;
    uint64_t id = engine->context->id;
    if (engine->hard_state->phase == PHASE_JOINING && configuration_has_sole_voter(&configuration, id)) {
        configuration_put(&configuration, (struct configuration_member){id, false});
    }
    return configuration;
}

void engine_start(struct engine *engine)
{
    const struct raft_log *log = engine->log;
    engine->core = (struct raft){0};
    int rc = raft_init(&engine->core, NULL, NULL, raft_id_of(engine->context->id), NO_ADDRESS);
    ASSERT(rc == 0);
    engine->started = true;
    engine->core.tracer = NULL; /* It formats text even when silent. */
    raft_set_pre_vote(&engine->core, true);
    raft_set_election_timeout(&engine->core, engine->context->election_timeout_ms);

    uint64_t base = log->snapshot_index;
    struct raft_event event = {.type = RAFT_START};
    event.start.term = engine->hard_state->term;
    event.start.voted_for = raft_id_of(engine->hard_state->voted_for);
    event.start.start_index = base + 1;
    event.start.n_entries = (unsigned)(log->last - base);
    event.start.entries = must_alloc(MAX(log->last - base, 1) * sizeof(struct raft_entry));
    for (uint64_t index = base + 1; index <= log->last; index++) {
        struct raft_entry *entry = &event.start.entries[index - base - 1];
        *entry = translate_entry(raft_log_term(log, index), ENTRY_COMMAND, NULL);
        if (raft_log_in_force(log, index)->index == index) {
            struct configuration configuration = configuration_to_start_with(engine, index);
            *entry = translate_entry(entry->term, ENTRY_CONFIGURATION, &configuration);
        }
    }
    struct raft_snapshot_metadata metadata;
    if (base > 0) {
        struct snapshot_metadata snapshot = raft_log_metadata(log, base);
        snapshot.in_force.configuration = configuration_to_start_with(engine, base);
        metadata = translate_snapshot(&snapshot);
        event.start.metadata = &metadata;
    }
    struct configuration newest = configuration_to_start_with(engine, log->last);
    workaround_new_term_for_sole_voter(&event, engine->core.id,
                                       configuration_has_sole_voter(&newest, engine->context->id));
    step_event(engine, event);
    free_entries(event.start.entries, event.start.n_entries);
}

/* No sound leader sends anything else, and libraft, built without assertions, would corrupt its state. */
static bool is_plausible(const struct engine *engine, const struct raft_append_entries *append)
{
    if (append->term == 0 || (append->prev_log_index == 0) != (append->prev_log_term == 0) ||
        (engine->leader == engine->context->id && append->term == engine->hard_state->term)) {
        return false;
    }
    raft_term before = append->prev_log_term;
    for (unsigned i = 0; i < append->n_entries; i++) {
        raft_index index = append->prev_log_index + 1 + i;
        const struct raft_entry *entry = &append->entries[i];
        raft_term ours = index <= engine->commit_index ? raft_log_term(engine->log, index) : 0;
        bool overwrites_commit = append->term >= engine->hard_state->term && ours != 0 && ours != entry->term;
        if (entry->term < before || entry->term > append->term || overwrites_commit ||
            (index == 1 && entry->type != RAFT_CHANGE)) {
            return false;
        }
        before = entry->term;
    }
    return true;
}

/* Returns whether the piece matched our log. */
static bool step_piece(struct engine *engine, uint64_t from, struct raft_append_entries piece,
                       struct step *step)
{
    raft_index to_confirm = workaround_membership_to_confirm(
        &engine->core, &piece, raft_log_term(engine->log, piece.prev_log_index));
    if (to_confirm != 0) {
        confirm_configuration(engine, to_confirm);
    }
    /* libraft frees the batch pointer unless it asks us to store the entries. Ours live elsewhere, so give it
     * a dummy. */
    void *batch = piece.n_entries > 0 ? raft_malloc(1) : NULL;
    for (unsigned i = 0; i < piece.n_entries; i++) {
        piece.entries[i].batch = batch;
    }
    int flags =
        step_message(engine, from, (struct raft_message){RAFT_APPEND_ENTRIES, .append_entries = piece}, step);
    if (flags >= 0 && (flags & RAFT_UPDATE_ENTRIES)) {
        raft_free(batch);
    }
    return flags >= 0 && !step->refused && piece.term == engine->hard_state->term;
}

static void step_append(struct engine *engine, uint64_t from, struct raft_append_entries rest,
                        struct step *step)
{
    workaround_skip_entries_in_snapshot(&engine->core, &rest);
    for (;;) {
        struct raft_append_entries piece = rest;
        piece.n_entries = workaround_split_before_membership(&rest);
        if (!step_piece(engine, from, piece, step) || piece.n_entries == rest.n_entries) {
            return;
        }
        rest.prev_log_index += piece.n_entries;
        rest.prev_log_term = piece.entries[piece.n_entries - 1].term;
        rest.entries += piece.n_entries;
        rest.n_entries -= piece.n_entries;
    }
}

enum engine_news engine_receive_append(struct engine *engine, uint64_t from, const struct message *message)
{
    struct store_entries entries = {0};
    for (struct reader in = reader_of(message->append.entries); in.left > 0;) {
        struct log_entry *entry = message_read_entry(&in);
        if (entry == NULL) {
            store_entries_free(&entries);
            return ENGINE_MALFORMED;
        }
        store_entries_add(&entries, entry);
    }
    struct raft_append_entries append = {.term = message->term,
                                         .prev_log_index = message->append.previous.index,
                                         .prev_log_term = message->append.previous.term,
                                         .leader_commit = message->append.commit_index,
                                         .entries = translate_entries(&entries),
                                         .n_entries = (unsigned)entries.count};
    enum engine_news news = ENGINE_MALFORMED;
    if (is_plausible(engine, &append)) {
        step_append(engine, from, append, &(struct step){append.entries, entries.all, message, false});
        news = message->term == engine->hard_state->term ? ENGINE_HEARD_LEADER : ENGINE_NO_NEWS;
    }
    free_entries(append.entries, entries.count);
    store_entries_free(&entries);
    return news;
}

enum engine_news engine_receive(struct engine *engine, uint64_t from, const struct message *message,
                                bool leader_is_gone)
{
    struct raft_message theirs = translate_received(message);
    struct step step = {0};
    bool may_vote = engine->hard_state->phase == PHASE_MEMBER;
    /* A sole voter that obeyed a TimeoutNow would take over without a new term. */
    if ((!may_vote && message->type != MESSAGE_APPEND_RESULT) ||
        (message->type == MESSAGE_VOTE_RESULT && !workaround_wants_vote_result(&engine->core)) ||
        (message->type == MESSAGE_TIMEOUT_NOW &&
         configuration_voters(raft_log_configuration(engine->log)) <= 1)) {
        return ENGINE_NO_NEWS;
    }
    if (message->type == MESSAGE_VOTE) {
        theirs.request_vote.candidate_id = raft_id_of(from);
        workaround_forget_dead_leader(&engine->core, &theirs.request_vote, leader_is_gone);
    }
    bool granted =
        step_message(engine, from, theirs, &step) >= 0 && message->type == MESSAGE_VOTE && !step.refused;
    return granted || message->type == MESSAGE_TIMEOUT_NOW ? ENGINE_ELECTION_UNDER_WAY : ENGINE_NO_NEWS;
}

void engine_persisted(struct engine *engine)
{
    if (engine->started && engine->log->durable > engine->core.last_stored) {
        step_event(engine, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                                               .persisted_entries = {engine->log->durable}});
    }
}

bool engine_campaign(struct engine *engine)
{
    struct raft *core = &engine->core;
    /* libraft campaigns only when its timer has run out, and its shortest timeout is 1 to 2 ms. */
    if (engine->log->durable < engine->log->last || storage_is_saving(engine->storage) ||
        engine->context->now_ms < core->election_timer_start + 2) {
        return false;
    }
    if (configuration_has_sole_voter(raft_log_configuration(engine->log), engine->context->id)) {
        raft_close(core, NULL); /* Only a start gives a sole voter its new term. */
        engine_start(engine);
        return true;
    }
    raft_set_election_timeout(core, 1);
    step_event(engine, (struct raft_event){.type = RAFT_TIMEOUT});
    raft_set_election_timeout(core, engine->context->election_timeout_ms);
    return true;
}

bool engine_submit(struct engine *engine, const struct store_entries *entries)
{
    struct raft_entry *theirs = translate_entries(entries);
    theirs[0].batch = engine; /* It must not be NULL, and is not touched. */
    struct raft_event event = {.type = RAFT_SUBMIT, .submit = {theirs, (unsigned)entries->count}};
    int flags = take_step(engine, event, &(struct step){theirs, .ours = entries->all});
    free_entries(theirs, entries->count);
    return flags >= 0;
}

void engine_check_quorum(struct engine *engine)
{
    step_event(engine, (struct raft_event){.type = RAFT_TIMEOUT});
}

void engine_transfer_leadership(struct engine *engine, uint64_t successor)
{
    if (raft_transferee(&engine->core) == 0 &&
        workaround_successor_is_ready(&engine->core, raft_id_of(successor))) {
        step_event(engine, (struct raft_event){.type = RAFT_TRANSFER, .transfer = {raft_id_of(successor)}});
    }
}

void engine_snapshot_taken(struct engine *engine, uint64_t index)
{
    struct snapshot_metadata snapshot = raft_log_metadata(engine->log, index);
    /* libraft needs no trailing entries, since followers are sent theirs from our own log. */
    step_event(engine,
               (struct raft_event){.type = RAFT_SNAPSHOT, .snapshot = {translate_snapshot(&snapshot), 0}});
    storage_compact(engine->storage, index, 0);
}

bool engine_install(struct engine *engine, uint64_t from, uint64_t term,
                    const struct snapshot_metadata *snapshot)
{
    struct raft_install_snapshot install = {.term = term,
                                            .last_index = snapshot->index,
                                            .last_term = snapshot->term,
                                            .conf =
                                                translate_configuration(&snapshot->in_force.configuration),
                                            .conf_index = snapshot->in_force.index};
    struct step step = {.request = &(struct message){MESSAGE_SNAPSHOT, .term = term}};
    int flags = step_message(
        engine, from, (struct raft_message){RAFT_INSTALL_SNAPSHOT, .install_snapshot = install}, &step);
    if (flags < 0 || !(flags & RAFT_UPDATE_SNAPSHOT)) {
        return false;
    }
    storage_reset(engine->storage, snapshot);
    engine->commit_index = snapshot->index;
    struct raft_event event = {.type = RAFT_PERSISTED_SNAPSHOT};
    event.persisted_snapshot.metadata = translate_snapshot(snapshot);
    event.persisted_snapshot.last = true;
    step_event(engine, event);
    return true;
}
