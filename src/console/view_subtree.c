/* What would go with a subtree. As for `du`, READ on its top gives the number of all nodes below it, but
 * their bytes only if none is hidden. */
#include "console/holdings.h"
#include "console/views.h"
#include "monitor/json.h"

enum { NAMED_MAX = 100 };

struct census {
    struct holdings holdings;
    json_t *named;
    size_t ephemerals; /* that the viewer may see */
    bool hides;        /* an ACL keeps some nodes from the viewer */
    const void *acl;   /* the last that was checked; nodes share them */
    bool is_readable;  /* by that */
};

static bool visit(void *arg, const struct state_node *node)
{
    struct census *census = arg;
    const struct viewer *viewer = census->holdings.source.viewer;
    unsigned rules = view_rules(viewer);
    struct slice identities = viewer->caller->identities;
    int64_t owner = node->stat.ephemeral_owner;
    if (node->acl.data != census->acl) {
        census->acl = node->acl.data;
        census->is_readable = state_may_read(node, rules, identities);
    }
    if (!census->is_readable) {
        census->hides = true;
    } else if (node->stored.kind == STATE_EPHEMERAL &&
               state_may_find(node, census->holdings.top, rules, identities)) {
        holdings_try(&census->holdings, node->path);
        if (census->ephemerals++ < NAMED_MAX) {
            json_array_append_new(census->named, to_json("{so so}", "path", to_json_text(node->path),
                                                         "session", to_json_hex(owner)));
        }
    }
    return true;
}

static void add_holders(const struct holdings *holdings, json_t *view)
{
    json_t *sessions = holdings->by_session, *holders = json_array();
    size_t count = 0;
    for (void *at = json_object_iter(sessions); at; at = json_object_iter_next(sessions, at)) {
        json_t *holds = json_object_get(json_object_iter_value(at), "holds");
        for (size_t i = 0; i < json_array_size(holds); i++) {
            if (count++ < NAMED_MAX) {
                json_array_append_new(holders, to_json("{sO ss}", "path", json_array_get(holds, i), "session",
                                                       json_object_iter_key(at)));
            }
        }
    }
    json_object_update_new(view, to_json("{so so sb}", "holders", holders, "holderCount",
                                         to_json_count(count), "partial", holdings->source.passed_over));
}

json_t *view_subtree(const struct viewer *viewer, const json_t *arguments)
{
    const struct state *state = cluster_state(viewer->monitor->cluster);
    struct slice path = from_json_text(arguments, "path");
    struct state_node top;
    enum wire_error error = viewer_stat(viewer, path, NULL);
    if (error != WIRE_OK || !state_inspect(state, path, &top)) {
        return view_refusal(error != WIRE_OK ? error : WIRE_NO_NODE);
    }
    json_t *view =
        to_json("{so si}", "nodes", to_json_count(1 + top.descendants), "nodesMax", WIRE_SUBTREE_NODES_MAX);
    if (top.descendants < WIRE_SUBTREE_NODES_MAX) {
        struct census census = {.named = json_array()};
        holdings_begin(&census.holdings, viewer, path);
        (void)state_each_node(state, path, visit, &census);
        json_object_set_new(view, "ephemerals", census.named);
        json_object_set_new(view, "ephemeralCount", to_json_count(census.ephemerals));
        json_object_set_new(view, "hides", json_boolean(census.hides));
        if (!census.hides) {
            json_object_set_new(view, "bytes", to_json_count(top.data.len + top.descendant_data_bytes));
        }
        add_holders(&census.holdings, view);
        holdings_end(&census.holdings);
    }
    return view;
}
