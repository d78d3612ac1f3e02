#include "state/tree.h"

#include "base/cut.h"
#include "state/hash.h"
#include "state/session.h"
#include "state/sorted.h"
#include "state/ticket.h"

#include <stdlib.h>

enum { CHILD_CAPACITY_MIN = 3 };

static bool has_path(const struct node *node, struct slice path)
{
    if (node_path_bytes(node) != path.len) {
        return false;
    }
    for (const struct branch *above; (above = node_above(node)); node = above->node) {
        const uint8_t *part = path.data + above->path_bytes;
        if (part[0] != '/' || memcmp(part + 1, node->tail, node->name_bytes) != 0) {
            return false;
        }
    }
    return true;
}

static uint64_t path_hash(const struct state *state, struct slice path)
{
    uint64_t hash = state->root->node->link.hash;
    for (struct slice rest = slice_from(path, 1); rest.len > 0;) {
        hash = hash_bytes(slice_cut(&rest, '/'), hash);
    }
    return hash;
}

struct node *tree_find(const struct state *state, struct slice path)
{
    if (path.len == 0 || (path.len == 1 && path.data[0] == '/')) {
        return state->root->node;
    }
    uint64_t hash = path_hash(state, path);
    for (struct table_link *link = table_first(&state->nodes, hash); link; link = table_next(link)) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        if (has_path(node, path)) {
            return node;
        }
    }
    return NULL;
}

struct node *tree_child(const struct state *state, const struct node *parent, struct slice name)
{
    if (node_child_count(parent) == 0) {
        return NULL;
    }
    uint64_t hash = node_hash(parent, name);
    for (struct table_link *link = table_first(&state->nodes, hash); link; link = table_next(link)) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        if (node_above(node) == parent->branch && slice_equal(node_name(node), name)) {
            return node;
        }
    }
    return NULL;
}

struct node *tree_next(const struct node *top, const struct node *node)
{
    return node_child_count(node) > 0 ? node->branch->children[0] : tree_next_after(top, node);
}

struct node *tree_next_after(const struct node *top, const struct node *node)
{
    while (node != top) {
        const struct branch *above = node_above(node);
        if (node->position + 1 < above->child_count) {
            return above->children[node->position + 1];
        }
        node = above->node;
    }
    return NULL;
}

const char *tree_fault(const struct state *state, const struct node *parent, struct slice name,
                       const struct state_stored_stat *stored)
{
    if (parent == NULL) {
        return "its parent is missing";
    }
    if (parent->kind == STATE_EPHEMERAL) {
        return "its parent is ephemeral";
    }
    /* Looser than the protocol's rule, since old releases of ZooKeeper stored names that it now refuses. */
    if (name.len == 0 || memchr(name.data, '/', name.len) || memchr(name.data, '\0', name.len)) {
        return "its name is not valid";
    }
    if (stored->kind == STATE_EPHEMERAL && session_find(state, stored->session_id) == NULL) {
        return "its session is missing";
    }
    if (stored->kind == STATE_TTL && (stored->ttl_ms <= 0 || stored->ttl_ms > WIRE_TTL_MS_MAX)) {
        return "its TTL is out of range";
    }
    return NULL;
}

struct branch *tree_branch(struct state *state, struct node *node)
{
    if (!node->has_branch) {
        struct branch *branch =
            MUST_NEW(struct branch, .node = node, .parent = node->branch, .pzxid = node->czxid,
                     .path_bytes = node->branch ? node_path_bytes(node) : 0);
        list_append(&state->branches, &branch->link);
        state->node_bytes += sizeof *branch;
        node->branch = branch;
        node->has_branch = true;
    }
    return node->branch;
}

void tree_set_child_history(struct state *state, struct node *node, int64_t pzxid, int32_t children_created)
{
    if (node->has_branch ? pzxid != node->branch->pzxid || children_created != node->branch->children_created
                         : pzxid != node->czxid || children_created != 0) {
        struct branch *branch = tree_branch(state, node);
        state->digest_sum -= branch_digest(branch);
        int32_t counter_before = branch_counter(branch);
        branch->pzxid = pzxid;
        branch->children_created = children_created;
        if (state->highest_counter == branch && branch_counter(branch) < counter_before) {
            state->highest_counter = NULL;
        } else if (state->highest_counter &&
                   branch_counter(branch) > branch_counter(state->highest_counter)) {
            state->highest_counter = branch;
        }
        state->digest_sum += branch_digest(branch);
    }
}

