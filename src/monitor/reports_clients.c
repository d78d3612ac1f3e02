#include "monitor/reports.h"

#include "monitor/json.h"
#include "monitor/origin.h"
#include "monitor/viewer.h"
#include "state/inspect.h"

#include <inttypes.h>

enum { INTEREST_READ = 1, INTEREST_WRITE = 4 };

int report_interest(const struct connection_view *view)
{
    return (view->reading ? INTEREST_READ : 0) | (view->writing ? INTEREST_WRITE : 0);
}

const char *report_last_operation(const struct connection_view *view)
{
    const struct wire_operation *operation = wire_operation(view->last_opcode);
    return operation ? operation->short_name : "SESS";
}

static json_t *decimal(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

static json_t *session_fields(const struct connection_view *view)
{
    struct latency latency = status_latency(&view->traffic);
    /* clang-format off */
    return to_json("{so ss so si si so so so so so so}",
                   "session_id", json_integer(view->session_id),
                   "last_operation", report_last_operation(view),
                   "established", json_integer(view->established_wall_ms),
                   "session_timeout", view->timeout_ms,
                   "last_cxid", view->last_xid,
                   "last_zxid", json_integer(view->last_zxid),
                   "last_response_time", to_json_count(view->last_response_ms),
                   "last_latency", to_json_count(view->last_latency_us / 1000),
                   "min_latency", to_json_count(latency.min_ms),
                   "avg_latency", json_integer((json_int_t)latency.average_ms),
                   "max_latency", to_json_count(latency.max_ms));
    /* clang-format on */
}

struct connection_list {
    bool brief;
    json_t *plain, *secure;
};

static void add_connection(void *arg, const struct connection *connection)
{
    const struct connection_list *list = arg;
    struct connection_view view = connection_view(connection);
    json_t *fields = to_json("{so si so so so}", "remote_socket_address",
                             to_json_address(view.address, view.port), "interest_ops", report_interest(&view),
                             "outstanding_requests", to_json_count(view.outstanding_requests),
                             "packets_received", to_json_count(view.traffic.packets_received), "packets_sent",
                             to_json_count(view.traffic.packets_sent));
    if (!list->brief) {
        json_object_update_new(fields, session_fields(&view));
    }
    json_array_append_new(view.secure ? list->secure : list->plain, fields);
}

static json_t *list_connections(const struct monitor *monitor, bool brief)
{
    struct connection_list list = {brief, json_array(), json_array()};
    service_each_connection(monitor->service, add_connection, &list);
    return to_json("{so so}", "connections", list.plain, "secure_connections", list.secure);
}

json_t *report_brief_connections(const struct monitor *monitor)
{
    return list_connections(monitor, true);
}

json_t *report_connections(const struct monitor *monitor)
{
    return list_connections(monitor, false);
}

struct listing {
    struct viewer anyone;
    enum report_paths paths;
    json_t *groups;
    json_t *by_expiry; /* only in a dump */
};

static struct listing begin_listing(const struct monitor *monitor, enum report_paths paths)
{
    static const struct state_caller no_login;
    return (struct listing){{monitor, &no_login, NULL}, paths, .groups = json_object()};
}

static bool may_name(const struct listing *listing, struct slice path)
{
    const struct config *config = listing->anyone.monitor->config;
    return listing->paths == PATHS_ALL ||
           (config->auth.required_schemes == NULL && !origin_needs_certificate(config) &&
            viewer_may_list_above(&listing->anyone, path));
}

/* A client learns a node's owner from its Stat, so it must be able to read that too. */
static bool add_ephemeral(void *arg, const struct state_node *node)
{
    const struct listing *listing = arg;
    if (may_name(listing, node->path) &&
        (listing->paths == PATHS_ALL || viewer_stat(&listing->anyone, node->path, NULL) == WIRE_OK)) {
        to_json_append_under(listing->groups, decimal(node->stored.session_id), to_json_text(node->path));
    }
    return true;
}

static void add_session(void *arg, const struct state_session *session)
{
    struct listing *listing = arg;
    const struct monitor *monitor = listing->anyone.monitor;
    uint64_t deadline_ms;
    if (service_session_deadline(monitor->service, session->id, &deadline_ms)) {
        to_json_append_under(listing->by_expiry, decimal((int64_t)deadline_ms), json_integer(session->id));
    }
    state_each_ephemeral(cluster_state(monitor->cluster), session->id, add_ephemeral, listing);
}

json_t *report_dump(const struct monitor *monitor, enum report_paths paths)
{
    struct listing listing = begin_listing(monitor, paths);
    listing.by_expiry = json_object();
    state_each_session(cluster_state(monitor->cluster), add_session, &listing);
    return to_json("{so so}", "expiry_time_to_session_ids", listing.by_expiry,
                   "session_id_to_ephemeral_paths", listing.groups);
}

json_t *report_watch_summary(const struct monitor *monitor)
{
    struct watch_summary counts = service_watch_summary(monitor->service);
    return to_json("{so so so}", "num_connections", to_json_count(counts.connections), "num_paths",
                   to_json_count(counts.paths), "num_total_watches", to_json_count(counts.watches));
}

static void add_under_session(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    const struct listing *listing = arg;
    if ((kinds & DATA_WATCHES) && may_name(listing, path)) {
        to_json_append_under(listing->groups, decimal(session_id), to_json_text(path));
    }
}

static void add_under_path(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    const struct listing *listing = arg;
    if ((kinds & DATA_WATCHES) && may_name(listing, path)) {
        to_json_append_under(listing->groups, to_json_text(path), json_integer(session_id));
    }
}

json_t *report_watches(const struct monitor *monitor, enum report_paths paths)
{
    struct listing listing = begin_listing(monitor, paths);
    service_each_watch(monitor->service, add_under_session, &listing);
    return to_json("{so}", "session_id_to_watched_paths", listing.groups);
}

json_t *report_watches_by_path(const struct monitor *monitor, enum report_paths paths)
{
    struct listing listing = begin_listing(monitor, paths);
    service_each_watch(monitor->service, add_under_path, &listing);
    return to_json("{so}", "path_to_session_ids", listing.groups);
}
