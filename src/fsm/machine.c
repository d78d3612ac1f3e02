#include "fsm/machine.h"

#include "fsm/follow_steps.h"
#include "state/multi.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* One entry being applied. */
struct application {
    struct machine *machine;
    struct apply_context *context;
    const struct machine_listener *listener;
    struct state_context state;
    bool resumes; /* an earlier call left it unfinished */
    size_t ephemerals_left;
};

struct machine *machine_new(void)
{
    return MUST_NEW(struct machine, state_new(), .version = VERSION_1);
}

static void drop_seed_loader(struct machine *machine, const struct apply_context *context)
{
    state_trash_add(context->trash, state_loader_abandon(machine->seed_loader));
    machine->seed_loader = NULL;
}

void machine_free(struct machine *machine)
{
    if (machine) {
        state_loader_free(machine->seed_loader);
        state_free(machine->state);
        free(machine->reconfig);
        buf_free(&machine->reply);
        free(machine);
    }
}

const struct origin *machine_origin(const struct machine *machine, uint64_t server_id)
{
    for (size_t i = 0; i < machine->origin_count; i++) {
        if (machine->origins[i].server_id == server_id) {
            return &machine->origins[i];
        }
    }
    return NULL;
}

/* When all places are taken, the server that registered longest ago loses its own, and registers again. */
static struct origin *place_for_origin(struct machine *machine)
{
    if (machine->origin_count < CONFIGURATION_MAX) {
        return &machine->origins[machine->origin_count++];
    }
    struct origin *oldest = machine->origins;
    for (size_t i = 1; i < CONFIGURATION_MAX; i++) {
        oldest = machine->origins[i].incarnation < oldest->incarnation ? &machine->origins[i] : oldest;
    }
    return oldest;
}

static void apply_registration(struct machine *machine, struct registration registration)
{
    struct origin *origin = (struct origin *)machine_origin(machine, registration.server_id);
    if (machine->ensemble_id != 0 && (origin == NULL || origin->nonce != registration.nonce)) {
        *(origin ? origin : place_for_origin(machine)) =
            (struct origin){registration.server_id, registration.nonce, machine->applied, 0};
    }
}

static void tell_session(const struct application *apply, int64_t id)
{
    if (apply->listener) {
        apply->listener->session_changed(apply->listener->arg, id,
                                         state_find_session(apply->machine->state, id));
    } else if (apply->context->tracer) {
        apply->context->tracer->session_changed(apply->context->tracer->arg, id,
                                                state_find_session(apply->machine->state, id));
    }
}

static void trace(const struct application *apply, const struct client_command *command)
{
    const struct machine_tracer *tracer = apply->context->tracer;
    if (tracer && command->kind != COMMAND_FOLLOW) {
        tracer->write_comes(tracer->arg, &(struct write_source){apply->state.time_ms, command->caller,
                                                                command->opcode, .body = command->body});
    }
}

static enum wire_error begin_reconfig(struct application *apply, const struct client_command *command,
                                      const struct origin *origin, struct error *why)
{
    struct pending_reconfig *change = must_alloc(sizeof *change);
    enum wire_error error =
        reconfig_request_check(apply->machine->state, apply->state.rules, apply->machine->version,
                               apply->machine->reconfig, command, change, why);
    if (error != WIRE_OK) {
        free(change);
        return error;
    }
    change->server_id = origin->server_id;
    change->incarnation = origin->incarnation;
    apply->machine->reconfig = change;
    apply->context->ensemble_changed = true;
    return WIRE_OK;
}

static enum wire_error delete_subtree(struct application *apply, const struct client_command *command)
{
    struct machine *machine = apply->machine;
    enum wire_error error = WIRE_UNIMPLEMENTED;
    bool stops = machine->version >= VERSION_2 &&
                 !state_delete_subtree(machine->state, &apply->state, &command->caller, command->body,
                                       &apply->ephemerals_left, &error);
    machine->unfinished_write_session_id = stops ? command->caller.session_id : 0;
    return error;
}

static enum wire_error apply_write(struct application *apply, const struct client_command *command, bool ours)
{
    struct machine *machine = apply->machine;
    if (machine->version < VERSION_2 && command->opcode == WIRE_MULTI && multi_has_own_part(command->body)) {
        return WIRE_UNIMPLEMENTED; /* An older server takes it for malformed, and changes nothing either. */
    }
    return state_write(machine->state, &apply->state, &command->caller, command->opcode, command->body,
                       ours ? &machine->reply : NULL);
}

