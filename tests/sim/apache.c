/* As in Zab, a commit needs a majority's logs, and the most advanced of a majority is elected. Clients are
 * answered without waiting for observers. The model is kinder than Apache in one way: a leader is gone before
 * the next is elected. Apache itself keeps no promise about sessions otherwise. */
#include "apache.h"

#include "apache/replay.h"
#include "plan.h"
#include "state/import.h"
#include "witness.h"

#include <stdlib.h>

#define TICK_US (200 * MS)
#define LODGER_ID INT64_C(0x0100000000000001)
enum { LODGER_TIMEOUT_MS = 1500 };

#define SESSIONS_EACH(session, apache)                                                                       \
    for (struct tracked_session *session = (struct tracked_session *)(void *)(apache)->sessions.data;        \
         (apache)->sessions.len > 0 &&                                                                       \
         (uint8_t *)session < (apache)->sessions.data + (apache)->sessions.len;                              \
         session++)
#define VOTERS_EACH(voter, apache)                                                                           \
    for (struct voter *voter = (apache)->voters; voter < (apache)->voters + SERVERS_MAX; voter++)

static int64_t zxid_of(const struct record *history)
{
    return history ? history->zxid : 0;
}

static bool holds(const struct record *history, const struct record *record)
{
    while (zxid_of(history) > zxid_of(record)) {
        history = history->previous;
    }
    return history == record;
}

void apache_list_after(const struct record *history, int64_t zxid, struct buf *records)
{
    size_t count = 0;
    for (const struct record *at = history; zxid_of(at) > zxid; at = at->previous) {
        buf_put(records, &at, sizeof(struct record *));
        count++;
    }
    for (const struct record *at = history; count > 0; at = at->previous) {
        ((const struct record **)(void *)records->data)[--count] = at;
    }
}

struct state *apache_state_of(const struct record *history)
{
    struct replay replay = replay_new();
    struct buf records = {0};
    apache_list_after(history, 0, &records);
    RECORDS_EACH (record, records) {
        struct transaction transaction;
        bool sound = transaction_decode(buf_slice(&(*record)->payload), &transaction) &&
                     replay_apply(&replay, &transaction, &(struct error){0}) == 0;
        ASSERT(sound);
    }
    buf_free(&records);
    (void)replay_finish(&replay, zxid_of(history), NULL);
    return replay.state;
}

static void add_id(void *sum, const struct state_session *session)
{
    *(uint64_t *)sum += (uint64_t)session->id;
}

uint64_t apache_summary(const struct state *state)
{
    uint64_t sum = apache_tree_digest(state, SLICE_LITERAL("/"));
    state_each_session(state, add_id, &sum);
    return sum;
}

static bool is_majority(const struct apache *apache, size_t count)
{
    size_t voters = 0;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        voters += apache->voters[id].exists;
    }
    return count > voters / 2;
}

/* Commits. */

static void commit_through(struct apache *apache, struct record *last)
{
    struct buf records = {0};
    ASSERT(holds(last, apache->committed));
    apache_list_after(last, zxid_of(apache->committed), &records);
    RECORDS_EACH (record, records) {
        CHECK(apache->world, !apache->has_cut_over, "the two never both decide",
              "Apache commits zxid 0x%" PRIx64 " after the cut-over", (*record)->zxid);
        TRACE(apache->world, "  Apache commits zxid 0x%" PRIx64, (*record)->zxid);
        apache->committed = *record;
        witness_apply_apaches(apache->world, buf_slice(&(*record)->payload));
        apache_links_inform(apache, *record);
    }
    buf_free(&records);
}

static size_t count_holders(struct apache *apache, int64_t zxid)
{
    size_t count = 0;
    VOTERS_EACH (voter, apache) {
        count += voter->is_in_step && zxid_of(voter->logged) >= zxid;
    }
    return count;
}

static struct voter *voter_of(const struct event *event, struct apache *apache)
{
    struct voter *voter = &apache->voters[event->number % SERVERS_MAX];
    return event->number / SERVERS_MAX == apache->leadership && apache->leader && voter->runs ? voter : NULL;
}

