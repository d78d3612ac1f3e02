#include "state/import.h"

#include "state/quota.h"
#include "state/session.h"
#include "state/undo.h"
#include "wire/path.h"

void state_import_session(struct state *state, const struct state_session *session)
{
    ASSERT(session->id != 0);
    session_put(state, session);
    state->last_session_number = MAX(state->last_session_number, (uint64_t)session->id & SESSION_NUMBER_MASK);
}

void state_import_session_end(struct state *state, int64_t id, int64_t zxid)
{
    struct session *session = session_find(state, id);
    if (session == NULL) {
        return;
    }
    while (!list_empty(&session->ephemerals)) {
        struct node *node = node_of_lifetime(session->ephemerals.first);
        struct branch *above = node_above(node);
        txn_remove(state, node);
        txn_set_child_history(state, above->node, MAX(above->pzxid, zxid), above->children_created);
        txn_settle(state);
    }
    session_remove(state, session);
}

static const char *fault_of(const struct state *state, const struct state_node *given,
                            const struct node *parent, const struct node *present)
{
    if (!acl_well_formed(given->acl)) {
        return "its ACL is malformed";
    }
    if (present && state_is_system_node(state, present)) {
        return given->stored.kind == STATE_PERSISTENT ? NULL : "a system node must be persistent";
    }
    if (present && node_child_count(present) > 0 && given->stored.kind == STATE_EPHEMERAL) {
        return "it is ephemeral and has children";
    }
    if (!slice_starts_with(given->path, SLICE_LITERAL("/")) ||
        slice_starts_with(given->path, SLICE_LITERAL("//"))) {
        return "its path is not valid";
    }
    return tree_fault(state, parent, wire_path_name(given->path), &given->stored);
}

void state_import_zxid(struct state *state, int64_t zxid)
{
    state->zxid = zxid;
}

static void settle(struct state *state, const struct state_context *live, struct node *node,
                   struct quota_usage change)
{
    if (live == NULL) {
        txn_settle(state);
        return;
    }
    if (change.count != 0 || change.bytes != 0) {
        quota_charge(state, node, change);
    }
    if (change.count > 0) {
        quota_recount(state, node);
    }
    state->zxid--; /* The commit takes it again. */
    txn_commit(state, live);
}

int state_import_node(struct state *state, const struct state_context *live, const struct state_node *node,
                      struct error *err)
{
    struct node *parent = tree_find(state, wire_path_parent(node->path));
    struct node *stored = tree_find(state, node->path);
    const char *fault = fault_of(state, node, parent, stored);
    if (fault) {
        return error_invalid(err, "node %.*s: %s", SLICE_ARGS(node->path), fault);
    }
    struct node_content content = {node->data, acl_intern(&state->acls, node->acl), node->stored};
    struct quota_usage change = {stored == NULL, (int64_t)node->data.len - (stored ? stored->data_bytes : 0)};
    bool has_new_data = stored && (node_stat(stored).mzxid != node->stored.mzxid ||
                                   node_stat(stored).version != node->stored.version);
    stored = stored ? txn_rewrite(state, stored, &content, has_new_data)
                    : txn_add(state, parent, wire_path_name(node->path), &content);
    acl_release(&state->acls, content.acl);
    txn_set_child_history(state, stored, content.stored.pzxid, content.stored.children_created);
    settle(state, live, stored, change);
    return 0;
}

void state_import_child_history(struct state *state, struct slice path, int64_t pzxid,
                                int32_t children_created)
{
    struct node *node = tree_find(state, path);
    ASSERT(node != NULL);
    txn_set_child_history(state, node, pzxid, children_created);
}

bool state_import_delete(struct state *state, const struct state_context *live, struct slice path)
{
    struct node *top = tree_find(state, path);
    if (top == NULL || state_is_system_node(state, top)) {
        return false;
    }
    for (struct node *node = top, *parent; node; node = parent) {
        while (node_child_count(node) > 0) {
            node = node->branch->children[0];
        }
        parent = node == top ? NULL : node_above(node)->node;
        txn_remove(state, node);
        settle(state, live, node, (struct quota_usage){-1, -(int64_t)node->data_bytes});
    }
    return true;
}

void state_import_finish(struct state *state, int64_t zxid)
{
    /* A node that a recount replaces keeps its place, so the walk can resume there until the txn ends. */
    const struct node *top = state->quotas->node;
    for (struct node *node = tree_next(top, top); node; node = tree_next(top, node)) {
        quota_recount(state, node);
    }
    txn_settle(state);
    state->zxid = zxid;
}
