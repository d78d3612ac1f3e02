#include "state/inspect.h"

#include "base/cut.h"
#include "state/session.h"
#include "state/tree.h"

struct state_node state_node_of(const struct node *node, struct slice path)
{
    struct node_content content = node_content(node);
    return (struct state_node){
        .path = path,
        .data = content.data,
        .acl = acl_encoded(content.acl),
        .stored = content.stored,
        .stat = node_stat(node),
        .descendants = node->has_branch ? node->branch->descendants : 0,
        .descendant_data_bytes = node->has_branch ? node->branch->descendant_data_bytes : 0,
        .itself = node,
    };
}

bool state_inspect(const struct state *state, struct slice path, struct state_node *node)
{
    const struct node *found = tree_find(state, path);
    if (found) {
        *node = state_node_of(found, path);
    }
    return found != NULL;
}

void state_inspect_child(const struct state *state, const struct state_node *parent, struct slice name,
                         struct state_node *child)
{
    *child = state_node_of(tree_child(state, parent->itself, name), name);
}

bool state_each_node(const struct state *state, struct slice path, state_node_visitor visit, void *arg)
{
    const struct node *top = tree_find(state, path), *node = top;
    struct buf node_at = {0};
    for (; node; node = tree_next(top, node)) {
        if (node == top) {
            node_path(top, &node_at);
        } else { /* The last node's path begins with this one's parent's. */
            node_at.len = node_above(node)->path_bytes;
            buf_put_u8(&node_at, '/');
            buf_put_slice(&node_at, node_name(node));
        }
        struct state_node described = state_node_of(node, buf_slice(&node_at));
        if (!visit(arg, &described)) {
            break;
        }
    }
    buf_free(&node_at);
    return node == NULL;
}

bool state_each_ephemeral(const struct state *state, int64_t session_id, state_node_visitor visit, void *arg)
{
    const struct session *session = session_find(state, session_id);
    const struct list_link *link = session ? session->ephemerals.first : NULL;
    struct buf path = {0};
    for (; link; link = link->next) {
        struct state_node described =
            state_node_of(node_of_lifetime(link), node_path(node_of_lifetime(link), &path));
        if (!visit(arg, &described)) {
            break;
        }
    }
    buf_free(&path);
    return link == NULL;
}

void state_walk_ephemerals(struct state *state, int64_t session_id, struct list_cursor *cursor)
{
    const struct session *session = session_find(state, session_id);
    list_cursor_open(cursor, &state->ephemeral_cursors, session ? &session->ephemerals : &(struct list){0});
}

bool state_next_ephemeral(struct list_cursor *cursor, struct buf *path, struct state_node *node)
{
    const struct list_link *link = list_cursor_take(cursor);
    if (link) {
        *node = state_node_of(node_of_lifetime(link), node_path(node_of_lifetime(link), path));
    }
    return link != NULL;
}

size_t state_ephemeral_count(const struct state *state, int64_t session_id)
{
    const struct session *session = session_find(state, session_id);
    return session ? session->ephemeral_count : 0;
}

bool state_may_list_above(const struct state *state, unsigned rules, struct slice identities,
                          struct slice path)
{
    const struct node *node = state->root->node;
    for (struct slice rest = slice_from(path, MIN(path.len, 1)); node && rest.len > 0;) {
        if (!acl_allows(node->acl, rules, identities, WIRE_PERM_READ)) {
            return false;
        }
        struct slice name = slice_cut(&rest, '/');
        node = rest.len > 0 ? tree_child(state, node, name) : NULL;
    }
    return true;
}

bool state_may_read(const struct state_node *node, unsigned rules, struct slice identities)
{
    return acl_allows(node->itself->acl, rules, identities, WIRE_PERM_READ);
}

bool state_may_administer(const struct state_node *node, unsigned rules, struct slice identities)
{
    return acl_allows(node->itself->acl, rules, identities, WIRE_PERM_ADMIN);
}

bool state_may_find(const struct state_node *node, struct slice top, unsigned rules, struct slice identities)
{
    size_t top_bytes = top.len > 1 ? top.len : 0;
    bool may = true;
    for (const struct branch *above = node_above(node->itself);
         may && above && above->path_bytes >= top_bytes; above = above->parent) {
        may = acl_allows(above->node->acl, rules, identities, WIRE_PERM_READ);
    }
    return may;
}

bool state_may_see(const struct state_node *node, unsigned rules, struct slice identities)
{
    return state_may_read(node, rules, identities) &&
           state_may_find(node, SLICE_LITERAL("/"), rules, identities);
}

struct slice state_visible_part(const struct state *state, unsigned rules, struct slice identities,
                                struct slice path)
{
    struct slice visible = SLICE_LITERAL("/"), rest = slice_from(path, MIN(path.len, 1)), name = SLICE_NULL;
    for (const struct node *node = state->root->node;
         node && acl_allows(node->acl, rules, identities, WIRE_PERM_READ);) {
        visible = name.data ? slice_of(path.data, (size_t)(name.data - path.data) + name.len) : visible;
        name = slice_cut(&rest, '/');
        node = name.len > 0 ? tree_child(state, node, name) : NULL;
    }
    return visible;
}
