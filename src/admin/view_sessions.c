/* Sessions are the whole ensemble's. Connections and watches are known only for this server's clients. */
#include "admin/json.h"
#include "admin/views.h"
#include "state/inspect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SESSIONS_MAX = 200, PATHS_MAX = 500, SEARCHED_PATHS_MAX = 10000 };

struct row {
    int64_t id;
    int32_t timeout_ms;
    const struct connection *connection; /* NULL if it has none here */
};

struct rows {
    struct row *all; /* sorted by id */
    size_t count;
};

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = (uint64_t)((const struct row *)left)->id, b = (uint64_t)((const struct row *)right)->id;
    return (a > b) - (a < b);
}

static struct row *find_row(const struct rows *rows, int64_t id)
{
    return bsearch(&(struct row){.id = id}, rows->all, rows->count, sizeof *rows->all, compare_ids);
}

static void add_session(void *arg, const struct state_session *session)
{
    struct rows *rows = arg;
    rows->all[rows->count++] = (struct row){session->id, session->timeout_ms, NULL};
}

static void attach_connection(void *arg, const struct connection *connection)
{
    struct row *row = find_row(arg, connection_view(connection).session_id);
    if (row) {
        row->connection = connection;
    }
}

/* The caller frees `all`. */
static struct rows gather(const struct monitor *monitor)
{
    const struct state *state = cluster_state(monitor->cluster);
    struct rows rows = {must_alloc((state_totals(state).sessions + 1) * sizeof *rows.all), 0};
    state_each_session(state, add_session, &rows);
    qsort(rows.all, rows.count, sizeof *rows.all, compare_ids);
    service_each_connection(monitor->service, attach_connection, &rows);
    return rows;
}

static json_t *describe_connection(const struct connection *connection)
{
    struct connection_view view = connection_view(connection);
    const struct wire_operation *last = wire_operation(view.last_opcode);
    /* clang-format off */
    return to_json("{so so so so ss?}",
                   "address", to_json_address(view.address, view.port),
                   "since", json_integer(view.established_wall_ms),
                   "watches", to_json_count(view.watches),
                   "requests", to_json_count(view.traffic.packets_received),
                   "lastOperation", last ? last->name : NULL);
    /* clang-format on */
}

static json_t *describe(const struct viewer *viewer, const struct row *row)
{
    size_t ephemerals = state_ephemeral_count(cluster_state(viewer->monitor->cluster), row->id);
    return to_json("{so si so sb so?}", "id", to_json_hex(row->id), "timeoutMs", row->timeout_ms,
                   "ephemerals", to_json_count(ephemerals), "own", row->id == viewer->caller->session_id,
                   "connection", row->connection ? describe_connection(row->connection) : NULL);
}

static bool matches(const struct row *row, struct slice text)
{
    char id[sizeof "0x0123456789abcdef"];
    (void)snprintf(id, sizeof id, "0x%" PRIx64, (uint64_t)row->id);
    return view_text_matches(slice_of_text(id), text) ||
           (row->connection &&
            view_text_matches(slice_of_text(connection_view(row->connection).address), text));
}

json_t *view_sessions(const struct viewer *viewer, const json_t *arguments)
{
    struct rows rows = gather(viewer->monitor);
    struct slice text = from_json_text(arguments, "text");
    json_t *sessions = json_array();
    size_t total = 0;
    for (const struct row *row = rows.all; row < rows.all + rows.count; row++) {
        if (matches(row, text) && total++ < SESSIONS_MAX) {
            json_array_append_new(sessions, describe(viewer, row));
        }
    }
    free(rows.all);
    return to_json("{so so}", "sessions", sessions, "total", to_json_count(total));
}

struct path_list {
    const struct viewer *viewer;
    json_t *items;
    size_t total;
};

static bool may_show(struct path_list *list, struct slice path)
{
    return list->total++ < SEARCHED_PATHS_MAX && json_array_size(list->items) < PATHS_MAX &&
           viewer_can_find(list->viewer, path);
}

/* A client learns a node's owner from its Stat, so it must be able to read that too. */
static bool add_ephemeral(void *arg, const struct state_node *node)
{
    struct path_list *list = arg;
    if (may_show(list, node->path) && viewer_stat(list->viewer, node->path, NULL) == WIRE_OK) {
        json_array_append_new(list->items, to_json("{so}", "path", to_json_text(node->path)));
    }
    return list->total < SEARCHED_PATHS_MAX;
}

static void add_watch(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    (void)session_id;
    struct path_list *list = arg;
    if (may_show(list, path)) {
        json_array_append_new(list->items,
                              to_json("{so si}", "path", to_json_text(path), "kinds", (int)kinds));
    }
}

static json_t *describe_fully(const struct viewer *viewer, const struct row *row)
{
    const struct monitor *monitor = viewer->monitor;
    struct path_list ephemerals = {viewer, json_array(), 0}, watches = {viewer, json_array(), 0};
    state_each_ephemeral(cluster_state(monitor->cluster), row->id, add_ephemeral, &ephemerals);
    if (row->connection) {
        connection_each_watch(row->connection, add_watch, &watches);
    }
    json_t *session = describe(viewer, row);
    json_object_update_new(session,
                           to_json("{so so so so}", "ephemeralNodes", ephemerals.items, "watchedNodes",
                                   watches.items, "watchedTotal", to_json_count(watches.total), "now",
                                   json_integer(status_wall_clock_ms(monitor))));
    uint64_t deadline_ms;
    if (service_session_deadline(monitor->service, row->id, &deadline_ms)) {
        json_object_set_new(session, "expiresInMs",
                            to_json_count(deadline_ms - MIN(deadline_ms, status_now_ms(monitor))));
    }
    return session;
}

json_t *view_session(const struct viewer *viewer, const json_t *arguments)
{
    const char *id = json_string_value(json_object_get(arguments, "id"));
    struct rows rows = gather(viewer->monitor);
    const struct row *row = id ? find_row(&rows, (int64_t)strtoull(id, NULL, 16)) : NULL;
    json_t *session = row ? describe_fully(viewer, row) : view_refusal(WIRE_SESSION_EXPIRED);
    free(rows.all);
    return session;
}