static uint64_t digest_share(const struct node *node)
{
    return node_digest(node) + (node->has_branch ? branch_digest(node->branch) : 0);
}

static void count_in(struct state *state, const struct node *node)
{
    state->digest_sum += digest_share(node);
    state->node_bytes += node_memory_bytes(node);
    state->path_and_data_bytes += node_path_bytes(node) + node->data_bytes;
}

static void count_out(struct state *state, const struct node *node)
{
    state->digest_sum -= digest_share(node);
    state->node_bytes -= node_memory_bytes(node);
    state->path_and_data_bytes -= node_path_bytes(node) + node->data_bytes;
}

static void add_to_ancestors(const struct node *node, int nodes, int64_t data_bytes)
{
    if (nodes == 0 && data_bytes == 0) {
        return;
    }
    for (struct branch *above = node_above(node); above; above = above->parent) {
        above->descendants += (uint64_t)nodes;
        above->descendant_data_bytes += (uint64_t)data_bytes;
    }
}

/* An ephemeral goes just before the one that it `replaces`, if any, so that no cursor misses it. */
static void list_by_lifetime(struct state *state, const struct node *node, const struct node *replaces)
{
    if (node->kind == STATE_EPHEMERAL) {
        struct session *session = session_find(state, node_lifetime(node)->owner_or_ttl);
        bool stays = replaces && replaces->kind == STATE_EPHEMERAL &&
                     node_lifetime(replaces)->owner_or_ttl == session->shown.id;
        list_insert_after(&session->ephemerals,
                          stays ? node_lifetime(replaces)->link.previous : session->ephemerals.last,
                          &node_lifetime(node)->link);
        session->ephemeral_count++;
        session->ephemeral_path_bytes += node_path_bytes(node);
        state->ephemeral_count++;
        node_above(node)->ephemeral_count++;
    } else if (node->kind != STATE_PERSISTENT) {
        list_append(&state->reapable, &node_lifetime(node)->link);
        state->reapable_count++;
    }
}

static void unlist_by_lifetime(struct state *state, const struct node *node)
{
    if (node->kind == STATE_EPHEMERAL) {
        struct session *session = session_find(state, node_lifetime(node)->owner_or_ttl);
        list_remove_past(&state->ephemeral_cursors, &session->ephemerals, &node_lifetime(node)->link);
        session->ephemeral_count--;
        session->ephemeral_path_bytes -= node_path_bytes(node);
        state->ephemeral_count--;
        node_above(node)->ephemeral_count--;
    } else if (node->kind != STATE_PERSISTENT) {
        struct list_link *link = &node_lifetime(node)->link;
        if (state->reap_next == link) {
            state->reap_next = link->next;
        }
        list_remove(&state->reapable, link);
        state->reapable_count--;
    }
}

static void resize_children(struct branch *branch, uint32_t capacity)
{
    branch->children = must_realloc(branch->children, capacity * sizeof(struct node *));
    branch->child_capacity = capacity;
}

void tree_plant_root(struct state *state, struct node *root)
{
    root->snapshot_epoch = state->snapshot.epoch;
    state->root = tree_branch(state, root);
    count_in(state, root);
}

void tree_attach_unsummed(struct state *state, struct branch *above, struct node *node)
{
    if (above->child_count == above->child_capacity) {
        ASSERT(above->child_count <= INT32_MAX);
        resize_children(above, MAX(2 * above->child_count + 1, CHILD_CAPACITY_MIN));
    }
    if (!node->has_branch) {
        node->branch = above;
    }
    node->snapshot_epoch = state->snapshot.epoch;
    node->position = above->child_count++;
    above->children[node->position] = node;
    above->child_name_bytes += node->name_bytes;
    above->descendants++;
    above->descendant_data_bytes += node->data_bytes;
    table_insert(&state->nodes, &node->link, node_hash(above->node, node_name(node)));
    list_by_lifetime(state, node, NULL);
    tickets_add(above, node);
    count_in(state, node);
}

