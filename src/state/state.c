#include "state/hash.h"
#include "state/session.h"
#include "state/tree.h"
#include "wire/path.h"

#include <stdlib.h>

static void add_system_node(struct state *state, const char *path, struct slice acl, int32_t aversion)
{
    struct node_content content = {SLICE_LITERAL(""), acl_intern(&state->acls, acl), {.aversion = aversion}};
    struct node *node = node_new(wire_path_name(slice_of_text(path)), &content);
    acl_release(&state->acls, content.acl);
    if (state->root) {
        tree_attach(state, tree_branch(state, tree_find(state, wire_path_parent(slice_of_text(path)))), node);
    } else {
        tree_plant_root(state, node);
    }
}

struct state *state_new(void)
{
    struct state *state = must_zalloc(sizeof *state);
    add_system_node(state, "/", STATE_OPEN_ACL, 0);
    add_system_node(state, SYSTEM_PATH, STATE_OPEN_ACL, 0);
    add_system_node(state, QUOTA_PATH, STATE_OPEN_ACL, 0);
    add_system_node(state, CONFIG_PATH, ACL_READ_ONLY, -1);
    ASSERT(state_find_system_nodes(state));
    return state;
}

bool state_find_system_nodes(struct state *state)
{
    struct node *quotas = tree_find(state, SLICE_LITERAL(QUOTA_PATH));
    state->config = tree_find(state, SLICE_LITERAL(CONFIG_PATH));
    if (quotas == NULL || state->config == NULL) {
        return false;
    }
    state->quotas = tree_branch(state, quotas);
    return quotas->kind == STATE_PERSISTENT && state->config->kind == STATE_PERSISTENT &&
           state->quotas->parent->node->kind == STATE_PERSISTENT;
}

bool state_is_system_node(const struct state *state, const struct node *node)
{
    return node == state->root->node || node == state->quotas->parent->node || node == state->quotas->node ||
           node == state->config;
}

bool state_is_unused(const struct state *state)
{
    const struct node *root = state->root->node;
    for (const struct node *node = root; node; node = tree_next(root, node)) {
        struct wire_stat stat = node_stat(node);
        if (!state_is_system_node(state, node) || stat.mzxid != 0 || stat.pzxid != 0 || stat.aversion > 0) {
            return false;
        }
    }
    return node_stat(state->config).aversion < 0;
}

bool state_dismantle(struct state *state, size_t nodes)
{
    while (!list_empty(&state->ephemeral_cursors)) {
        list_cursor_close(CONTAINER_OF(state->ephemeral_cursors.first, struct list_cursor, link));
    }
    return tree_free_some(state, nodes);
}

void state_free(struct state *state)
{
    if (state == NULL) {
        return;
    }
    (void)state_dismantle(state, SIZE_MAX);
    table_free(&state->nodes);
    TABLE_EACH (link, &state->sessions) {
        free(CONTAINER_OF(link, struct session, link));
    }
    ASSERT(state->acls.table.count == 0);
    table_free(&state->sessions);
    table_free(&state->acls.table);
    free(state->undo.steps);
    queue_free(&state->snapshot.backlog);
    buf_free(&state->stored_config);
    buf_free(&state->local_config);
    buf_free(&state->half_deleted);
    buf_free(&state->sequential_path);
    buf_free(&state->resolved_acl);
    buf_free(&state->quota_path);
    buf_free(&state->changed_path);
    free(state);
}

int64_t state_zxid(const struct state *state)
{
    return state->zxid;
}

struct slice state_stored_config(const struct state *state)
{
    return state->stored_config.len > 0 ? buf_slice(&state->stored_config) : SLICE_NULL;
}

uint64_t state_digest(const struct state *state)
{
    uint64_t words[] = {state->digest_sum, (uint64_t)state->zxid, state->last_session_number,
                        hash_bytes(buf_slice(&state->stored_config), 0)};
    return hash_words(words, ARRAY_COUNT(words));
}

struct state_totals state_totals(const struct state *state)
{
    return (struct state_totals){state->nodes.count + 1, state->ephemeral_count, state->sessions.count,
                                 state->path_and_data_bytes};
}

uint64_t state_memory_bytes(const struct state *state)
{
    return state->node_bytes + state->acls.bytes + state->sessions.count * sizeof(struct session);
}

int32_t state_highest_counter(const struct state *state)
{
    if (state->highest_counter == NULL) {
        const struct branch *highest = state->root;
        LIST_EACH (link, &state->branches) {
            const struct branch *branch = CONTAINER_OF(link, struct branch, link);
            highest = branch_counter(branch) > branch_counter(highest) ? branch : highest;
        }
        ((struct state *)state)->highest_counter = highest; /* Only a cache changes. */
    }
    return branch_counter(state->highest_counter);
}
