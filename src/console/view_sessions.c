/* Sessions and their ephemeral nodes are in every server's state. Connections and watches are each member's.
 */
#include "console/view_members.h"
#include "monitor/json.h"
#include "state/inspect.h"

#include <stdlib.h>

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

/* The list. */

struct matches {
    struct question question;
    const struct findings *findings;
    uint64_t *ids;
    size_t count, by_id;
};

static struct question question_of(const json_t *arguments)
{
    struct slice text = slice_trim(from_json_text(arguments, "text"));
    return (struct question){.filter = text.data ? text : SLICE_LITERAL("")};
}

static void add_if_matching(void *arg, const struct state_session *session)
{
    struct matches *matches = arg;
    struct fact_range named = findings_about(matches->findings, FACT_CONNECTION, (uint64_t)session->id);
    bool by_id = question_matches_id(&matches->question, session->id);
    matches->by_id += by_id;
    if (by_id || named.first < named.end) {
        matches->ids[matches->count++] = (uint64_t)session->id;
    }
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void finish_list(const struct viewer *viewer, const struct findings *findings, json_t *view)
{
    const struct state *state = state_of(viewer);
    struct matches matches = {question_of(view), findings,
                              .ids = must_alloc((state_totals(state).sessions + 1) * sizeof(uint64_t))};
    state_each_session(state, add_if_matching, &matches);
    qsort(matches.ids, matches.count, sizeof *matches.ids, compare_ids);
    json_t *sessions = json_array();
    for (size_t i = 0; i < MIN(matches.count, FACTS_MATCHES_MAX); i++) {
        json_array_append_new(sessions,
                              describe(viewer, findings, state_find_session(state, (int64_t)matches.ids[i])));
    }
    uint64_t total = matches.count < FACTS_MATCHES_MAX
                         ? matches.count
                         : matches.by_id + findings_sum(findings, FACT_MATCH_COUNT, 0);
    json_object_set_new(view, "sessions", sessions);
    json_object_set_new(view, "total", to_json_count(total));
    free(matches.ids);
}

json_t *view_sessions(const struct viewer *viewer, const json_t *arguments)
{
    struct question question = question_of(arguments);
    return view_ask_members(viewer, &question, to_json("{so}", "text", to_json_text(question.filter)),
                            finish_list);
}

/* One session. */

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
