#include "witness.h"

#include "apache.h"
#include "apache/replay.h"
#include "base/table.h"
#include "client.h"
#include "contender.h"
#include "plan.h"
#include "state/import.h"
#include "wire/path.h"

#include <stdlib.h>

/* Arrays here are buffers of records. */
#define ITEMS(type, buffer) ((type *)(void *)(buffer).data)
#define COUNT(type, buffer) ((buffer).len / sizeof(type))

struct timeline {
    struct table_link link;
    struct buf path, changes;
    enum aspect aspect;
};

struct applied_entry {
    struct log_entry *entry;
    uint64_t digest;
};

struct witness {
    struct machine *machine;
    struct replay apaches;
    struct buf entries; /* by index - 1 */
    struct buf leaders; /* ids by term */
    struct buf writes;  /* by id - 1 */
    struct buf evicted; /* the ids of such sessions */
    struct table timelines;
    struct configuration configuration;
    int64_t zxid_kept;
    bool has_seen_a_change;
};

/* machine_apply has no argument that could carry it. */
static struct world *watched;

static struct timeline *timeline_of(struct witness *witness, struct slice path, enum aspect aspect)
{
    uint64_t hash = table_hash_bytes(path) + aspect;
    for (struct table_link *link = table_first(&witness->timelines, hash); link; link = table_next(link)) {
        struct timeline *timeline = CONTAINER_OF(link, struct timeline, link);
        if (slice_equal(timeline_path(timeline), path)) {
            return timeline;
        }
    }
    struct timeline *timeline = must_zalloc(sizeof *timeline);
    buf_put_slice(&timeline->path, path);
    timeline->aspect = aspect;
    table_insert(&witness->timelines, &timeline->link, hash);
    return timeline;
}

const struct timeline *witness_timeline(struct world *world, struct slice path, enum aspect aspect)
{
    return timeline_of(world->witness, path, aspect);
}

struct slice timeline_path(const struct timeline *timeline)
{
    return buf_slice(&timeline->path);
}

size_t timeline_count_through(const struct timeline *timeline, int64_t zxid)
{
    size_t count = COUNT(struct change, timeline->changes);
    while (count > 0 && ITEMS(struct change, timeline->changes)[count - 1].zxid > zxid) {
        count--;
    }
    return count;
}

const struct change *timeline_at(const struct timeline *timeline, int64_t zxid)
{
    size_t count = timeline_count_through(timeline, zxid);
    return count > 0 ? &ITEMS(struct change, timeline->changes)[count - 1] : NULL;
}

const struct change *timeline_node_at(const struct timeline *timeline, int64_t zxid)
{
    const struct change *change = timeline_at(timeline, zxid);
    return change && change->type != WIRE_NODE_DELETED ? change : NULL;
}

const struct change *timeline_change(const struct timeline *timeline, size_t position)
{
    return position < COUNT(struct change, timeline->changes)
               ? &ITEMS(struct change, timeline->changes)[position]
               : NULL;
}

uint64_t witness_new_write(struct world *world, struct write write)
{
    buf_put(&world->witness->writes, &write, sizeof write);
    return COUNT(struct write, world->witness->writes);
}

const struct write *witness_write(const struct world *world, uint64_t id)
{
    return &ITEMS(struct write, world->witness->writes)[id - 1];
}

void witness_refuse(struct world *world, uint64_t id)
{
    struct write *write = &ITEMS(struct write, world->witness->writes)[id - 1];
    CHECK(world, write->zxid == 0, "all or nothing", "write %" PRIu64 " is applied, and fails", id);
    write->is_refused = true;
}

void witness_forbid(struct world *world, uint64_t id, int64_t read_zxid)
{
    struct write *write = &ITEMS(struct write, world->witness->writes)[id - 1];
    write->overtaken_at = write->overtaken_at ? write->overtaken_at : read_zxid;
}

