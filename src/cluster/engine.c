/* libraft decides what is safe: who leads, which entries match, what is committed. It keeps only terms,
 * indexes and membership. When to campaign is election.c's business and what to send to a follower is
 * feed.c's, so the core's own appends and snapshot requests are dropped here. */
#include "cluster/engine.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert((int)ENTRY_COMMAND == RAFT_COMMAND && (int)ENTRY_BARRIER == RAFT_BARRIER &&
                   (int)ENTRY_ROSTER == RAFT_CHANGE,
               "entry types are passed to libraft as they are");

static struct raft_configuration configuration_of(const struct roster *roster)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (size_t i = 0; i < roster->count; i++) {
        char address[24]; /* They must differ. */
        (void)snprintf(address, sizeof address, "%" PRIu64, roster->seats[i].id);
        int rc = raft_configuration_add(&configuration, raft_id_of(roster->seats[i].id), address,
                                        roster->seats[i].votes ? RAFT_VOTER : RAFT_STANDBY);
        ASSERT(rc == 0);
    }
    return configuration;
}

struct raft_snapshot_metadata engine_metadata(uint64_t index, uint64_t term,
                                              const struct roster_entry *roster)
{
    return (struct raft_snapshot_metadata){index, term, configuration_of(&roster->roster), roster->index};
}

static struct raft_snapshot_metadata metadata_at(const struct journal *journal, uint64_t index)
{
    return engine_metadata(index, journal_term(journal, index), journal_roster_at(journal, index));
}

/* The core reads no payload but a membership's, which it wants in its own encoding. */
static void load_entry(struct engine *engine, uint64_t term, const struct roster *roster,
                       struct slice payload, uint8_t type)
{
    if (engine->count == engine->capacity) {
        engine->capacity = MAX(2 * engine->capacity, 64);
        engine->entries = must_realloc(engine->entries, engine->capacity * sizeof *engine->entries);
        engine->payloads = must_realloc(engine->payloads, engine->capacity * sizeof *engine->payloads);
    }
    struct raft_entry *entry = &engine->entries[engine->count];
    *entry = (struct raft_entry){.term = term, .type = type};
    engine->payloads[engine->count++] = payload;
    if (type == ENTRY_ROSTER) {
        struct raft_configuration configuration = configuration_of(roster);
        int rc = raft_configuration_encode(&configuration, &entry->buf);
        ASSERT(rc == 0);
        raft_configuration_close(&configuration);
    }
}

bool engine_load_entries(struct engine *engine, struct slice bytes)
{
    for (struct reader in = reader_of(bytes); in.left > 0;) {
        struct store_record record;
        struct roster roster;
        message_read_entry(&in, &record, &roster);
        if (in.failed) {
            engine_unload_entries(engine);
            return false;
        }
        load_entry(engine, record.term, &roster, record.payload, record.type);
    }
    return true;
}

void engine_unload_entries(struct engine *engine)
{
    for (size_t i = 0; i < engine->count; i++) {
        if (engine->entries[i].buf.base) {
            raft_free(engine->entries[i].buf.base);
        }
    }
    engine->count = 0;
}

static void store_entries(struct cluster *cluster, const struct raft_update *update)
{
    struct engine *engine = cluster->engine;
    bool is_cores_own = update->entries.batch == &engine->core.barrier;
    struct log_entry **entries = must_alloc(update->entries.n * sizeof(struct log_entry *));
    for (unsigned i = 0; i < update->entries.n; i++) {
        const struct raft_entry *entry = &update->entries.batch[i];
        struct slice payload = is_cores_own ? SLICE_NULL : engine->payloads[entry - engine->entries];
        entries[i] =
            log_entry_new(update->entries.index + i, entry->term, (uint8_t)entry->type, payload, SLICE_NULL);
    }
    if (is_cores_own) {
        raft_free(engine->core.barrier.batch);
    }
    disk_append(cluster, entries, update->entries.n);
}

static struct message translate_append_result(struct cluster *cluster,
                                              struct raft_append_entries_result result)
{
    struct engine *engine = cluster->engine;
    workaround_blank_answer_to_stale_leader(engine->request_term, &result);
    struct message message = {MESSAGE_APPEND_RESULT, .term = result.term, .index = result.last_log_index};
    if (result.rejected > 0) {
        /* What is committed is certain to match, so the leader finds its place in one round trip. */
        engine->refused = true;
        message.flags = FLAG_REFUSED;
        message.index = cluster->committed;
        message.serial = engine->request_serial;
    } else if (cluster->meta.phase == PHASE_JOINING) {
        /* Our forgotten vote may have elected someone else, so no commit may rest on us yet. */
        message.index = MIN(message.index, cluster->committed);
    }
    return message;
}