void tree_attach(struct state *state, struct branch *above, struct node *node)
{
    tree_attach_unsummed(state, above, node);
    add_to_ancestors(above->node, 1, node->data_bytes);
}

void tree_sum_descendants(struct state *state)
{
    for (struct list_link *link = state->branches.last; link != &state->root->link; link = link->previous) {
        struct branch *branch = CONTAINER_OF(link, struct branch, link);
        (void)tickets_first(branch); /* That sorts them, which must not wait for a client's write. */
        branch->parent->descendants += branch->descendants;
        branch->parent->descendant_data_bytes += branch->descendant_data_bytes;
    }
}

void tree_detach(struct state *state, struct node *node)
{
    ASSERT(node_child_count(node) == 0);
    count_out(state, node);
    unlist_by_lifetime(state, node);
    table_remove(&state->nodes, &node->link);
    table_shrink(&state->nodes);
    add_to_ancestors(node, -1, -(int64_t)node->data_bytes);

    /* Children only ever move to a lower position, which a snapshot's walk relies on. */
    struct branch *above = node_above(node);
    tickets_remove(above, node);
    if (above->sorted) {
        sorted_remove(above, node);
    }
    struct node *last = above->children[--above->child_count];
    above->children[node->position] = last;
    last->position = node->position;
    above->child_name_bytes -= node->name_bytes;
    if (above->child_count < above->child_capacity / 4) {
        resize_children(above, above->child_capacity / 2);
    }
}

void tree_discard(struct state *state, struct node *node)
{
    if (node->has_branch) {
        if (state->highest_counter == node->branch) {
            state->highest_counter = NULL;
        }
        list_remove(&state->branches, &node->branch->link);
        state->node_bytes -= sizeof *node->branch;
        sorted_free(node->branch);
        free(node->branch->children);
        free(node->branch);
    }
    node_free(&state->acls, node);
}

void tree_swap(struct state *state, struct node *node, struct node *next)
{
    count_out(state, node);
    next->link.hash = node->link.hash;
    next->branch = node->branch;
    next->has_branch = node->has_branch;
    next->position = node->position;
    next->snapshot_epoch = node->snapshot_epoch;
    if (next->has_branch) {
        next->branch->node = next;
    }
    struct branch *above = node_above(next);
    if (above) {
        above->children[next->position] = next;
        tickets_swap(above, node, next);
        if (above->sorted) {
            sorted_swap(above, node, next);
        }
        table_remove(&state->nodes, &node->link);
        table_insert(&state->nodes, &next->link, next->link.hash);
    }
    if (state->config == node) {
        state->config = next;
    }
    add_to_ancestors(next, 0, (int64_t)next->data_bytes - node->data_bytes);
    list_by_lifetime(state, next, node);
    unlist_by_lifetime(state, node);
    count_in(state, next);
}

void tree_overwrite(struct state *state, struct node *node, const struct node_content *content)
{
    count_out(state, node);
    add_to_ancestors(node, 0, (int64_t)content->data.len - node->data_bytes);
    node_overwrite(&state->acls, node, content);
    count_in(state, node);
}

bool tree_free_some(struct state *state, size_t count)
{
    if (state->root) {
        node_free(&state->acls, state->root->node);
        state->root = NULL;
    }
    for (; count > 0 && !list_empty(&state->branches); count--) {
        struct branch *branch = CONTAINER_OF(state->branches.first, struct branch, link);
        if (branch->child_count > 0) {
            struct node *node = branch->children[--branch->child_count];
            state->node_bytes -= node_memory_bytes(node);
            node_free(&state->acls, node);
        } else {
            list_remove(&state->branches, &branch->link);
            sorted_free(branch);
            free(branch->children);
            free(branch);
        }
    }
    return list_empty(&state->branches);
}
