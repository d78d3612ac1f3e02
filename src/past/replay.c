#include "past/replay.h"

#include "fsm/snapshot.h"
#include "state/identities.h"
#include "wire/path.h"

#include <errno.h>

struct replaying {
    const struct past_listener *listener;
    struct snapshot_loader loader;
    struct machine *machine;
    const struct state *tree; /* these two as they were last seen */
    uint64_t ensemble_id;

    /* The write under way. */
    struct write_source source;
    int64_t zxid_before;
    bool had_reconfig;
    uint64_t deleted; /* at and below the listener's path */
    struct buf users;

    /* A reconfig changes its node in a later entry, which names nobody. */
    int64_t reconfig_session_id;
    struct buf reconfig_identities;
};

struct past_row past_row_of(const struct state_node *node)
{
    int32_t counter = node->stored.children_created;
    return (struct past_row){node->path,
                             .is_readable = true,
                             .is_administered = true,
                             node->data,
                             node->acl,
                             node->stat,
                             state_kind_mode(node->stored.kind),
                             node->stored.ttl_ms,
                             .next_sequence = counter < 0 ? INT32_MAX : counter};
}

static struct past_author author_of(struct replaying *replaying)
{
    const struct state_caller *caller = &replaying->source.caller;
    struct past_author author = {.session_id = caller->session_id};
    struct slice own = caller->identities;
    for (struct reader in = reader_of(caller->identities); in.left > 0;) {
        size_t left = in.left;
        struct slice scheme = reader_sized(&in), id = reader_sized(&in);
        if (slice_is(scheme, "ip")) {
            author.address = id;
        } else if (in.left == 0 && slice_is(scheme, "sasl") &&
                   slice_equal(id, replaying->listener->shared_sasl_id)) {
            own.len -= left;
        }
    }
    replaying->users.len = 0;
    identities_put_users(own, SIZE_MAX, &replaying->users);
    author.users = buf_slice(&replaying->users);
    return author;
}

static enum past_cause cause_of(const struct write_source *source, enum wire_create_mode mode)
{
    switch (source->opcode) {
    case WIRE_MULTI:
        return PAST_BY_MULTI;
    case WIRE_DELETE_SUBTREE:
        return PAST_BY_DELETE_SUBTREE;
    case WIRE_CLOSE_SESSION: /* Apache's log does not tell the two apart. */
        return source->caller.identities.data || source->apaches_zxid ? PAST_BY_CLOSE : PAST_BY_EXPIRY;
    case WIRE_DELETE_CONTAINER:
        return mode == WIRE_TTL ? PAST_BY_TTL : PAST_BY_CONTAINER;
    case WIRE_RECONFIG:
        return PAST_BY_RECONFIG;
    case 0:
        return PAST_BY_TURN;
    default:
        return PAST_BY_REQUEST;
    }
}

static struct past_row describe(struct replaying *replaying, struct past_row row, enum past_change change)
{
    row.change = change;
    row.cause = cause_of(&replaying->source, row.mode);
    row.is_apaches = replaying->source.apaches_zxid != 0;
    row.zxid = state_zxid(replaying->machine->state);
    row.time_ms = replaying->source.time_ms;
    row.author = author_of(replaying);
    return row;
}

static struct slice path_of(const struct write_source *source)
{
    struct reader in = reader_of(source->body);
    return reader_sized(&in);
}

static bool is_wanted(const struct past_listener *listener, struct slice path)
{
    return listener->takes_subtree ? wire_path_within(path, listener->path)
                                   : slice_equal(path, listener->path);
}

static void on_node_changed(void *arg, const struct state_change *change)
{
    static const enum past_change changes[] = {[WIRE_NODE_CREATED] = PAST_CREATE,
                                               [WIRE_NODE_DELETED] = PAST_DELETE,
                                               [WIRE_NODE_DATA_CHANGED] = PAST_SET_DATA};
    struct replaying *replaying = arg;
    const struct past_listener *listener = replaying->listener;
    bool is_of_subtree = replaying->source.opcode == WIRE_DELETE_SUBTREE && change->type == WIRE_NODE_DELETED;
    replaying->deleted += is_of_subtree && wire_path_within(change->path, listener->path);
    if (!is_wanted(listener, change->path)) {
        return;
    }
    struct state_node node = state_node_of(change->node, change->path);
    struct slice top = is_of_subtree ? path_of(&replaying->source) : SLICE_NULL;
    if (is_of_subtree && change->path.len > MAX(top.len, listener->path.len)) {
        listener->changed(listener->arg, &node, NULL);
        return;
    }
    struct past_row row = describe(replaying, past_row_of(&node), changes[change->type]);
    row.top = top;
    row.nodes = is_of_subtree ? replaying->deleted : 0;
    listener->changed(listener->arg, &node, &row);
}