static void send_message(struct cluster *cluster, const struct raft_message *sent)
{
    struct message message;
    switch (sent->type) {
    case RAFT_APPEND_ENTRIES_RESULT:
        message = translate_append_result(cluster, sent->append_entries_result);
        break;
    case RAFT_REQUEST_VOTE: {
        const struct raft_request_vote *vote = &sent->request_vote;
        unsigned flags = (vote->pre_vote ? FLAG_PRE_VOTE : 0U) | (vote->disrupt_leader ? FLAG_DISRUPT : 0U);
        message = (struct message){MESSAGE_VOTE, flags, .term = vote->term, .index = vote->last_log_index,
                                   .index_term = vote->last_log_term};
        break;
    }
    case RAFT_REQUEST_VOTE_RESULT: {
        struct raft_request_vote_result result = sent->request_vote_result;
        workaround_tell_term_in_refusal(&cluster->engine->core, &result);
        unsigned flags = (result.pre_vote ? FLAG_PRE_VOTE : 0U) | (result.vote_granted ? 0U : FLAG_REFUSED);
        message = (struct message){MESSAGE_VOTE_RESULT, flags, .term = result.term};
        cluster->engine->refused = !result.vote_granted;
        break;
    }
    case RAFT_TIMEOUT_NOW:
        message = (struct message){MESSAGE_TIMEOUT_NOW, .term = sent->timeout_now.term,
                                   .index = sent->timeout_now.last_log_index,
                                   .index_term = sent->timeout_now.last_log_term};
        break;
    default:
        return;
    }
    peer_send_after_meta(cluster, server_id_of(sent->server_id), message);
}

static void carry_out(struct cluster *cluster, const struct raft_update *update)
{
    struct raft *core = &cluster->engine->core;
    bool new_term = raft_current_term(core) != cluster->meta.term;
    if (new_term || server_id_of(raft_voted_for(core)) != cluster->meta.voted_for) {
        cluster->meta.term = raft_current_term(core);
        cluster->meta.voted_for = server_id_of(raft_voted_for(core));
        disk_save_meta(cluster);
    }
    if (update->flags & RAFT_UPDATE_ENTRIES) {
        store_entries(cluster, update);
    }
    cluster->committed = workaround_commit_only_rises(core, cluster->committed);
    for (unsigned i = 0; (update->flags & RAFT_UPDATE_MESSAGES) && i < update->messages.n; i++) {
        send_message(cluster, &update->messages.batch[i]);
    }
    if (raft_state(core) == RAFT_LEADER) {
        cluster_set_leader(cluster, own_id(cluster));
    } else if (new_term || is_leader(cluster) || raft_state(core) == RAFT_CANDIDATE) {
        cluster_set_leader(cluster, NO_SERVER);
    }
}

int engine_step(struct cluster *cluster, struct raft_event event)
{
    struct raft *core = &cluster->engine->core;
    struct raft_update update;
    event.time = cluster->now_ms;
    bool asks_for_vote = event.type == RAFT_RECEIVE && event.receive.message->type == RAFT_REQUEST_VOTE;
    int rc =
        asks_for_vote ? workaround_vote_as_voter(core, &event, &update) : raft_step(core, &event, &update);
    if (rc != 0) {
        if (event.type != RAFT_SUBMIT && event.type != RAFT_TRANSFER) {
            cluster_fail(cluster, "libraft cannot go on after an event of type %d: %s", event.type,
                         raft_strerror(rc));
        }
        return -1;
    }
    carry_out(cluster, &update);
    if (update.flags & RAFT_UPDATE_SNAPSHOT) {
        raft_configuration_close(&update.snapshot.metadata.configuration);
    } else {
        engine_commit(cluster, cluster->committed);
    }
    return (int)update.flags;
}

void engine_confirm_roster(struct cluster *cluster, uint64_t index)
{
    struct raft_event event = {.time = cluster->now_ms, .type = RAFT_CONFIGURATION};
    struct raft_update update;
    event.configuration.index = index;
    event.configuration.conf = configuration_of(&journal_roster_at(&cluster->journal, index)->roster);
    int rc = raft_step(&cluster->engine->core, &event, &update);
    ASSERT(rc == 0);
    carry_out(cluster, &update);
}

static bool is_sole_voter(const struct cluster *cluster, const struct roster *roster)
{
    return roster_voters(roster) == 1 && roster_votes(roster, own_id(cluster));
}

/* A sole voter elects itself at the start. A joiner must not, even if it has got only as far as a time when
 * it was the sole voter. */
static struct roster_entry roster_to_start_with(const struct cluster *cluster, uint64_t index)
{
    struct roster_entry entry = *journal_roster_at(&cluster->journal, index);
    if (cluster->meta.phase == PHASE_JOINING && is_sole_voter(cluster, &entry.roster)) {
        roster_put(&entry.roster, (struct seat){own_id(cluster), false});
    }
    return entry;
}

static void load_journal(struct cluster *cluster)
{
    const struct journal *journal = &cluster->journal;
    for (uint64_t index = journal->snapshot_index + 1; index <= journal->last; index++) {
        if (journal_roster_at(journal, index)->index == index) {
            struct roster_entry entry = roster_to_start_with(cluster, index);
            load_entry(cluster->engine, journal_term(journal, index), &entry.roster, SLICE_NULL,
                       ENTRY_ROSTER);
        } else {
            load_entry(cluster->engine, journal_term(journal, index), NULL, SLICE_NULL, ENTRY_COMMAND);
        }
    }
}