static void at_voter(struct apache *apache, struct voter *voter, struct event event)
{
    struct world *world = apache->world;
    uint64_t at_us = world->now_us + world_spread(world, 100, 2 * world->plan->sync_us);
    voter->logs_at_us = MAX(voter->logs_at_us, at_us) + 1;
    event.number = apache->leadership * SERVERS_MAX + (uint64_t)(voter - apache->voters);
    world_at(world, voter->logs_at_us, event);
}

static void log_record(struct world *world, const struct event *event)
{
    struct apache *apache = world->apache;
    struct voter *voter = voter_of(event, apache);
    struct record *record = event->subject;
    if (voter && voter->is_in_step && voter->logged == record->previous) {
        voter->logged = record;
        if (record->zxid > zxid_of(apache->committed) &&
            is_majority(apache, count_holders(apache, record->zxid))) {
            commit_through(apache, record);
        }
    }
}

/* Sessions. */

static struct tracked_session *find_session(struct apache *apache, int64_t id)
{
    SESSIONS_EACH (session, apache) {
        if (session->id == id) {
            return session->is_closing ? NULL : session;
        }
    }
    return NULL;
}

static void track(void *arg, const struct state_session *session)
{
    struct apache *apache = arg;
    struct tracked_session tracked = {session->id, .deadline_us = apache->world->now_us +
                                                                  (uint64_t)session->timeout_ms * MS};
    buf_put(&apache->sessions, &tracked, sizeof tracked);
}

bool apache_touch(struct apache *apache, int64_t session_id, int32_t timeout_ms, uint64_t new_owner)
{
    struct tracked_session *session = find_session(apache, session_id);
    if (session) {
        session->deadline_us = apache->world->now_us + (uint64_t)timeout_ms * MS;
        session->owner = new_owner ? new_owner : session->owner;
    }
    return session != NULL;
}

static enum wire_error check_session(struct tracked_session *session, uint64_t owner)
{
    if (session && session->owner == 0) {
        session->owner = owner;
    }
    return session == NULL ? WIRE_SESSION_EXPIRED : session->owner != owner ? WIRE_SESSION_MOVED : WIRE_OK;
}

void apache_request(struct apache *apache, uint64_t owner, struct state_caller caller, int32_t xid,
                    int32_t opcode, struct slice body)
{
    int64_t zxid = MAX(zxid_of(apache->proposed), apache->epoch << APACHE_EPOCH_SHIFT) + 1;
    struct transaction header = {caller.session_id, zxid, (int64_t)(apache->world->now_us / MS), xid,
                                 .type = opcode};
    struct tracked_session *session = find_session(apache, caller.session_id);
    bool is_of_session = opcode == WIRE_CREATE_SESSION || opcode == WIRE_CLOSE_SESSION;
    enum wire_error error = is_of_session ? WIRE_OK : check_session(session, owner);
    struct buf rest = {0};
    if (error != WIRE_OK) {
        header.type = WIRE_ERROR;
        buf_put_i32(&rest, error);
    } else {
        header.type = apache_write(apache->state, &header, &caller, body, &rest);
    }
    if (opcode == WIRE_CREATE_SESSION) {
        track(apache, state_find_session(apache->state, caller.session_id));
        find_session(apache, caller.session_id)->owner = owner;
    } else if (opcode == WIRE_CLOSE_SESSION && session) {
        session->is_closing = true;
    }
    struct record *record =
        MUST_NEW(struct record, .previous = apache->proposed, zxid, .summary = apache_summary(apache->state));
    transaction_put_header(&record->payload, &header);
    buf_put_slice(&record->payload, buf_slice(&rest));
    buf_free(&rest);
    if (header.type != WIRE_ERROR) {
        buf_put_i32(&record->payload, APACHE_DIGEST_VERSION);
        buf_put_u64(&record->payload, apache_tree_digest(apache->state, SLICE_LITERAL("/")));
    }
    list_append(&apache->records, &record->link);
    apache->proposed = record;
    VOTERS_EACH (voter, apache) {
        at_voter(apache, voter, (struct event){log_record, .subject = record});
    }
}

