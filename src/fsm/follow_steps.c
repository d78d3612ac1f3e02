/* While the ensemble follows, Apache decides every write, and the log only carries what it has committed. Any
 * server may propose a step, so two may propose the same transaction: the second is passed over. */
#include "fsm/follow_steps.h"

#include "apache/replay.h"
#include "base/log.h"
#include "state/import.h"

#include <inttypes.h>

struct step {
    struct machine *machine;
    struct followed *followed;
    const struct state_context *live;
    struct apply_context *context;
    size_t *ephemerals_left;
    struct outcome *outcome;
};

static void drop_copy(const struct step *step)
{
    state_trash_add(step->context->trash, state_loader_abandon(step->machine->seed_loader));
    step->machine->seed_loader = NULL;
}

static void note_voters(const struct step *step)
{
    struct state_node config;
    struct members members = {0};
    struct weights weights = {0};
    struct error ignored;
    (void)state_inspect(step->machine->state, SLICE_LITERAL("/zookeeper/config"), &config);
    bool is_sound = weights_parse(config.data, &members, &weights, &ignored) == 0;
    struct weights voters = followed_voters(&members, &weights);
    step->followed->voters_hash = is_sound ? followed_voters_hash(&voters) : 0;
}

static void note_difference(const struct step *step, int64_t zxid, const char *how)
{
    step->followed->differences++;
    if (step->context->listener) {
        log_error("after zxid 0x%" PRIx64 " the tree differs from Apache's: %s", (uint64_t)zxid, how);
    }
}

static void answer(const struct step *step, const struct transaction *transaction, enum wire_error error)
{
    struct machine *machine = step->machine;
    struct outcome *outcome = step->outcome;
    struct reader body = reader_of(transaction->body);
    struct wire_stat stat;
    /* Release 3.4 has no create2, and was sent a create. */
    if (outcome->command->opcode == WIRE_CREATE2 && transaction->type == WIRE_CREATE &&
        state_stat(machine->state, reader_sized(&body), &stat)) {
        wire_put_stat(&machine->reply, &stat);
    }
    outcome->error = error;
    if (transaction->type == WIRE_CREATE_SESSION) {
        outcome->session = state_find_session(machine->state, transaction->session_id);
    }
}

/* One from a cut-over's tail is applied whole, and nobody is answered. */
static void apply_transaction(const struct step *step, const struct transaction *transaction, bool is_of_tail)
{
    struct machine *machine = step->machine;
    struct followed *followed = step->followed;
    const struct apply_context *context = step->context;
    bool may_answer = !is_of_tail && context->claim;
    bool may_stop = !is_of_tail && transaction->type == WIRE_CLOSE_SESSION && transaction->session_id != 0;
    int64_t zxid_before = state_zxid(machine->state);
    struct state_context live = *step->live;
    live.time_ms = transaction->time_ms;
    struct replay replay = {machine->state,
                            .own_digest = followed->digest,
                            .live = &live,
                            .reply = may_answer ? &machine->reply : NULL,
                            .budget = may_stop ? step->ephemerals_left : NULL,
                            .place = machine->followed_end};
    struct error err;
    if (context->tracer) {
        context->tracer->write_comes(context->tracer->arg,
                                     &(struct write_source){transaction->time_ms,
                                                            {.session_id = transaction->session_id},
                                                            transaction->type,
                                                            transaction->body,
                                                            transaction->zxid});
    }
    state_import_zxid(machine->state, transaction->zxid);
    int rc = replay_apply(&replay, transaction, &err);
    machine->followed_end = replay.place;
    machine->unfinished_write_session_id = replay.has_stopped ? transaction->session_id : 0;
    if (replay.has_stopped) {
        followed->digest = replay.own_digest;
        state_import_zxid(machine->state, zxid_before); /* The last part takes it. */
        return;
    }
    if (rc != 0) {
        note_difference(step, transaction->zxid, err.text);
        replay.error = WIRE_SYSTEM_ERROR;
    } else if (replay.digest_zxid != 0 && replay.digest != replay.own_digest) {
        note_difference(step, transaction->zxid, "the digests are not the same");
    }
    /* Going on from Apache's sum counts each difference once. */
    followed->digest = replay.digest_zxid != 0 ? replay.digest : replay.own_digest;
    followed->digests_compared += replay.digest_zxid != 0;
    if (transaction->type == WIRE_RECONFIG) {
        note_voters(step);
    } else if (transaction->type == WIRE_CREATE_SESSION || transaction->type == WIRE_CLOSE_SESSION) {
        step->outcome->changed_session_id = transaction->session_id;
    }
    step->outcome->command = may_answer ? context->claim(context->claim_arg, transaction) : NULL;
    if (step->outcome->command) {
        answer(step, transaction, replay.error);
    }
}

static void take_transaction(const struct step *step, struct reader in)
{
    int64_t previous = reader_i64(&in), zxid = state_zxid(step->machine->state);
    struct transaction transaction;
    if (step->followed->stage == FOLLOW_FOLLOWING && transaction_decode(reader_rest(&in), &transaction) &&
        previous <= zxid && zxid < transaction.zxid) {
        drop_copy(step); /* It is not needed after all, and would hold snapshots up. */
        apply_transaction(step, &transaction, false);
    }
}