void engine_start(struct cluster *cluster)
{
    const struct journal *journal = &cluster->journal;
    struct engine *engine = cluster->engine = must_zalloc(sizeof *engine);
    int rc = raft_init(&engine->core, NULL, NULL, raft_id_of(own_id(cluster)), ENGINE_NO_ADDRESS);
    ASSERT(rc == 0);
    engine->core.tracer = NULL; /* It formats text even when silent. */
    raft_set_pre_vote(&engine->core, true);
    raft_set_election_timeout(&engine->core, cluster->options.election_timeout_ms);

    uint64_t base = journal->snapshot_index;
    load_journal(cluster);
    struct raft_snapshot_metadata metadata;
    struct raft_event event = {.type = RAFT_START};
    event.start.term = cluster->meta.term;
    event.start.voted_for = raft_id_of(cluster->meta.voted_for);
    event.start.start_index = base + 1;
    event.start.entries = engine->entries;
    event.start.n_entries = (unsigned)engine->count;
    if (base > 0) {
        struct roster_entry roster = roster_to_start_with(cluster, base);
        metadata = engine_metadata(base, journal_term(journal, base), &roster);
        event.start.metadata = &metadata;
    }
    struct roster_entry newest = roster_to_start_with(cluster, journal->last);
    workaround_new_term_for_sole_voter(&event, engine->core.id, is_sole_voter(cluster, &newest.roster));
    (void)engine_step(cluster, event);

    /* The whole log's worth is far more than any later step needs. */
    engine_unload_entries(engine);
    free(engine->entries);
    free(engine->payloads);
    engine->entries = NULL;
    engine->payloads = NULL;
    engine->capacity = 0;
}

void engine_free(struct cluster *cluster)
{
    if (cluster->engine) {
        raft_close(&cluster->engine->core, NULL);
        free(cluster->engine->entries);
        free(cluster->engine->payloads);
        free(cluster->engine);
        cluster->engine = NULL;
    }
}

bool engine_submit(struct cluster *cluster, struct slice entries)
{
    struct engine *engine = cluster->engine;
    bool loaded = engine_load_entries(engine, entries);
    ASSERT(loaded && engine->count > 0);
    engine->entries[0].batch = engine; /* It must not be NULL, and is not touched. */
    int flags =
        engine_step(cluster, (struct raft_event){.type = RAFT_SUBMIT,
                                                 .submit = {engine->entries, (unsigned)engine->count}});
    engine_unload_entries(engine);
    return flags >= 0;
}

void engine_persisted(struct cluster *cluster)
{
    if (cluster->engine && cluster->journal.durable > cluster->engine->core.last_stored) {
        (void)engine_step(cluster, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                                                       .persisted_entries = {cluster->journal.durable}});
    }
}

void engine_commit(struct cluster *cluster, uint64_t index)
{
    ASSERT(index <= cluster->journal.last);
    cluster->committed = MAX(cluster->committed, index);
    uint64_t unconfirmed = cluster->engine->core.configuration_uncommitted_index;
    if (unconfirmed != 0 && unconfirmed <= cluster->committed) {
        engine_confirm_roster(cluster, unconfirmed);
    }
}

void engine_check_quorum(struct cluster *cluster)
{
    (void)engine_step(cluster, (struct raft_event){.type = RAFT_TIMEOUT});
}

bool engine_campaign(struct cluster *cluster)
{
    struct raft *core = &cluster->engine->core;
    /* The shortest timeout is 1 to 2 ms, counted from the last contact. */
    if (cluster->journal.durable < cluster->journal.last || cluster->meta_writes > 0 ||
        cluster->now_ms < core->election_timer_start + 2) {
        return false;
    }
    if (is_sole_voter(cluster, current_roster(cluster))) {
        engine_free(cluster); /* Only a start gives a sole voter its new term. */
        engine_start(cluster);
        return true;
    }
    raft_set_election_timeout(core, 1);
    (void)engine_step(cluster, (struct raft_event){.type = RAFT_TIMEOUT});
    raft_set_election_timeout(core, cluster->options.election_timeout_ms);
    return true;
}

void engine_transfer(struct cluster *cluster, uint64_t successor)
{
    struct raft *core = &cluster->engine->core;
    if (raft_transferee(core) == 0 && workaround_successor_is_ready(core, raft_id_of(successor))) {
        (void)engine_step(cluster,
                          (struct raft_event){.type = RAFT_TRANSFER, .transfer = {raft_id_of(successor)}});
    }
}

void engine_snapshot_taken(struct cluster *cluster, uint64_t index)
{
    /* The core needs no trailing entries: followers are fed from the journal. */
    (void)engine_step(cluster, (struct raft_event){.type = RAFT_SNAPSHOT,
                                                   .snapshot = {metadata_at(&cluster->journal, index), 0}});
}

void engine_installed(struct cluster *cluster)
{
    struct raft_event event = {.type = RAFT_PERSISTED_SNAPSHOT};
    event.persisted_snapshot.metadata = metadata_at(&cluster->journal, cluster->journal.snapshot_index);
    event.persisted_snapshot.last = true;
    (void)engine_step(cluster, event);
}