static void serve_lodger(struct apache *apache)
{
    struct state_caller caller = {.session_id = LODGER_ID};
    struct buf body = {0};
    if (!apache_touch(apache, LODGER_ID, LODGER_TIMEOUT_MS, 0)) {
        buf_put_i32(&body, LODGER_TIMEOUT_MS);
        apache_request(apache, UINT64_MAX, caller, 0, WIRE_CREATE_SESSION, buf_slice(&body));
    } else if (apache->world->plan->stage != STAGE_QUIET && world_one_in(apache->world, 2)) {
        int32_t opcode = state_stat(apache->state, SLICE_LITERAL("/lodger"), &(struct wire_stat){0})
                             ? WIRE_SET_DATA
                             : WIRE_CREATE;
        wire_put_request(&body, &(struct wire_request){opcode, SLICE_LITERAL("/lodger"), SLICE_LITERAL(""),
                                                       STATE_OPEN_ACL, .version = WIRE_ANY_VERSION});
        apache_request(apache, UINT64_MAX, caller, 1, opcode, buf_slice(&body));
    }
    buf_free(&body);
    if (state_find_session(witness_state(apache->world), LODGER_ID)) {
        apache->lodger_trusts_until_us = apache->world->now_us + LODGER_TIMEOUT_MS * MS * 2 / 3;
    }
}

void apache_note_session_end(struct apache *apache, int64_t session_id)
{
    CHECK(apache->world, session_id != LODGER_ID || apache->world->now_us >= apache->lodger_trusts_until_us,
          "no session expires early", "a left-over leader still answers that session's client");
}

/* Elections. */

static void step_down(struct apache *apache)
{
    TRACE(apache->world, "Apache has no leader");
    apache->leader = NULL;
    apache->is_established = false;
    state_free(apache->state);
    apache->state = NULL;
    apache->sessions.len = 0;
    VOTERS_EACH (voter, apache) {
        voter->is_in_step = false;
    }
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        apache_link_close(apache, apache->world->servers[id], true);
    }
}

static void catch_up(struct world *world, const struct event *event)
{
    struct apache *apache = world->apache;
    struct voter *voter = voter_of(event, apache);
    if (voter == NULL || voter->is_in_step || !apache->leader->runs) {
        return;
    }
    if (voter->logged != apache->proposed && world_one_in(world, 3)) {
        voter->snapshot_zxid = zxid_of(apache->committed);
    }
    voter->logged = apache->proposed;
    voter->current_epoch = voter->accepted_epoch = apache->epoch;
    voter->is_in_step = true;
    if (is_majority(apache, count_holders(apache, zxid_of(apache->proposed)))) {
        commit_through(apache, apache->proposed);
        if (!apache->is_established) {
            apache->is_established = true;
            state_each_session(apache->state, track, apache);
            apache_links_establish(apache);
        }
    }
}

static void elect(struct apache *apache)
{
    struct voter *best = NULL;
    size_t running = 0;
    int64_t epoch = 0;
    VOTERS_EACH (voter, apache) {
        if (voter->runs) {
            running++;
            epoch = MAX(epoch, voter->accepted_epoch + 1);
            bool is_better = best == NULL || voter->current_epoch > best->current_epoch ||
                             (voter->current_epoch == best->current_epoch &&
                              zxid_of(voter->logged) > zxid_of(best->logged));
            best = is_better ? voter : best;
        }
    }
    if (!is_majority(apache, running)) {
        return;
    }
    TRACE(apache->world, "Apache's server %td leads epoch %" PRId64, best - apache->voters, epoch);
    VOTERS_EACH (voter, apache) {
        voter->accepted_epoch = voter->runs ? epoch : voter->accepted_epoch;
    }
    apache->leader = best;
    apache->leadership++;
    apache->epoch = epoch;
    apache->steps_down_us = NEVER;
    apache->proposed = best->logged;
    apache->state = apache_state_of(best->logged);
}

static void tick(struct world *world, const struct event *event)
{
    struct apache *apache = world->apache;
    world_after(world, TICK_US, *event);
    if (apache->leader == NULL) {
        elect(apache);
        return;
    }
    VOTERS_EACH (voter, apache) {
        if (voter->runs && !voter->is_in_step &&
            (world->plan->stage != STAGE_FAULTS || world_one_in(world, 2))) {
            at_voter(apache, voter, (struct event){.happen = catch_up});
        }
    }
    if (world->now_us >= apache->steps_down_us) {
        step_down(apache);
    } else if (apache->is_established) {
        apache_links_ping(apache);
        serve_lodger(apache);
        SESSIONS_EACH (session, apache) {
            if (!session->is_closing && world->now_us > session->deadline_us) {
                apache_request(apache, 0, (struct state_caller){.session_id = session->id}, 0,
                               WIRE_CLOSE_SESSION, SLICE_NULL);
            }
        }
    }
}

