/* The locks that the viewer may see. A small tree is walked. In a large one the sessions lead to the locks
 * that have ephemeral nodes, and the service knows the persistent ones that were made since this server
 * started. */
#include "console/lock_source.h"
#include "console/view_members.h"
#include "monitor/json.h"
#include "state/inspect.h"

#include <inttypes.h>

enum {
    LOCKS_MAX = 100,
    SHOWN_MAX = 50, /* of one lock's holders, and of its waiters */
    /* A survey holds up the server's loop. */
    SEARCHED_NODES_MAX = 100000,
};

struct survey {
    const struct viewer *viewer;
    struct lock_source source;
    struct lock_search search;
    struct slice text;
    size_t searched;
    bool full;
    json_t *locks; /* by path */
    struct buf subjects;
    size_t subject_count;
};

static bool wants(void *arg, struct slice path)
{
    const struct survey *survey = CONTAINER_OF(arg, struct survey, source);
    return view_text_matches(path, survey->text) && viewer_can_find(survey->viewer, path);
}

/* What this server knows. */

static json_t *time_or_null(int64_t since_1970_ms)
{
    return since_1970_ms != 0 ? json_integer(since_1970_ms) : json_null();
}

static void set_times(json_t *contender, struct grant grant)
{
    json_object_set_new(contender, "asked", time_or_null(grant.asked_ms));
    json_object_set_new(contender, "granted", time_or_null(grant.granted_ms));
}

/* Adds the contender to what the members are asked about, if the question has room for it. */
static void ask_about(struct survey *survey, const struct contender *node, json_t *contender)
{
    size_t before = survey->subjects.len;
    subject_put(&survey->subjects,
                (struct subject){node->stat.ephemeral_owner, slice_of_text(node->holds ? node->path : NULL)});
    if (survey->subjects.len > INQUIRY_BYTES_MAX) {
        survey->subjects.len = before;
    } else {
        json_object_set_new(contender, "subject", to_json_count(survey->subject_count++));
    }
}

static json_t *describe_contender(struct survey *survey, const struct contender *node)
{
    json_t *contender = to_json("{so ss sb}", "path", to_json_text(slice_of_text(node->path)), "role",
                                lock_role_name(node->role), "holds", node->holds);
    if (node->label) {
        int64_t owner = node->stat.ephemeral_owner;
        json_object_update_new(contender,
                               to_json("{so so? so s{ss}}", "label", to_json_text(slice_of_text(node->label)),
                                       "session", owner ? to_json_hex(owner) : NULL, "token",
                                       json_sprintf("%" PRId64, node->stat.czxid), "client", "state",
                                       presence_name(PRESENCE_UNKNOWN)));
        set_times(contender, node->grant);
        ask_about(survey, node, contender);
    }
    return contender;
}

static void add_lock(void *arg, const struct contention *lock)
{
    struct survey *survey = CONTAINER_OF(arg, struct survey, source);
    survey->full = json_object_size(survey->locks) == LOCKS_MAX;
    if (survey->full) {
        return;
    }
    json_t *contenders = json_array();
    for (size_t i = 0; i < MIN(lock->count, lock->holders + SHOWN_MAX); i++) {
        if (i < SHOWN_MAX || i >= lock->holders) {
            json_array_append_new(contenders, describe_contender(survey, &lock->all[i]));
        }
    }
    /* clang-format off */
    json_object_set_new(survey->locks, lock->path,
                        to_json("{ss so so so sb sb}",
                                "kind", lock_kind_name(lock->kind),
                                "contenders", contenders,
                                "holders", to_json_count(lock->holders),
                                "waiters", to_json_count(lock->count - lock->holders),
                                "allWaitersKnown", lock->kind != LOCK_KIND_SIMPLE,
                                "mixed", lock->mixed));
    /* clang-format on */
}

static bool may_go_on(const struct survey *survey)
{
    return !survey->full && survey->searched <= SEARCHED_NODES_MAX;
}

static bool try_node(void *arg, const struct state_node *node)
{
    struct survey *survey = arg;
    (void)lock_search_try(&survey->search, node->path, node->stat.ephemeral_owner != 0,
                          lock_has_mark(node->data));
    survey->searched++;
    return may_go_on(survey);
}

