/* Containers and TTL nodes that are due to go. */
#include "state/undo.h"
#include "state/write.h"

static bool is_due(const struct node *node, int64_t time_ms)
{
    if (node_child_count(node) > 0) {
        return false;
    }
    struct state_stored_stat stored = node_content(node).stored;
    if (stored.kind == STATE_TTL) {
        return time_ms > stored.mtime_ms &&
               (uint64_t)time_ms - (uint64_t)stored.mtime_ms > (uint64_t)stored.ttl_ms;
    }
    return stored.kind == STATE_CONTAINER && stored.children_created != 0;
}

bool state_find_reapable(struct state *state, int64_t time_ms, size_t budget,
                         void (*found)(void *arg, struct slice path), void *arg)
{
    /* A pass has a fixed length, so that a stream of new nodes cannot keep it from the old ones. */
    if (state->reap_pass_left == 0) {
        state->reap_next = state->reapable.first;
        state->reap_pass_left = state->reapable_count;
    }
    struct buf path = {0};
    for (; budget > 0 && state->reap_next && state->reap_pass_left > 0; budget--) {
        const struct node *node = node_of_lifetime(state->reap_next);
        state->reap_next = state->reap_next->next;
        state->reap_pass_left--;
        if (is_due(node, time_ms)) {
            found(arg, node_path(node, &path));
        }
    }
    buf_free(&path);
    if (state->reap_next == NULL) {
        state->reap_pass_left = 0;
    }
    return state->reap_pass_left == 0;
}

bool state_reap(struct state *state, const struct state_context *context, struct slice path)
{
    struct node *node = tree_find(state, path);
    if (node == NULL || !is_due(node, context->time_ms)) {
        return false;
    }
    write_delete_node(state, node);
    txn_commit(state, context);
    return true;
}