static void evict(struct application *apply, struct reader body)
{
    int64_t id = reader_i64(&body);
    if (apply->machine->version >= VERSION_2 && state_evict_session(apply->machine->state, id)) {
        tell_session(apply, id);
    }
}

/* Returns whether the listener asks for a pause. */
static bool apply_command(struct application *apply, const struct client_command *command,
                          const struct origin *origin, bool ours)
{
    struct machine *machine = apply->machine;
    struct outcome outcome = {.command = command};
    struct error why;
    machine->reply.len = 0;
    trace(apply, command);
    switch (command->kind) {
    case COMMAND_WRITE:
        outcome.error = command->opcode == WIRE_DELETE_SUBTREE ? delete_subtree(apply, command)
                                                               : apply_write(apply, command, ours);
        if (machine->unfinished_write_session_id != 0) {
            return false;
        }
        break;
    case COMMAND_OPEN_SESSION:
        outcome.session = state_open_session(machine->state, &apply->state, origin->server_id,
                                             command->timeout_ms, command->password.data);
        break;
    case COMMAND_RESUME_SESSION:
        outcome.session = state_resume_session(machine->state, command->caller.session_id,
                                               command->timeout_ms, command->password);
        break;
    case COMMAND_TAKE_TURN: {
        struct reader in = reader_of(command->body);
        int64_t czxid = reader_i64(&in);
        state_take_turn(machine->state, &apply->state, reader_rest(&in), czxid);
        return false;
    }
    case COMMAND_EVICT:
        evict(apply, reader_of(command->body));
        return false;
    case COMMAND_FOLLOW:
        follow_step_apply(machine, command, &apply->state, apply->context, &apply->ephemerals_left, &outcome);
        ours = outcome.command != NULL;
        break;
    case COMMAND_RECONFIG:
        outcome.error = begin_reconfig(apply, command, origin, &why);
        outcome.deferred = outcome.error == WIRE_OK;
        outcome.refusal = outcome.deferred ? NULL : why.text;
        break;
    }
    outcome.reply = outcome.error == WIRE_OK ? buf_slice(&machine->reply) : SLICE_NULL;
    bool pause = ours && apply->listener->command_applied(apply->listener->arg, &outcome);
    if (outcome.session) {
        outcome.changed_session_id = outcome.session->id;
    } else if (command->opcode == WIRE_CLOSE_SESSION && outcome.error == WIRE_OK) {
        outcome.changed_session_id = command->caller.session_id;
    }
    if (outcome.changed_session_id != 0) {
        tell_session(apply, outcome.changed_session_id);
    }
    return pause;
}

/* True if the entry must stop before that session's end, and go on from `bytes_left` in a later turn. */
static bool stops_in_end_of(struct application *apply, int64_t session_id, uint32_t resume_count,
                            size_t bytes_left)
{
    struct machine *machine = apply->machine;
    bool stops = state_end_session_in_part(machine->state, &apply->state, session_id, resume_count,
                                           &apply->ephemerals_left);
    machine->unfinished_write_session_id = stops ? session_id : 0;
    machine->paused_bytes_left = bytes_left;
    return stops;
}

static struct slice rest_of(const struct application *apply, struct slice whole)
{
    return apply->resumes ? slice_from(whole, whole.len - apply->machine->paused_bytes_left) : whole;
}

static int apply_commands(struct application *apply, struct slice commands, const struct origin *origin,
                          bool ours, struct error *err)
{
    struct machine *machine = apply->machine;
    machine->paused = false;
    for (struct reader in = reader_of(commands); in.left > 0;) {
        size_t bytes_left = in.left;
        struct client_command command;
        if (command_decode(&in, &command, err)) {
            return err->code;
        }
        if (command.kind == COMMAND_WRITE && command.opcode == WIRE_CLOSE_SESSION &&
            stops_in_end_of(apply, command.caller.session_id, command.caller.resume_count, bytes_left)) {
            return 0;
        }
        if (apply_command(apply, &command, origin, ours)) {
            machine->paused = true;
            machine->paused_bytes_left = reader_rest(&in).len;
        } else if (machine->unfinished_write_session_id != 0) {
            machine->paused_bytes_left = bytes_left;
            return 0;
        }
    }
    return 0;
}

