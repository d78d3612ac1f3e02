#include "state/undo.h"

#include "state/snapshot.h"
#include "state/ticket.h"

#include <stdlib.h>

/* Room for more than this is given back after the write that needed it. */
enum { STEPS_KEPT_MAX = 4096 };

enum step_kind { STEP_ADDED, STEP_REMOVED, STEP_REWRITTEN, STEP_CHILD_HISTORY };

struct step {
    enum step_kind kind;
    enum wire_event event; /* 0 for none */
    struct node *node;
    struct node *replaced; /* NULL if it was overwritten in place */
    int64_t turn_czxid;    /* of the place in a queue that this step may have given the turn; or 0 */
    int64_t old_pzxid;
    int32_t old_children_created;
};

static void record(struct state *state, struct step step)
{
    struct undo_log *undo = &state->undo;
    if (undo->count == undo->capacity) {
        undo->capacity = 2 * undo->capacity + 8;
        undo->steps = must_realloc(undo->steps, undo->capacity * sizeof step);
    }
    undo->steps[undo->count++] = step;
}

static void reset(struct undo_log *undo)
{
    undo->count = 0;
    undo->undoable = false;
    undo->ended_session_id = 0;
    if (undo->capacity > STEPS_KEPT_MAX) {
        free(undo->steps);
        *undo = (struct undo_log){0};
    }
}

void txn_make_undoable(struct state *state)
{
    ASSERT(state->undo.count == 0);
    state->undo.undoable = true;
}

struct node *txn_add(struct state *state, struct node *parent, struct slice name,
                     const struct node_content *content)
{
    snapshot_preserve(&state->snapshot, parent);
    struct node *node = node_new(name, content);
    tree_attach(state, tree_branch(state, parent), node);
    record(state, (struct step){.kind = STEP_ADDED,
                                .event = WIRE_NODE_CREATED,
                                .node = node,
                                .turn_czxid = tickets_turn_after(parent->branch, node, true)});
    return node;
}

void txn_remove(struct state *state, struct node *node)
{
    snapshot_preserve(&state->snapshot, node);
    tree_detach(state, node);
    record(state, (struct step){.kind = STEP_REMOVED,
                                .event = WIRE_NODE_DELETED,
                                .node = node,
                                .turn_czxid = tickets_turn_after(node_above(node), node, false)});
}

struct node *txn_rewrite(struct state *state, struct node *node, const struct node_content *content,
                         bool announce)
{
    snapshot_preserve(&state->snapshot, node);
    struct step step = {.kind = STEP_REWRITTEN, .event = announce ? WIRE_NODE_DATA_CHANGED : 0, .node = node};
    if (!state->undo.undoable && node_fits(node, content)) {
        tree_overwrite(state, node, content);
    } else {
        step.replaced = node;
        step.node = node_new(node_name(node), content);
        tree_swap(state, node, step.node);
    }
    record(state, step);
    return step.node;
}

void txn_set_child_history(struct state *state, struct node *node, int64_t pzxid, int32_t children_created)
{
    snapshot_preserve(&state->snapshot, node);
    if (state->undo.undoable) {
        const struct branch *branch = tree_branch(state, node);
        record(state, (struct step){.kind = STEP_CHILD_HISTORY,
                                    .node = node,
                                    .old_pzxid = branch->pzxid,
                                    .old_children_created = branch->children_created});
    }
    tree_set_child_history(state, node, pzxid, children_created);
}

/* No write both changes an ACL and has events, so the ACLs found here are those of the step's time. */
static void announce(struct state *state, const struct state_context *context, const struct step *step)
{
    struct branch *above = node_above(step->node);
    struct state_change change = {
        .type = step->event,
        .path = node_path(step->node, &state->changed_path),
        .acl = step->node->acl,
        .parent_acl = (above ? above->node : step->node)->acl,
        .ended_session_id = state->undo.ended_session_id,
        .time_ms = context->time_ms,
        .data_bytes = step->node->data_bytes,
        .ephemeral = step->node->kind == STATE_EPHEMERAL,
        .ticket_czxid = step->node->is_ticket ? step->node->czxid : 0,
        .node = step->node,
    };
    context->observer(context->observer_arg, &change);
    /* Of several steps in one queue, only the last leaves that place the first. In a subtree that is half
     * deleted, the first is about to go too. */
    bool may_give = step->turn_czxid != 0 && context->turn_came && state->half_deleted.len == 0;
    const struct node *first = may_give ? tickets_first(above) : NULL;
    if (first && first->czxid == step->turn_czxid && !ticket_is_held_up(first) &&
        node_lifetime(first)->owner_or_ttl != state->undo.ended_session_id) {
        context->turn_came(context->observer_arg, node_path(first, &state->changed_path));
    }
}

void txn_commit(struct state *state, const struct state_context *context)
{
    state->zxid = txn_zxid(state);
    for (size_t i = 0; context->observer && i < state->undo.count; i++) {
        if (state->undo.steps[i].event) {
            announce(state, context, &state->undo.steps[i]);
        }
    }
    txn_settle(state);
}

static void discard(struct state *state, struct node *node)
{
    snapshot_forget_branch(&state->snapshot, node);
    tree_discard(state, node);
}

void txn_settle(struct state *state)
{
    for (size_t i = 0; i < state->undo.count; i++) {
        const struct step *step = &state->undo.steps[i];
        if (step->kind == STEP_REMOVED) {
            discard(state, step->node);
        } else if (step->replaced) {
            node_free(&state->acls, step->replaced);
        }
    }
    reset(&state->undo);
}

static void undo_step(struct state *state, const struct step *step)
{
    switch (step->kind) {
    case STEP_ADDED:
        tree_detach(state, step->node);
        discard(state, step->node);
        break;
    case STEP_REMOVED:
        tree_attach(state, node_above(step->node), step->node);
        break;
    case STEP_REWRITTEN:
        tree_swap(state, step->node, step->replaced);
        node_free(&state->acls, step->node);
        break;
    case STEP_CHILD_HISTORY:
        tree_set_child_history(state, step->node, step->old_pzxid, step->old_children_created);
        break;
    }
}

void txn_undo(struct state *state)
{
    ASSERT(state->undo.undoable);
    for (size_t i = state->undo.count; i > 0; i--) {
        undo_step(state, &state->undo.steps[i - 1]);
    }
    reset(&state->undo);
}
