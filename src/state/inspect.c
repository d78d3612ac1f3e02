#include "state/inspect.h"

#include "base/cut.h"
#include "state/session.h"
#include "state/tree.h"

#include <stdlib.h>

static struct state_node describe(const struct node *node, struct slice path)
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
        *node = describe(found, path);
    }
    return found != NULL;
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
        struct state_node described = describe(node, buf_slice(&node_at));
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
            describe(node_of_lifetime(link), node_path(node_of_lifetime(link), &path));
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
        *node = describe(node_of_lifetime(link), node_path(node_of_lifetime(link), path));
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

bool state_may_see(const struct state_node *node, unsigned rules, struct slice identities)
{
    bool may = acl_allows(node->itself->acl, rules, identities, WIRE_PERM_READ);
    for (const struct branch *above = node_above(node->itself); may && above; above = above->parent) {
        may = acl_allows(above->node->acl, rules, identities, WIRE_PERM_READ);
    }
    return may;
}

static int compare_names(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    int order = a->len && b->len ? memcmp(a->data, b->data, MIN(a->len, b->len)) : 0;
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

static int compare_names_backwards(const void *a, const void *b)
{
    return compare_names(b, a);
}

struct state_page state_children_page(const struct state *state, struct slice path,
                                      const struct state_page_request *request, struct slice *names)
{
    const struct node *node = tree_find(state, path);
    size_t limit = node ? MIN(request->limit, node_child_count(node)) : 0;
    struct state_page page = {0};
    if (limit == 0) {
        return page;
    }
    int (*compare)(const void *, const void *) = request->backwards ? compare_names_backwards : compare_names;
    /* Gathers up to two pages, then keeps the first, whose last name rules out most of what follows. */
    struct slice *best = must_alloc(2 * limit * sizeof *best);
    size_t count = 0, skipped = 0;
    bool trimmed = false;
    for (uint32_t i = 0; i < node->branch->child_count; i++) {
        struct slice name = node_name(node->branch->children[i]);
        if (!slice_starts_with(name, request->prefix)) {
            continue;
        }
        page.total++;
        if (request->anchor.len > 0 && compare(&name, &request->anchor) <= 0) {
            skipped++;
        } else if (!trimmed || compare(&name, &best[limit - 1]) < 0) {
            best[count++] = name;
        }
        if (count == 2 * limit) {
            qsort(best, count, sizeof *best, compare);
            count = limit;
            trimmed = true;
        }
    }
    qsort(best, count, sizeof *best, compare);
    page.count = MIN(count, limit);
    page.offset = request->backwards ? page.total - skipped - page.count : skipped;
    for (size_t i = 0; i < page.count; i++) {
        names[i] = best[request->backwards ? page.count - 1 - i : i];
    }
    free(best);
    return page;
}
