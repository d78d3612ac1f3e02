/* deleteSubtree. All is checked first, so the deletes cannot fail, and need no undoing. A large one goes in
 * parts that share a zxid, as the end of a session does.
 *
 * Siblings lie in another order on each server. The outcome does not depend on it. */
#include "state/session.h"
#include "state/undo.h"
#include "state/write.h"

/* Each costs about as much as deleting a node: so many bytes of its path, and so many nodes to check. */
enum { PATH_BYTES_A_NODE = 128, CHECKS_A_NODE = 16 };

struct permit {
    unsigned rules;
    struct slice identities;
    const struct acl *known; /* the last that was found to allow it */
};

/* What deleting the children one by one would take: their names, and the right. */
static bool may_empty(struct permit *permit, const struct node *node)
{
    if (node_child_count(node) > 0 && node->acl != permit->known) {
        if (!acl_allows(node->acl, permit->rules, permit->identities, WIRE_PERM_READ) ||
            !acl_allows(node->acl, permit->rules, permit->identities, WIRE_PERM_DELETE)) {
            return false;
        }
        permit->known = node->acl;
    }
    return true;
}

/* As tree_next, but it passes over a node's children if none has any of its own. */
static const struct node *next_to_check(const struct node *top, const struct node *node)
{
    bool has_only_leaves = node->has_branch && node->branch->descendants == node->branch->child_count;
    return has_only_leaves ? tree_next_after(top, node) : tree_next(top, node);
}

/* A refusal by an ACL comes before one for the paths' length, so that the order of the walk cannot show. */
static enum wire_error check_below(struct permit permit, const struct node *top, size_t *budget)
{
    if (!may_empty(&permit, top)) {
        return WIRE_NO_AUTH;
    }
    if (top->branch->descendants >= WIRE_SUBTREE_NODES_MAX) {
        return WIRE_TOO_LARGE;
    }
    *budget -= MIN(*budget, top->branch->descendants / CHECKS_A_NODE);
    uint64_t path_bytes = 0;
    for (const struct node *node = top; node; node = next_to_check(top, node)) {
        if (!may_empty(&permit, node)) {
            return WIRE_NO_AUTH;
        }
        if (node->has_branch) {
            const struct branch *branch = node->branch;
            path_bytes += branch->child_count * (branch->path_bytes + 1) + branch->child_name_bytes;
        }
    }
    return path_bytes > WIRE_SUBTREE_PATH_BYTES_MAX ? WIRE_TOO_LARGE : WIRE_OK;
}

static enum wire_error check(struct state *state, unsigned rules, const struct state_caller *caller,
                             const struct wire_request *request, size_t *budget)
{
    struct node *top;
    enum wire_error error = write_find_deletable(state, rules, caller, request, &top);
    if (error != WIRE_OK) {
        return error;
    }
    if (request->czxid != 0 && request->czxid != top->czxid) {
        return WIRE_BAD_VERSION;
    }
    return node_child_count(top) == 0
               ? WIRE_OK
               : check_below((struct permit){rules, .identities = caller->identities}, top, budget);
}

/* The last child goes first, which moves no other. True once the top itself is gone. */
static bool remove_some(struct state *state, struct node *top, size_t *budget)
{
    struct quota_bill bill = {0};
    struct node *node = top;
    while (node && *budget > 0) {
        while (node_child_count(node) > 0) {
            node = node->branch->children[node->branch->child_count - 1];
        }
        *budget -= MIN(*budget, 1 + node_path_bytes(node) / PATH_BYTES_A_NODE);
        write_remove_node(state, node, &bill);
        node = node == top ? NULL : node_above(node)->node;
    }
    quota_settle(state, &bill);
    return node == NULL;
}

bool state_delete_subtree(struct state *state, const struct state_context *context,
                          const struct state_caller *caller, struct slice body, size_t *budget,
                          enum wire_error *error)
{
    struct reader in = reader_of(body);
    struct wire_request request;
    wire_read_request(&in, WIRE_DELETE_SUBTREE, &request);
    *error = session_check_owner(session_find(state, caller->session_id), caller);
    if (*error == WIRE_OK && state->half_deleted.len == 0) {
        if (*budget == 0) { /* Or a run of refusals would each take their walk in this one turn. */
            return false;
        }
        *error = in.failed ? WIRE_MARSHALLING_ERROR : check(state, context->rules, caller, &request, budget);
    }
    if (*error != WIRE_OK) {
        return true;
    }
    bool is_gone = remove_some(state, tree_find(state, request.path), budget);
    state->half_deleted.len = 0;
    buf_put_slice(&state->half_deleted, is_gone ? SLICE_NULL : request.path);
    txn_commit(state, context);
    state->zxid -= !is_gone; /* The last part takes it. */
    return is_gone;
}
