#include "state/journal.h"

#include "state/snapshot.h"

#include <stdlib.h>

/* Room for more than this is given back after the write that needed it. */
enum { STEPS_KEPT_MAX = 4096 };

enum step_kind { STEP_ADDED, STEP_REMOVED, STEP_REWRITTEN, STEP_CHILD_HISTORY };

struct step {
    enum step_kind kind;
    enum wire_event event; /* 0 for none */
    struct node *node;
    struct node *replaced; /* NULL if it was overwritten in place */
    int64_t old_pzxid;
    int32_t old_children_created;
};

static void record(struct state *state, struct step step)
{
    struct journal *journal = &state->journal;
    if (journal->count == journal->capacity) {
        journal->capacity = 2 * journal->capacity + 8;
        journal->steps = must_realloc(journal->steps, journal->capacity * sizeof step);
    }
    journal->steps[journal->count++] = step;
}

static void reset(struct journal *journal)
{
    journal->count = 0;
    journal->undoable = false;
    journal->ended_session_id = 0;
    if (journal->capacity > STEPS_KEPT_MAX) {
        free(journal->steps);
        *journal = (struct journal){0};
    }
}

void journal_make_undoable(struct state *state)
{
    ASSERT(state->journal.count == 0);
    state->journal.undoable = true;
}

struct node *journal_add(struct state *state, struct node *parent, struct slice name,
                         const struct node_content *content)
{
    snapshot_preserve(&state->snapshot, parent);
    struct node *node = node_new(name, content);
    tree_attach(state, tree_branch(state, parent), node);
    record(state, (struct step){.kind = STEP_ADDED, .event = WIRE_NODE_CREATED, .node = node});
    return node;
}

void journal_remove(struct state *state, struct node *node)
{
    snapshot_preserve(&state->snapshot, node);
    tree_detach(state, node);
    record(state, (struct step){.kind = STEP_REMOVED, .event = WIRE_NODE_DELETED, .node = node});
}

struct node *journal_rewrite(struct state *state, struct node *node, const struct node_content *content,
                             bool announce)
{
    snapshot_preserve(&state->snapshot, node);
    struct step step = {.kind = STEP_REWRITTEN, .event = announce ? WIRE_NODE_DATA_CHANGED : 0, .node = node};
    if (!state->journal.undoable && node_fits(node, content)) {
        tree_overwrite(state, node, content);
    } else {
        step.replaced = node;
        step.node = node_new(node_name(node), content);
        tree_swap(state, node, step.node);
    }
    record(state, step);
    return step.node;
}

void journal_set_child_history(struct state *state, struct node *node, int64_t pzxid,
                               int32_t children_created)
{
    snapshot_preserve(&state->snapshot, node);
    if (state->journal.undoable) {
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
    const struct branch *above = node_above(step->node);
    struct state_change change = {
        .type = step->event,
        .path = node_path(step->node, &state->path_scratch),
        .acl = step->node->acl,
        .parent_acl = (above ? above->node : step->node)->acl,
        .ended_session_id = state->journal.ended_session_id,
        .time_ms = context->time_ms,
        .ephemeral = step->node->kind == STATE_EPHEMERAL,
    };
    context->observer(context->observer_arg, &change);
}

void journal_commit(struct state *state, const struct state_context *context)
{
    state->zxid = journal_zxid(state);
    for (size_t i = 0; context->observer && i < state->journal.count; i++) {
        if (state->journal.steps[i].event) {
            announce(state, context, &state->journal.steps[i]);
        }
    }
    journal_settle(state);
}

void journal_settle(struct state *state)
{
    for (size_t i = 0; i < state->journal.count; i++) {
        const struct step *step = &state->journal.steps[i];
        if (step->kind == STEP_REMOVED) {
            tree_discard(state, step->node);
        } else if (step->replaced) {
            node_free(&state->acls, step->replaced);
        }
    }
    reset(&state->journal);
}

static void undo(struct state *state, const struct step *step)
{
    switch (step->kind) {
    case STEP_ADDED:
        tree_detach(state, step->node);
        tree_discard(state, step->node);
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

void journal_undo(struct state *state)
{
    ASSERT(state->journal.undoable);
    for (size_t i = state->journal.count; i > 0; i--) {
        undo(state, &state->journal.steps[i - 1]);
    }
    reset(&state->journal);
}