static void on_session_changed(void *arg, int64_t id, const struct state_session *session)
{
    struct replaying *replaying = arg;
    if (replaying->listener->takes_sessions && (session == NULL || session->resume_count == 0)) {
        struct past_row row = describe(replaying, (struct past_row){.is_administered = true},
                                       session ? PAST_OPEN_SESSION : PAST_END_SESSION);
        row.cause = row.cause == PAST_BY_EXPIRY ? PAST_BY_EXPIRY : PAST_BY_REQUEST;
        row.author.session_id = id;
        replaying->listener->changed(replaying->listener->arg, NULL, &row);
    }
}

/* Tells what no observer is told of. */
static void end_write(struct replaying *replaying, int64_t time_ms)
{
    const struct past_listener *listener = replaying->listener;
    const struct machine *machine = replaying->machine;
    const struct write_source *source = &replaying->source;
    struct state_node node;
    if (machine->state != replaying->tree || machine->ensemble_id != replaying->ensemble_id) {
        if (listener->begins_anew) {
            listener->begins_anew(listener->arg, machine->state, time_ms);
        }
    } else if (source->opcode == WIRE_SET_ACL && state_zxid(machine->state) != replaying->zxid_before &&
               is_wanted(listener, path_of(source)) &&
               state_inspect(machine->state, path_of(source), &node)) {
        struct past_row row = describe(replaying, past_row_of(&node), PAST_SET_ACL);
        listener->changed(listener->arg, &node, &row);
    } else if (source->opcode == WIRE_RECONFIG && machine->reconfig && !replaying->had_reconfig) {
        replaying->reconfig_session_id = source->caller.session_id;
        replaying->reconfig_identities.len = 0;
        buf_put_slice(&replaying->reconfig_identities, source->caller.identities);
    }
    replaying->tree = machine->state;
    replaying->ensemble_id = machine->ensemble_id;
    replaying->source = (struct write_source){0};
}

static void on_write_comes(void *arg, const struct write_source *source)
{
    struct replaying *replaying = arg;
    const struct machine *machine = replaying->machine;
    end_write(replaying, source->time_ms);
    replaying->source = *source;
    replaying->zxid_before = state_zxid(machine->state);
    replaying->had_reconfig = machine->reconfig != NULL;
    replaying->deleted = 0;
    if (source->opcode == WIRE_RECONFIG && machine->reconfig) {
        replaying->source.caller = (struct state_caller){
            replaying->reconfig_session_id, .identities = buf_slice(&replaying->reconfig_identities)};
    }
    if (replaying->listener->write_comes) {
        replaying->listener->write_comes(replaying->listener->arg, machine->state, source);
    }
}

static int check_wanted(const struct replaying *replaying, struct error *err)
{
    const struct past_listener *listener = replaying->listener;
    const struct state *state = replaying->machine ? replaying->machine->state : NULL;
    return listener->goes_on == NULL || listener->goes_on(listener->arg, state)
               ? 0
               : error_set(err, ECANCELED, "replay the log");
}

static int load_chunk(void *arg, struct slice chunk, struct error *err)
{
    struct replaying *replaying = arg;
    return check_wanted(replaying, err) ? ECANCELED : snapshot_loader_feed(&replaying->loader, chunk, err);
}

static int load(struct replaying *replaying, const struct past_files *files, uint64_t index,
                struct error *err)
{
    if (index == 0) {
        replaying->machine = machine_new();
        return 0;
    }
    int rc = past_files_read_snapshot(files, index, load_chunk, replaying, err);
    rc = rc != 0 ? rc : snapshot_loader_finish(&replaying->loader, index, err);
    if (rc == 0) {
        replaying->machine = replaying->loader.machine;
        replaying->loader.machine = NULL;
    }
    snapshot_loader_free(&replaying->loader);
    return rc;
}

static int apply(struct replaying *replaying, const struct store_record *record, struct error *err)
{
    struct machine_tracer tracer = {replaying, on_write_comes, on_node_changed, on_session_changed};
    struct log_entry *entry =
        log_entry_new(record->index, record->term, record->type, record->payload, SLICE_NULL);
    int rc = machine_apply(replaying->machine, entry, &(struct apply_context){.tracer = &tracer}, err);
    struct entry stamp;
    if (rc == 0 && record->type == ENTRY_COMMAND && entry_decode(record->payload, &stamp, err) == 0) {
        end_write(replaying, stamp.time_ms);
    }
    log_entry_release(entry);
    return rc;
}

int past_replay(const struct past_files *files, const struct past_base *base, uint64_t through,
                const struct past_listener *listener, struct machine **machine, struct error *err)
{
    struct replaying replaying = {.listener = listener};
    int rc = load(&replaying, files, base->index, err);
    *machine = replaying.machine;
    if (*machine == NULL) {
        return rc;
    }
    replaying.tree = (*machine)->state;
    replaying.ensemble_id = (*machine)->ensemble_id;
    struct past_log log = {.files = files};
    while (rc == 0 && (*machine)->applied < through) {
        struct store_record record;
        rc = past_log_read(&log, (*machine)->applied + 1, &record, err);
        rc = rc != 0 ? rc : apply(&replaying, &record, err);
        rc = rc != 0 ? rc : check_wanted(&replaying, err);
    }
    past_log_close(&log);
    buf_free(&replaying.users);
    buf_free(&replaying.reconfig_identities);
    return rc;
}