static void note_write(struct world *world, uint64_t id, int64_t zxid)
{
    struct witness *witness = world->witness;
    struct write *write = &ITEMS(struct write, witness->writes)[id - 1];
    CHECK(world, write->zxid == 0, "exactly once",
          "write %" PRIu64 " is applied at zxid 0x%" PRIx64 " and again at 0x%" PRIx64, id, write->zxid,
          zxid);
    CHECK(world, !write->is_refused, "all or nothing", "write %" PRIu64 " fails, and is applied", id);
    CHECK(world, write->overtaken_at == 0, "a holder sees its forerunners' writes",
          "write %" PRIu64 " is applied after a later holder has read", id);
    CHECK(world, write->version <= witness->machine->version, "versions can mix",
          "write %" PRIu64 " is applied before version %u is active", id, write->version);
    CHECK(world, write->previous == 0 || witness_write(world, write->previous)->zxid != 0,
          "a session's order", "write %" PRIu64 " is applied, and %" PRIu64 " before it is not", id,
          write->previous);
    for (uint64_t later = id + 1; later <= COUNT(struct write, witness->writes); later++) {
        const struct write *other = witness_write(world, later);
        CHECK(world, other->zxid == 0 || other->session_id != write->session_id, "a session's order",
              "write %" PRIu64 " is applied after %" PRIu64, id, later);
    }
    write->zxid = zxid;
}

static struct change present_form(const struct state *state, struct slice path, enum wire_event type)
{
    struct change change = {.zxid = state_zxid(state), .type = WIRE_NODE_DELETED};
    struct state_node node;
    if (state_inspect(state, path, &node)) {
        struct reader data = reader_of(node.data);
        change = (struct change){change.zxid, type, reader_u64(&data), node.stat.version,
                                 .czxid = node.stat.czxid};
    }
    return change;
}

static void note_change(void *arg, const struct state_change *told)
{
    struct world *world = arg;
    struct witness *witness = world->witness;
    if (slice_starts_with(told->path, SLICE_LITERAL("/zookeeper"))) {
        return;
    }
    witness->has_seen_a_change = true;
    counter_note_change(world, told);
    struct change change = present_form(witness_state(world), told->path, told->type);
    struct timeline *node = timeline_of(witness, told->path, OF_DATA);
    change.node = node;
    buf_put(&node->changes, &change, sizeof change);
    if (slice_starts_with(told->path, SLICE_LITERAL(SUBTREE_PATH))) {
        buf_put(&timeline_of(witness, SLICE_LITERAL(SUBTREE_PATH), OF_SUBTREE)->changes, &change,
                sizeof change);
    }
    if (change.write != 0) {
        note_write(world, change.write, change.zxid);
    }
    if (told->type != WIRE_NODE_DATA_CHANGED) {
        change = (struct change){.zxid = change.zxid, .type = WIRE_NODE_CHILDREN_CHANGED};
        buf_put(&timeline_of(witness, wire_path_parent(told->path), OF_CHILDREN)->changes, &change,
                sizeof change);
    }
}

static void note_acl(const struct state *state, struct timeline *timeline)
{
    struct state_node node = {.acl = STATE_OPEN_ACL};
    (void)state_inspect(state, timeline_path(timeline), &node);
    struct change change = {state_zxid(state), .version = node.stat.aversion,
                            .grants = access_grants_of(node.acl)};
    buf_put(&timeline->changes, &change, sizeof change);
}

enum wire_error __real_state_write(struct state *state, const struct state_context *context,
                                   const struct state_caller *caller, int32_t opcode, struct slice body,
                                   struct buf *reply);
enum wire_error __wrap_state_write(struct state *state, const struct state_context *context,
                                   const struct state_caller *caller, int32_t opcode, struct slice body,
                                   struct buf *reply);

/* No observer is told of a setACL. */
enum wire_error __wrap_state_write(struct state *state, const struct state_context *context,
                                   const struct state_caller *caller, int32_t opcode, struct slice body,
                                   struct buf *reply)
{
    enum wire_error error = __real_state_write(state, context, caller, opcode, body, reply);
    if (opcode == WIRE_SET_ACL && error == WIRE_OK && context->observer == note_change) {
        struct reader in = reader_of(body);
        note_acl(state, timeline_of(watched->witness, reader_sized(&in), OF_ACL));
    }
    return error;
}