static bool takes_a_copy(const struct step *step)
{
    return step->followed->stage == FOLLOW_FOLLOWING ||
           (step->followed->stage == FOLLOW_NEVER && machine_is_unused(step->machine));
}

static bool has_copy(const struct step *step, uint64_t id)
{
    return step->machine->seed_loader && step->followed->copy_id == id;
}

/* Every server then registers again, as for a late seed, so no batch for the old tree is applied. */
static bool adopt_copy(const struct step *step, uint64_t id)
{
    struct machine *machine = step->machine;
    if (!has_copy(step, id)) {
        return false;
    }
    struct state *copy = state_loader_finish(machine->seed_loader, &(struct error){0});
    machine->seed_loader = NULL;
    if (copy == NULL || !takes_a_copy(step) ||
        (step->followed->stage == FOLLOW_FOLLOWING && state_zxid(copy) < state_zxid(machine->state))) {
        state_trash_add(step->context->trash, copy);
        return false;
    }
    state_trash_add(step->context->trash, machine->state);
    machine->state = copy;
    machine->seeded_from =
        (struct seed_rank){true, (uint64_t)apache_epoch_of(state_zxid(copy)), (uint64_t)state_zxid(copy)};
    machine->origin_count = 0;
    step->context->bootstrap_ended = step->context->ensemble_changed = true;
    step->followed->stage = FOLLOW_FOLLOWING;
    note_voters(step);
    return true;
}

static void take_copy_step(const struct step *step, enum follow_step kind, struct reader in)
{
    uint64_t id = reader_u64(&in);
    if (kind == FOLLOW_STEP_COPY_BEGIN && takes_a_copy(step)) {
        drop_copy(step);
        step->machine->seed_loader = state_loader_new();
        step->followed->copy_id = id;
    } else if (kind == FOLLOW_STEP_COPY_CHUNK && has_copy(step, id) &&
               state_loader_feed(step->machine->seed_loader, reader_rest(&in), &(struct error){0})) {
        drop_copy(step);
    } else if (kind == FOLLOW_STEP_COPY_END && adopt_copy(step, id)) {
        step->followed->digest = reader_u64(&in);
    }
}

static void take_fence(const struct step *step, struct reader in)
{
    struct followed *followed = step->followed;
    struct fence fence = fence_decode(&in);
    struct fence *known = (struct fence *)followed_fence(followed, fence.apache_id);
    if (!in.failed && followed->stage == FOLLOW_FOLLOWING && (known || followed->fence_count < MEMBERS_MAX)) {
        *(known ? known : &followed->fences[followed->fence_count++]) = fence;
    }
}

static bool apply_tail(const struct step *step, const struct fence *best, struct slice tail)
{
    if (!fence_tail_fits(best, state_zxid(step->machine->state), tail)) {
        return false;
    }
    struct transaction transaction;
    for (struct reader in = reader_of(tail); transaction_decode(reader_sized(&in), &transaction);) {
        if (transaction.zxid == state_zxid(step->machine->state) + 1) {
            apply_transaction(step, &transaction, true);
        }
    }
    return true;
}

static void cut_over(const struct step *step, struct reader in)
{
    struct followed *followed = step->followed;
    uint64_t copy_id = reader_u64(&in), apache_id = reader_u64(&in);
    struct weights voters;
    weights_decode(&in, &voters);
    if (in.failed || !followed_may_cut_over(followed, &voters, apache_id) ||
        !(copy_id != 0 ? adopt_copy(step, copy_id)
                       : apply_tail(step, followed_fence(followed, apache_id), reader_rest(&in)))) {
        return;
    }
    int64_t highest = state_zxid(step->machine->state);
    for (size_t i = 0; i < followed->fence_count; i++) {
        highest = MAX(highest, followed->fences[i].accepted_epoch << APACHE_EPOCH_SHIFT);
    }
    drop_copy(step);
    state_bootstrap(step->machine->state, seed_next_epoch(highest));
    followed->stage = FOLLOW_CUT_OVER;
}

void follow_step_apply(struct machine *machine, const struct client_command *step,
                       const struct state_context *live, struct apply_context *context,
                       size_t *ephemerals_left, struct outcome *outcome)
{
    const struct step applying = {machine, &machine->followed, live, context, ephemerals_left, outcome};
    struct reader in = reader_of(step->body);
    outcome->command = NULL;
    switch ((enum follow_step)step->opcode) {
    case FOLLOW_STEP_TRANSACTION:
        take_transaction(&applying, in);
        break;
    case FOLLOW_STEP_FENCE:
        take_fence(&applying, in);
        break;
    case FOLLOW_STEP_CUT_OVER:
        cut_over(&applying, in);
        break;
    default:
        take_copy_step(&applying, (enum follow_step)step->opcode, in);
    }
}