/* Skipping all but the next batch is what makes a forwarded write happen exactly once, and in order. */
static int apply_batch(struct application *apply, const struct batch *batch, struct error *err)
{
    struct machine *machine = apply->machine;
    struct origin *origin = (struct origin *)machine_origin(machine, batch->server_id);
    if (origin == NULL || origin->incarnation != batch->incarnation) {
        return 0;
    }
    bool ours = apply->listener && batch->server_id == apply->context->server_id &&
                batch->incarnation == apply->context->incarnation;
    if (apply->resumes) {
        return apply_commands(apply, rest_of(apply, batch->commands), origin, ours, err);
    }
    if (batch->sequence != origin->sequence + 1) {
        apply->context->skipped_ours = ours && batch->sequence > origin->sequence;
        apply->context->skipped_attempt = batch->attempt;
        return 0;
    }
    /* Its outcomes would go to clients that asked for something else. */
    if (ours && !slice_equal(batch->commands, apply->context->next_batch)) {
        return error_invalid(err, "it has requests in this server's name that it never sent");
    }
    origin->sequence = batch->sequence;
    return apply_commands(apply, batch->commands, origin, ours, err);
}

static int apply_expiries(struct application *apply, struct reader in, struct error *err)
{
    while (in.left > 0) {
        size_t bytes_left = in.left;
        struct expired_session expiry = expired_session_decode(&in);
        trace(apply,
              &(struct client_command){.caller.session_id = expiry.session_id, .opcode = WIRE_CLOSE_SESSION});
        if (!in.failed && stops_in_end_of(apply, expiry.session_id, expiry.resume_count, bytes_left)) {
            return 0;
        }
        if (!in.failed && state_expire_session(apply->machine->state, &apply->state, expiry.session_id,
                                               expiry.resume_count)) {
            tell_session(apply, expiry.session_id);
        }
    }
    return in.failed ? error_invalid(err, "it is cut short") : 0;
}

static int apply_reaping(struct application *apply, struct reader in, struct error *err)
{
    while (in.left > 0) {
        struct slice path = reader_sized(&in);
        if (path.data) {
            trace(apply, &(struct client_command){.opcode = WIRE_DELETE_CONTAINER});
            (void)state_reap(apply->machine->state, &apply->state, path);
        }
    }
    return in.failed ? error_invalid(err, "it is cut short") : 0;
}

static void apply_reconfig_end(struct application *apply, struct reconfig_end end)
{
    struct machine *machine = apply->machine;
    if (machine->reconfig == NULL) {
        return;
    }
    if (end.member_lines.len > 0) {
        trace(apply, &(struct client_command){.opcode = WIRE_RECONFIG});
        state_set_config(machine->state, &apply->state, end.member_lines);
    }
    if (apply->listener && machine->reconfig->server_id == apply->context->server_id &&
        machine->reconfig->incarnation == apply->context->incarnation) {
        apply->listener->reconfig_ended(apply->listener->arg, end.error);
    }
    free(machine->reconfig);
    machine->reconfig = NULL;
    apply->context->ensemble_changed = true;
}

static int adopt_seed(struct machine *machine, uint64_t digest, struct error *err)
{
    if (machine->seed_loader == NULL) {
        return error_invalid(err, "the log bootstraps the ensemble from a seed that it does not hold");
    }
    struct state *seeded = state_loader_finish(machine->seed_loader, err);
    machine->seed_loader = NULL;
    if (seeded == NULL) {
        return error_wrap(err, "the seed in the log");
    }
    state_free(machine->state);
    machine->state = seeded;
    return state_digest(seeded) == digest ? 0
                                          : error_invalid(err, "the seed in the log is not the one chosen");
}

static bool takes_a_seed(const struct machine *machine)
{
    return machine->ensemble_id == 0 || (machine->version >= VERSION_2 && machine_is_unused(machine));
}

static int apply_bootstrap(struct application *apply, struct bootstrap_entry entry, struct error *err)
{
    struct machine *machine = apply->machine;
    apply->context->bootstrap_ended = true;
    if (entry.zxid_floor < 0) {
        return error_invalid(err, "it is malformed");
    }
    if (machine->ensemble_id != 0) {
        if (!takes_a_seed(machine) || machine->seed_loader == NULL) {
            drop_seed_loader(machine, apply->context); /* A client wrote while the seed was on its way. */
            return 0;
        }
        /* The unused tree's sessions end with it, so no batch that was sent for them may be applied. */
        entry.ensemble_id = machine->ensemble_id;
        entry.zxid_floor = MAX(entry.zxid_floor, seed_next_epoch(state_zxid(machine->state)));
        machine->origin_count = 0;
    }
    if (entry.seed.present && adopt_seed(machine, entry.seed_digest, err)) {
        return err->code;
    }
    drop_seed_loader(machine, apply->context);
    state_bootstrap(machine->state, MAX(entry.zxid_floor, state_zxid(machine->state)));
    machine->ensemble_id = entry.ensemble_id;
    machine->seeded_from = entry.seed;
    apply->context->ensemble_changed = true;
    return 0;
}