static void note_session(void *arg, int64_t id, const struct state_session *session)
{
    struct world *world = arg;
    struct buf *evicted = &world->witness->evicted;
    for (size_t i = 0; session && i < COUNT(int64_t, *evicted); i++) {
        CHECK(world, ITEMS(int64_t, *evicted)[i] != id, "an eviction holds",
              "session 0x%" PRIx64 " is resumed", id);
    }
    if (state_session_is_evicted(session)) {
        TRACE(world, "session 0x%" PRIx64 " is evicted", id);
        buf_put(evicted, &id, sizeof id);
        world->counters[COUNT_EVICTIONS]++;
    }
    operator_note_session(world, id);
    if (world->apache && session == NULL) {
        apache_note_session_end(world->apache, id);
    }
    for (size_t i = 0; i < world->client_count && session == NULL; i++) {
        client_note_session_end(world->clients[i], id);
    }
    for (size_t i = 0; i < world->contender_count && session == NULL; i++) {
        contender_note_session_end(world->contenders[i], id);
    }
}

static bool apache_decides(const struct world *world)
{
    return world->apache && !world->apache->has_cut_over;
}

const struct state *witness_state(const struct world *world)
{
    return apache_decides(world) ? world->witness->apaches.state : world->witness->machine->state;
}

void witness_apply_apaches(struct world *world, struct slice payload)
{
    struct replay *replay = &world->witness->apaches;
    struct transaction transaction;
    struct error err;
    (void)transaction_decode(payload, &transaction);
    replay->live = &(struct state_context){.observer = note_change, .observer_arg = world};
    state_import_zxid(replay->state, transaction.zxid);
    CHECK(world, replay_apply(replay, &transaction, &err) == 0, "sound log", "%s", err.text);
    struct reader body = reader_of(transaction.body);
    if (transaction.type == WIRE_SET_ACL) {
        note_acl(replay->state, timeline_of(world->witness, reader_sized(&body), OF_ACL));
    } else if (transaction.type == WIRE_CLOSE_SESSION) {
        note_session(world, transaction.session_id, NULL);
    }
}

/* The seed may lack the last changes of the old log, or have some that it never committed. */
static void follow_seed(struct world *world, struct timeline *timeline)
{
    const struct witness *witness = world->witness;
    struct change seeded =
        present_form(witness->machine->state, timeline_path(timeline), WIRE_NODE_DATA_CHANGED);
    const struct change *kept = timeline_at(timeline, witness->zxid_kept);
    CHECK(world, kept == NULL || kept->write == 0 || (seeded.write != 0 && seeded.version >= kept->version),
          "no acknowledged write lost", "the new ensemble has version %d of %.*s, and there was %d",
          seeded.version, SLICE_ARGS(timeline_path(timeline)), kept->version);
    const struct change *last = timeline_at(timeline, INT64_MAX);
    bool existed = last && last->type != WIRE_NODE_DELETED;
    if (existed != (seeded.type != WIRE_NODE_DELETED) || (existed && last->write != seeded.write)) {
        buf_put(&timeline->changes, &seeded, sizeof seeded);
    }
}

static void follow_seeded_children(const struct state *state, struct timeline *timeline)
{
    struct wire_stat stat;
    if (state_stat(state, timeline_path(timeline), &stat) &&
        timeline_change(timeline, timeline_count_through(timeline, stat.pzxid - 1)) == NULL &&
        stat.pzxid != stat.czxid) {
        struct change change = {.zxid = state_zxid(state), .type = WIRE_NODE_CHILDREN_CHANGED};
        buf_put(&timeline->changes, &change, sizeof change);
    }
}

/* A node that only the seed's uncommitted entries made has no timelines yet. */
static bool open_timelines(void *witness, const struct state_node *node)
{
    if (!slice_starts_with(node->path, SLICE_LITERAL("/zookeeper"))) {
        (void)timeline_of(witness, node->path, OF_DATA);
        (void)timeline_of(witness, node->path, OF_CHILDREN);
        (void)timeline_of(witness, node->path, OF_ACL);
    }
    return true;
}

static void note_bootstrap(struct world *world)
{
    world->counters[COUNT_SEEDED] += world->witness->machine->seeded_from.present;
    (void)state_each_node(world->witness->machine->state, SLICE_LITERAL("/"), open_timelines, world->witness);
    TABLE_EACH (link, &world->witness->timelines) {
        struct timeline *timeline = CONTAINER_OF(link, struct timeline, link);
        if (timeline->aspect == OF_CHILDREN) {
            follow_seeded_children(world->witness->machine->state, timeline);
        } else if (timeline->aspect == OF_ACL) {
            note_acl(world->witness->machine->state, timeline);
        } else if (timeline->aspect == OF_DATA) {
            follow_seed(world, timeline);
        }
    }
}