void apache_stop(struct apache *apache, struct voter *voter)
{
    struct world *world = apache->world;
    if (!voter->runs) {
        return;
    }
    TRACE(world, "Apache's server %td stops", voter - apache->voters);
    voter->runs = voter->is_in_step = false;
    if (voter == apache->leader) {
        step_down(apache);
    } else if (apache->leader && !is_majority(apache, count_holders(apache, 0))) {
        uint64_t at_us = world->now_us + world_between(world, 0, APACHE_LEFT_OVER_US);
        apache->steps_down_us = MIN(apache->steps_down_us, at_us);
    }
}

void apache_start(struct apache *apache, struct voter *voter)
{
    if (voter->exists && !voter->runs && !voter->is_fenced && !voter->ports_are_taken) {
        TRACE(apache->world, "Apache's server %td starts", voter - apache->voters);
        voter->runs = true;
    }
}

/* The checks. */

static void check_cut_over(struct apache *apache, uint64_t summary)
{
    struct world *world = apache->world;
    size_t unfenced = 0;
    struct voter *source = NULL;
    VOTERS_EACH (voter, apache) {
        unfenced += voter->exists && !voter->is_fenced;
        bool fits =
            voter->is_fenced && holds(voter->logged, apache->committed) &&
            (voter->logged ? voter->logged->summary : apache_summary(witness_state(world))) == summary;
        source = fits ? voter : source;
        CHECK(world, apache_epoch_of(state_zxid(witness_machine(world)->state)) > voter->current_epoch,
              "never reading backwards", "the cut-over does not pass Apache's epoch %" PRId64,
              voter->current_epoch);
    }
    CHECK(world, !is_majority(apache, unfenced), "the two never both decide",
          "Paddock cuts over, and %zu of Apache's voters are not fenced", unfenced);
    CHECK(world, source != NULL, "no acknowledged write lost",
          "Paddock cuts over with a tree that lacks what Apache committed up to 0x%" PRIx64,
          zxid_of(apache->committed));
    /* Its own links would hear of a commit. This one is Paddock's. */
    struct buf records = {0};
    apache_list_after(source->logged, zxid_of(apache->committed), &records);
    RECORDS_EACH (record, records) {
        witness_apply_apaches(world, buf_slice(&(*record)->payload));
        world->counters[COUNT_TAIL_RECORDS]++;
    }
    buf_free(&records);
    apache->has_cut_over = true;
    world->counters[COUNT_CUT_OVERS]++;
}

void apache_check_entry(struct apache *apache, const struct machine *machine)
{
    struct world *world = apache->world;
    CHECK(world, machine->followed.differences == 0, "equal states",
          "Paddock finds that it differs from Apache");
    if (machine->followed.stage == FOLLOW_CUT_OVER) {
        check_cut_over(apache, apache_summary(machine->state));
        return;
    }
    int64_t zxid = state_zxid(machine->state);
    const struct record *record = apache->committed;
    while (zxid_of(record) > zxid) {
        record = record->previous;
    }
    CHECK(world,
          machine->followed.stage == FOLLOW_NEVER || record == NULL ||
              (record->summary == apache_summary(machine->state) &&
               (record->zxid == zxid || (uint32_t)zxid == 0)),
          "the two never both decide", "Paddock has at zxid 0x%" PRIx64 " what Apache has not committed",
          zxid);
}

void apache_begin(struct world *world)
{
    struct apache *apache = world->apache = MUST_NEW(struct apache, .world = world);
    const struct members *members = &world->plan->options.members;
    for (size_t i = 0; i < members->count; i++) {
        apache->voters[members->all[i].id] = (struct voter){.exists = true, .runs = true};
    }
    world_after(world, 0, (struct event){.happen = tick});
}

void apache_end(struct apache *apache)
{
    for (struct list_link *link; (link = list_pop(&apache->records));) {
        struct record *record = CONTAINER_OF(link, struct record, link);
        buf_free(&record->payload);
        free(record);
    }
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        queue_free(&apache->links[id].to_paddock);
        queue_free(&apache->links[id].syncs);
    }
    state_free(apache->state);
    buf_free(&apache->sessions);
    free(apache);
}
