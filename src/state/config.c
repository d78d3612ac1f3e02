/* The node /zookeeper/config. */
#include "state/session.h"
#include "state/undo.h"

#include <inttypes.h>

/* The version that ZooKeeper gives this node whenever it writes the members there. */
enum { CONFIG_NODE_VERSION = -1 };

static bool shows_local_config(const struct state *state, const struct node *node)
{
    return node == state->config && node->data_bytes == 0 && state->local_config.len > 0;
}

struct slice state_shown_data(const struct state *state, const struct node *node)
{
    return shows_local_config(state, node) ? buf_slice(&state->local_config) : node_data(node);
}

struct wire_stat state_shown_stat(const struct state *state, const struct node *node)
{
    struct wire_stat stat = node_stat(node);
    if (shows_local_config(state, node)) {
        stat.data_length = (int32_t)state->local_config.len;
        stat.version = CONFIG_NODE_VERSION;
    }
    return stat;
}

void state_show_local_config(struct state *state, struct slice text)
{
    state->local_config.len = 0;
    buf_put_slice(&state->local_config, text);
}

enum wire_error state_may_reconfig(const struct state *state, unsigned rules,
                                   const struct state_caller *caller)
{
    enum wire_error error = session_check_owner(session_find(state, caller->session_id), caller);
    if (error != WIRE_OK) {
        return error;
    }
    return acl_allows(state->config->acl, rules, caller->identities, WIRE_PERM_WRITE) ? WIRE_OK
                                                                                      : WIRE_NO_AUTH;
}

void state_set_config(struct state *state, const struct state_context *context, struct slice member_lines)
{
    /* Kept apart from the node's data, which a super user can overwrite. */
    struct buf text = {0};
    buf_put_slice(&text, member_lines);
    buf_printf(&text, "version=%" PRIx64, (uint64_t)txn_zxid(state));
    buf_free(&state->stored_config);
    state->stored_config = text;

    struct node_content content = node_content(state->config);
    content.data = buf_slice(&text);
    content.stored.version = CONFIG_NODE_VERSION;
    content.stored.mzxid = txn_zxid(state);
    content.stored.mtime_ms = context->time_ms;
    txn_rewrite(state, state->config, &content, true);
    txn_commit(state, context);
}

void state_bootstrap(struct state *state, int64_t zxid)
{
    buf_free(&state->stored_config);
    struct node_content content = node_content(state->config);
    content.data = SLICE_LITERAL("");
    txn_rewrite(state, state->config, &content, false);
    txn_settle(state);
    state->zxid = MAX(state->zxid, zxid);
}