int __real_machine_apply(struct machine *machine, const struct log_entry *entry,
                         struct apply_context *context, struct error *err);
int __wrap_machine_apply(struct machine *machine, const struct log_entry *entry,
                         struct apply_context *context, struct error *err);

static void learn(struct world *world, const struct log_entry *entry)
{
    struct witness *witness = world->witness;
    struct machine *machine = witness->machine;
    struct machine_listener listener = {
        .arg = world, .node_changed = note_change, .session_changed = note_session};
    struct apply_context context = {.listener = apache_decides(world) ? NULL : &listener,
                                    .server_id = NO_SERVER};
    bool was_bootstrapped = machine->ensemble_id != 0;
    enum version version = machine->version;
    struct error err;
    CHECK(world, __real_machine_apply(machine, entry, &context, &err) == 0, "sound log", "%s", err.text);
    TRACE(world, "  entry %" PRIu64 " of term %" PRIu64 " is committed; the zxid is 0x%" PRIx64, entry->index,
          entry->term, state_zxid(machine->state));
    struct applied_entry applied = {log_entry_hold((struct log_entry *)entry), state_digest(machine->state)};
    buf_put(&witness->entries, &applied, sizeof applied);
    if (entry->type == ENTRY_CONFIGURATION) {
        struct configuration before = witness->configuration;
        bool sound = configuration_of_entry(log_entry_payload(entry), &witness->configuration);
        ASSERT(sound);
        if (entry->index > 1) {
            edits_check_step(world, &before, &witness->configuration);
        }
    }
    if (machine->version > version) {
        versions_check_raise(world, machine->version);
    }
    if (apache_decides(world)) {
        apache_check_entry(world->apache, machine);
    } else if (context.bootstrap_ended && context.ensemble_changed) {
        if (machine->seeded_from.present) {
            late_seed_note_bootstrap(world, was_bootstrapped);
        }
        note_bootstrap(world);
    }
}

static bool are_equal(const struct log_entry *a, const struct log_entry *b)
{
    return a->term == b->term && slice_equal(slice_of(a->payload, a->size), slice_of(b->payload, b->size));
}

/* A forked server replays its own history at a start, and may go on from there until it learns better. */
static bool is_on_a_fork(const struct world *world, const struct machine *machine,
                         const struct log_entry *entry, const struct apply_context *context)
{
    const struct witness *witness = world->witness;
    uint64_t digest;
    if (!world->speaker->is_forked) {
        return false;
    }
    return context->listener == NULL || !witness_digest(world, machine->applied, &digest) ||
           digest != state_digest(machine->state) || entry->index <= witness->machine->applied;
}

int __wrap_machine_apply(struct machine *machine, const struct log_entry *entry,
                         struct apply_context *context, struct error *err)
{
    struct world *world = watched;
    struct witness *witness = world->witness;
    if (world->speaker->has_former_log || is_on_a_fork(world, machine, entry, context)) {
        return __real_machine_apply(machine, entry, context, err);
    }
    CHECK(world, entry->index <= witness->machine->applied + 1, "no acknowledged write lost",
          "server %" PRIu64 " applies entry %" PRIu64 " of another history", world->speaker->id,
          entry->index);
    if (entry->index > witness->machine->applied) {
        learn(world, entry);
    }
    const struct applied_entry *known = &ITEMS(struct applied_entry, witness->entries)[entry->index - 1];
    CHECK(world, are_equal(known->entry, entry), "no acknowledged write lost",
          "entry %" PRIu64 " was committed in term %" PRIu64 ", and server %" PRIu64
          " applies another, of term %" PRIu64,
          entry->index, known->entry->term, world->speaker->id, entry->term);
    int rc = __real_machine_apply(machine, entry, context, err);
    world->counters[COUNT_ENDS_IN_PARTS] += machine->unfinished_write_session_id != 0;
    CHECK(world,
          machine->paused || machine->unfinished_write_session_id != 0 ||
              state_digest(machine->state) == known->digest,
          "equal states", "server %" PRIu64 " differs after entry %" PRIu64, world->speaker->id,
          entry->index);
    CHECK(world, machine->followed.differences == 0, "equal states", "server %" PRIu64 " differs from Apache",
          world->speaker->id);
    return rc;
}

