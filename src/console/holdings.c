#include "console/holdings.h"

#include "console/views.h"
#include "monitor/json.h"
#include "wire/path.h"

/* A search holds up the server's loop. */
enum { TRIED_NODES_MAX = 20000 };

/* Whoever names the top need not be able to list the nodes above it. */
static bool wants(void *source, struct slice path)
{
    const struct holdings *holdings = CONTAINER_OF(source, struct holdings, source);
    const struct viewer *viewer = holdings->source.viewer;
    struct state_node node;
    return state_inspect(cluster_state(viewer->monitor->cluster), path, &node) &&
           state_may_find(&node, holdings->top, view_rules(viewer), viewer->caller->identities);
}

static void add_lock(void *source, const struct contention *lock)
{
    struct holdings *holdings = CONTAINER_OF(source, struct holdings, source);
    for (const struct contender *node = lock->all; node < lock->all + lock->count; node++) {
        if (node->stat.ephemeral_owner != 0 && wire_path_within(slice_of_text(node->path), holdings->top)) {
            json_t *locks = holdings_of(holdings, node->stat.ephemeral_owner);
            json_array_append_new(json_object_get(locks, node->holds ? "holds" : "waits"),
                                  to_json_text(slice_of_text(lock->path)));
            json_decref(locks);
        }
    }
}

void holdings_begin(struct holdings *holdings, const struct viewer *viewer, struct slice top)
{
    *holdings = (struct holdings){{.viewer = viewer}, .top = top, .by_session = json_object()};
    holdings->search =
        (struct lock_search){lock_source_open(&holdings->source), .wants = wants, .found = add_lock};
}

void holdings_end(struct holdings *holdings)
{
    lock_search_free(&holdings->search);
    json_decref(holdings->by_session);
}

void holdings_try(struct holdings *holdings, struct slice path)
{
    struct state_node node;
    if (++holdings->tried > TRIED_NODES_MAX) {
        holdings->source.passed_over = true;
    } else if (state_inspect(cluster_state(holdings->source.viewer->monitor->cluster), path, &node)) {
        (void)lock_search_try(&holdings->search, path, true, lock_has_mark(node.data));
    }
}

json_t *holdings_of(struct holdings *holdings, int64_t session_id)
{
    json_t *id = to_json_hex(session_id);
    json_t *locks = json_object_get(holdings->by_session, json_string_value(id));
    if (locks == NULL) {
        locks = to_json("{s[] s[]}", "holds", "waits");
        json_object_set_new(holdings->by_session, json_string_value(id), locks);
    }
    json_decref(id);
    return json_incref(locks);
}
