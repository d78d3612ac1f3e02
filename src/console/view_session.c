/* Sessions and their ephemeral nodes are in every server's state. Connections and watches are each member's.
 */
#include "console/view_members.h"
#include "monitor/json.h"
#include "state/inspect.h"

enum { PATHS_MAX = 500, SEARCHED_PATHS_MAX = 10000 };

static const struct state *state_of(const struct viewer *viewer)
{
    return cluster_state(viewer->monitor->cluster);
}

static json_t *describe(const struct viewer *viewer, const struct findings *findings,
                        const struct state_session *session)
{
    return to_json("{so si so sb so}", "id", to_json_hex(session->id), "timeoutMs", session->timeout_ms,
                   "ephemerals", to_json_count(state_ephemeral_count(state_of(viewer), session->id)), "own",
                   session->id == viewer->caller->session_id, "client",
                   view_whereabouts(viewer, findings, session->id));
}

struct path_list {
    const struct viewer *viewer;
    json_t *items;
    size_t searched;
};

static bool add_ephemeral(void *arg, const struct state_node *node)
{
    struct path_list *list = arg;
    if (viewer_may_see(list->viewer, node)) {
        json_array_append_new(list->items, to_json("{so}", "path", to_json_text(node->path)));
    }
    return ++list->searched < SEARCHED_PATHS_MAX && json_array_size(list->items) < PATHS_MAX;
}

static json_t *list_watches(const struct viewer *viewer, const struct findings *findings, int64_t id)
{
    struct path_list list = {viewer, .items = json_array()};
    struct fact_range watches = findings_about(findings, FACT_WATCH, (uint64_t)id);
    for (const struct fact *watch = watches.first; watch < watches.end; watch++) {
        if (json_array_size(list.items) < PATHS_MAX && viewer_can_find(viewer, watch->text)) {
            json_array_append_new(list.items, to_json("{so so}", "path", to_json_text(watch->text), "kinds",
                                                      to_json_count(watch->watch_kinds)));
        }
    }
    return list.items;
}

static void finish_session(const struct viewer *viewer, const struct findings *findings, json_t *view)
{
    int64_t id = from_json_hex(view, "id");
    const struct state_session *session = state_find_session(state_of(viewer), id);
    if (session == NULL) {
        json_object_update_new(view, view_refusal(WIRE_SESSION_EXPIRED));
        return;
    }
    struct path_list ephemerals = {viewer, .items = json_array()};
    state_each_ephemeral(state_of(viewer), id, add_ephemeral, &ephemerals);
    json_object_update_new(view, describe(viewer, findings, session));
    json_object_set_new(view, "ephemeralNodes", ephemerals.items);
    json_object_set_new(view, "watchedNodes", list_watches(viewer, findings, id));
    json_object_set_new(view, "watchedTotal",
                        to_json_count(findings_sum(findings, FACT_WATCH_COUNT, (uint64_t)id)));
}

json_t *view_session(const struct viewer *viewer, const json_t *arguments)
{
    int64_t id = from_json_hex(arguments, "id");
    struct buf subjects = {0};
    subject_put(&subjects, (struct subject){.session_id = id});
    json_t *view = view_ask_members(viewer, &(struct question){buf_slice(&subjects), .wants_watches = true},
                                    to_json("{so}", "id", to_json_hex(id)), finish_session);
    buf_free(&subjects);
    return view;
}