bool witness_has_seen_a_change(const struct world *world)
{
    return world->witness->has_seen_a_change;
}

bool witness_lacks_session(const struct world *world, int64_t session_id)
{
    const struct machine *machine = world->witness->machine;
    return machine->ensemble_id != 0 && state_find_session(witness_state(world), session_id) == NULL;
}

bool witness_digest(const struct world *world, uint64_t index, uint64_t *digest)
{
    bool known = index > 0 && index <= world->witness->machine->applied;
    *digest = known ? ITEMS(struct applied_entry, world->witness->entries)[index - 1].digest : 0;
    return known;
}

void witness_leader(struct world *world, uint64_t server_id, uint64_t term)
{
    struct buf *leaders = &world->witness->leaders;
    while (COUNT(uint64_t, *leaders) <= term) {
        buf_put(leaders, &(uint64_t){NO_SERVER}, sizeof(uint64_t));
    }
    uint64_t *leader = &ITEMS(uint64_t, *leaders)[term];
    CHECK(world, *leader == NO_SERVER || *leader == server_id, "one leader a term",
          "servers %" PRIu64 " and %" PRIu64 " both lead term %" PRIu64, *leader, server_id, term);
    *leader = server_id;
    world->counters[COUNT_ELECTIONS]++;
}

static void forget_entries_after(struct witness *witness, uint64_t index)
{
    for (uint64_t i = index; i < COUNT(struct applied_entry, witness->entries); i++) {
        log_entry_release(ITEMS(struct applied_entry, witness->entries)[i].entry);
    }
    witness->entries.len = index * sizeof(struct applied_entry);
    witness->leaders.len = 0;
    buf_free(&witness->evicted);
    machine_free(witness->machine);
    witness->machine = machine_new();
}

void witness_rebootstrap(struct world *world, int64_t zxid_kept)
{
    forget_entries_after(world->witness, 0);
    world->witness->zxid_kept = zxid_kept;
}

void witness_rewind(struct world *world, uint64_t index)
{
    struct witness *witness = world->witness;
    forget_entries_after(witness, index);
    for (uint64_t i = 0; i < index; i++) {
        struct error err;
        int rc =
            __real_machine_apply(witness->machine, ITEMS(struct applied_entry, witness->entries)[i].entry,
                                 &(struct apply_context){0}, &err);
        ASSERT(rc == 0);
        const struct log_entry *entry = ITEMS(struct applied_entry, witness->entries)[i].entry;
        if (entry->type == ENTRY_CONFIGURATION) {
            (void)configuration_of_entry(log_entry_payload(entry), &witness->configuration);
        }
    }
    int64_t zxid = state_zxid(witness->machine->state);
    TABLE_EACH (link, &witness->timelines) {
        struct timeline *timeline = CONTAINER_OF(link, struct timeline, link);
        timeline->changes.len = timeline_count_through(timeline, zxid) * sizeof(struct change);
    }
    for (size_t i = 0; i < COUNT(struct write, witness->writes); i++) {
        struct write *write = &ITEMS(struct write, witness->writes)[i];
        write->zxid = write->zxid > zxid ? 0 : write->zxid;
        write->overtaken_at = write->overtaken_at > zxid ? 0 : write->overtaken_at;
    }
}

const struct machine *witness_machine(const struct world *world)
{
    return world->witness->machine;
}

const struct configuration *witness_configuration(const struct world *world)
{
    return &world->witness->configuration;
}

struct witness *witness_new(struct world *world)
{
    struct witness *witness = must_zalloc(sizeof *witness);
    witness->machine = machine_new();
    witness->apaches = replay_new();
    watched = world;
    return witness;
}

void witness_free(struct witness *witness)
{
    TABLE_EACH (link, &witness->timelines) {
        struct timeline *timeline = CONTAINER_OF(link, struct timeline, link);
        table_remove(&witness->timelines, link);
        buf_free(&timeline->path);
        buf_free(&timeline->changes);
        free(timeline);
    }
    table_free(&witness->timelines);
    forget_entries_after(witness, 0);
    machine_free(witness->machine);
    state_free(witness->apaches.state);
    buf_free(&witness->entries);
    buf_free(&witness->leaders);
    buf_free(&witness->writes);
    free(witness);
    watched = NULL;
}