static bool try_path(void *arg, struct slice path)
{
    struct survey *survey = arg;
    struct state_node node;
    return !state_inspect(cluster_state(survey->viewer->monitor->cluster), path, &node) ||
           try_node(arg, &node);
}

static void try_session(void *arg, const struct state_session *session)
{
    struct survey *survey = arg;
    if (may_go_on(survey)) {
        state_each_ephemeral(cluster_state(survey->viewer->monitor->cluster), session->id, try_node, survey);
    }
}

/* In a tree too large to walk, a filter that is a path says which part to walk. */
static void search_large_tree(struct survey *survey)
{
    const struct monitor *monitor = survey->viewer->monitor;
    const struct state *state = cluster_state(monitor->cluster);
    if (survey->text.len > 1 && viewer_can_find(survey->viewer, survey->text)) {
        (void)state_each_node(state, survey->text, try_node, survey);
        survey->searched = 0;
    }
    state_each_session(state, try_session, survey);
    service_each_queue(monitor->service, try_path, survey);
}

/* What the members add. */

static void add_watchers(const struct viewer *viewer, const struct findings *findings, uint64_t subject,
                         json_t *lock)
{
    json_t *contenders = json_object_get(lock, "contenders");
    struct fact_range waiters = findings_about(findings, FACT_WAITER, subject);
    for (const struct fact *fact = waiters.first; fact < waiters.end && fact - waiters.first < SHOWN_MAX;
         fact++) {
        int64_t id = (int64_t)fact->waiter_session_id;
        json_array_append_new(contenders, to_json("{sb so so}", "holds", false, "session", to_json_hex(id),
                                                  "client", view_whereabouts(viewer, findings, id)));
    }
    json_object_set_new(lock, "waiters", to_json_count(findings_sum(findings, FACT_WAITER_COUNT, subject)));
    json_object_set_new(lock, "allWaitersKnown", json_boolean(findings->missing_count == 0));
}

static void finish_contender(const struct viewer *viewer, const struct findings *findings, json_t *lock,
                             json_t *contender)
{
    uint64_t subject = (uint64_t)json_integer_value(json_object_get(contender, "subject"));
    if (json_object_del(contender, "subject") != 0) {
        return;
    }
    struct grant grant = {json_integer_value(json_object_get(contender, "asked")),
                          json_integer_value(json_object_get(contender, "granted"))};
    set_times(contender, findings_grant(findings, subject, grant));
    json_object_set_new(contender, "client",
                        view_whereabouts(viewer, findings, from_json_hex(contender, "session")));
    if (json_is_false(json_object_get(lock, "allWaitersKnown"))) {
        add_watchers(viewer, findings, subject, lock);
    }
}

static void finish(const struct viewer *viewer, const struct findings *findings, json_t *view)
{
    json_t *locks = json_object_get(view, "locks");
    for (void *at = json_object_iter(locks); at; at = json_object_iter_next(locks, at)) {
        json_t *lock = json_object_iter_value(at), *contenders = json_object_get(lock, "contenders");
        for (size_t i = 0; i < json_array_size(contenders); i++) {
            finish_contender(viewer, findings, lock, json_array_get(contenders, i));
        }
    }
    json_object_set_new(view, "now", json_integer(cluster_wall_clock_ms(viewer->monitor->cluster)));
}

json_t *view_locks(const struct viewer *viewer, const json_t *arguments)
{
    struct survey survey = {viewer,
                            {.viewer = viewer},
                            .text = slice_trim(from_json_text(arguments, "text")),
                            .locks = json_object()};
    survey.search =
        (struct lock_search){lock_source_open(&survey.source), survey.text, wants, .found = add_lock};
    const struct state *state = cluster_state(viewer->monitor->cluster);
    bool whole_tree = state_totals(state).nodes <= SEARCHED_NODES_MAX;
    if (whole_tree) {
        (void)state_each_node(state, SLICE_LITERAL("/"), try_node, &survey);
    } else {
        search_large_tree(&survey);
    }
    bool complete = may_go_on(&survey) && !survey.source.passed_over;
    lock_search_free(&survey.search);
    json_t *view = view_ask_members(
        viewer, &(struct question){.subjects = buf_slice(&survey.subjects)},
        to_json("{so sb sb}", "locks", survey.locks, "complete", complete, "wholeTree", whole_tree), finish);
    buf_free(&survey.subjects);
    return view;
}
