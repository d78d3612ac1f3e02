#include "monitor/reports.h"

#include "monitor/json.h"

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

json_t *report_stats(const struct monitor *monitor)
{
    json_t *report = report_server_stats(monitor);
    json_object_update_new(report, list_connections(monitor, true));
    return report;
}

json_t *report_connections(const struct monitor *monitor)
{
    return list_connections(monitor, false);
}

struct expiries {
    const struct monitor *monitor;
    json_t *by_deadline;
};

static void add_expiry(void *arg, const struct state_session *session)
{
    const struct expiries *expiries = arg;
    uint64_t deadline_ms = service_session_deadline_ms(expiries->monitor->service, session->id);
    if (deadline_ms != 0) {
        char key[sizeof "18446744073709551615"];
        (void)snprintf(key, sizeof key, "%" PRIu64, deadline_ms);
        if (json_object_get(expiries->by_deadline, key) == NULL) {
            json_object_set_new(expiries->by_deadline, key, json_array());
        }
        json_array_append_new(json_object_get(expiries->by_deadline, key), json_integer(session->id));
    }
}

json_t *report_expiries(const struct monitor *monitor)
{
    struct expiries expiries = {monitor, json_object()};
    state_each_session(cluster_state(monitor->cluster), add_expiry, &expiries);
    return to_json("{so}", "expiry_time_to_session_ids", expiries.by_deadline);
}

json_t *report_watch_summary(const struct monitor *monitor)
{
    struct watch_summary counts = service_metrics(monitor->service)->data_watches;
    return to_json("{so so so}", "num_connections", to_json_count(counts.connections), "num_paths",
                   to_json_count(counts.paths), "num_total_watches", to_json_count(counts.watches));
}