static int apply_entry(struct application *apply, const struct entry *entry, struct error *err)
{
    struct machine *machine = apply->machine;
    switch (entry->kind) {
    case ENTRY_REGISTER:
        apply_registration(machine, entry->registration);
        break;
    case ENTRY_BATCH:
        return apply_batch(apply, &entry->batch, err);
    case ENTRY_EXPIRE:
        return apply_expiries(apply, reader_of(rest_of(apply, entry->expiries)), err);
    case ENTRY_REAP:
        return apply_reaping(apply, reader_of(entry->reaped), err);
    case ENTRY_SEED_BEGIN:
        drop_seed_loader(machine, apply->context);
        machine->seed_loader = takes_a_seed(machine) ? state_loader_new() : NULL;
        break;
    case ENTRY_SEED_CHUNK:
        return machine->seed_loader ? state_loader_feed(machine->seed_loader, entry->seed_chunk, err) : 0;
    case ENTRY_BOOTSTRAP:
        return apply_bootstrap(apply, entry->bootstrap, err);
    case ENTRY_RECONFIG_END:
        apply_reconfig_end(apply, entry->reconfig_end);
        break;
    case ENTRY_MEMBERS:
        /* A reconfig that has begun meanwhile will store its own. */
        if (machine->version >= VERSION_2 && machine->reconfig == NULL && entry->member_lines.len > 0) {
            trace(apply, &(struct client_command){.opcode = WIRE_RECONFIG});
            state_set_config(machine->state, &apply->state, entry->member_lines);
            apply->context->ensemble_changed = true;
        }
        break;
    case ENTRY_VERSION:
    case ENTRY_KINDS:
        break;
    }
    return 0;
}

static int apply_payload(struct machine *machine, struct slice payload, struct apply_context *context,
                         struct error *err)
{
    struct entry entry;
    if (entry_decode(payload, &entry, err)) {
        return err->code;
    }
    /* A new leader stamps a lower version until it has applied the earlier entries. */
    machine->version = MAX(machine->version, entry.version);
    struct application apply = {
        machine,
        context,
        context->listener,
        {.time_ms = entry.time_ms, .rules = entry.rules, .has_turns = machine->version >= VERSION_2},
        machine->paused || machine->unfinished_write_session_id != 0,
        context->ephemerals_max ? context->ephemerals_max : SIZE_MAX};
    if (apply.listener) {
        apply.state.observer = apply.listener->node_changed;
        apply.state.over_quota = apply.listener->over_quota;
        apply.state.counter_running_out = apply.listener->counter_running_out;
        apply.state.turn_came = apply.listener->turn_came;
        apply.state.observer_arg = apply.listener->arg;
    } else if (context->tracer) {
        apply.state.observer = context->tracer->node_changed;
        apply.state.observer_arg = context->tracer->arg;
    }
    return apply_entry(&apply, &entry, err);
}

int machine_apply(struct machine *machine, const struct log_entry *entry, struct apply_context *context,
                  struct error *err)
{
    ASSERT(entry->index == machine->applied + !machine->paused);
    machine->applied = entry->index;
    if (entry->type == ENTRY_NO_OP) {
        drop_seed_loader(machine, context); /* The leader that was copying a seed into the log is gone. */
    } else if (entry->type == ENTRY_COMMAND &&
               apply_payload(machine, log_entry_payload(entry), context, err)) {
        return error_wrap(err, "log entry %" PRIu64 " %s", entry->index,
                          err->code == ENOTSUP ? "needs a newer Paddock" : "cannot be applied");
    }
    if (machine->unfinished_write_session_id != 0) {
        machine->applied--;
    } else if (!machine->paused) {
        machine_note_digest(machine);
    }
    return 0;
}

struct applied_digest machine_digest(const struct machine *machine)
{
    return machine->unfinished_write_session_id != 0
               ? machine->digests[machine->applied % DIGESTS_KEPT]
               : (struct applied_digest){machine->applied, state_digest(machine->state),
                                         state_zxid(machine->state)};
}

void machine_note_digest(struct machine *machine)
{
    machine->digests[machine->applied % DIGESTS_KEPT] = machine_digest(machine);
}

bool machine_digest_at(const struct machine *machine, uint64_t index, uint64_t *digest)
{
    const struct applied_digest *kept = &machine->digests[index % DIGESTS_KEPT];
    *digest = kept->digest;
    return index != 0 && kept->index == index;
}
