#include "monitor/metrics.h"

#include "monitor/json.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <uv.h>

enum metric_kind {
    GAUGE,
    FRACTION, /* a gauge that is no whole number */
    COUNTER,
    SUM,         /* a summary in ZooKeeper, of which only the sum is known here */
    SUMMARY,     /* of times, in milliseconds */
    PERCENTILES, /* a summary that mntr shows with percentiles */
};

struct metric {
    const char *name;
    enum metric_kind kind;
    double value;
    const char *help;
    bool absent;
    const struct histogram *times;
    unsigned units_per_ms;      /* of `times` */
    const char *histogram_name; /* if Prometheus is to get the buckets too; the times are then in us */
};

typedef void (*metric_visitor)(void *arg, const struct metric *metric);

/* The powers of two, in microseconds, that bound the buckets: 16 us to 16.8 s. */
enum { BUCKET_POWER_MIN = 4, BUCKET_POWER_MAX = 24 };

struct membership {
    size_t voters, learners, synced_followers, synced_observers;
    uint64_t lag_entries;
};

static struct membership count_members(const struct monitor *monitor, const struct cluster_view *view)
{
    struct membership counts = {0};
    for (size_t i = 0; i < view->peer_count; i++) {
        const struct peer_view *peer = &view->peers[i];
        counts.voters += peer->member.votes;
        if (peer->member.id != cluster_options(monitor->cluster)->server_id && peer->linked) {
            counts.learners++;
            *(peer->member.votes ? &counts.synced_followers : &counts.synced_observers) += peer->synced;
            counts.lag_entries =
                MAX(counts.lag_entries + view->applied_index, peer->status.applied) - view->applied_index;
        }
    }
    return counts;
}

/* Negative if they cannot be counted. */
static double count_open_descriptors(void)
{
    DIR *dir = opendir("/proc/self/fd");
    double count = -1; /* The walk has one of its own. */
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        count += entry->d_name[0] != '.';
    }
    if (dir) {
        (void)closedir(dir);
    }
    return count;
}

struct process_use {
    double descriptors, descriptors_max, resident_bytes, cpu_seconds;
};

static struct process_use measure_process(void)
{
    struct rlimit limit = {0};
    size_t resident_bytes = 0;
    struct timespec cpu = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    (void)uv_resident_set_memory(&resident_bytes);
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    return (struct process_use){count_open_descriptors(), (double)limit.rlim_cur, (double)resident_bytes,
                                (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9};
}

static void each_metric(const struct monitor *monitor, metric_visitor visit, void *arg)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    const struct cluster_metrics *cluster = cluster_metrics(monitor->cluster);
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    struct membership members = count_members(monitor, &view);
    struct state_totals tree = state_totals(cluster_state(monitor->cluster));
    struct latency latency = status_latency(&service->traffic);
    struct proposal_sizes proposal = status_proposal_sizes(monitor);
    struct process_use process = measure_process();
    struct histogram load_ms = {0};
    histogram_add(&load_ms, monitor->disk->load_ms, 1);
    uint64_t now_ms = status_now_ms(monitor);
    const uint64_t *events = service->events_sent;
    bool alone = monitor->config->standalone;
    bool not_leading = !status_leads(monitor);

/* clang-format off */
#define NUMBER(name, kind, value, ...) {name, kind, (double)(value), .help = __VA_ARGS__}
#define TIMES(name, kind, histogram, units, ...) \
    {name, kind, .times = (histogram), .units_per_ms = (units), .help = __VA_ARGS__}
    const struct metric table[] = {
        NUMBER("uptime", GAUGE, now_ms - monitor->started_ms, "Milliseconds since the start."),
        NUMBER("quorum_size", GAUGE, members.voters, "Voting members.", .absent = alone),

        NUMBER("avg_latency", FRACTION, latency.average_ms,
               "Mean request latency in ms since the last reset."),
        NUMBER("min_latency", GAUGE, latency.min_ms, "Least request latency in ms since the last reset."),
        NUMBER("max_latency", GAUGE, latency.max_ms, "Greatest request latency in ms since the last reset."),
        NUMBER("packets_received", GAUGE, service->traffic.packets_received,
               "Requests since the last reset."),
        NUMBER("packets_sent", GAUGE, service->traffic.packets_sent,
               "Replies and events since the last reset."),
        NUMBER("num_alive_connections", GAUGE, service->connections, "Client connections."),
        NUMBER("outstanding_requests", GAUGE, service->outstanding_requests, "Requests not yet answered."),
        NUMBER("bytes_received_count", COUNTER, service->bytes_received, "Bytes from clients."),
        NUMBER("response_bytes", COUNTER, service->bytes_sent, "Bytes to clients."),

        NUMBER("znode_count", GAUGE, status_node_count(monitor), "Nodes, with the root counted twice."),
        NUMBER("watch_count", GAUGE, service->watches, "Watches of this server's clients."),
        NUMBER("ephemerals_count", GAUGE, tree.ephemerals, "Ephemeral nodes."),
        NUMBER("approximate_data_size", GAUGE, tree.path_and_data_bytes, "Bytes of all paths and data."),
        NUMBER("global_sessions", GAUGE, tree.sessions, "Sessions in the ensemble."),
        NUMBER("local_sessions", GAUGE, service->read_only_sessions, "Read-only sessions on this server."),

        NUMBER("open_file_descriptor_count", GAUGE, process.descriptors, "Open file descriptors.",
               .absent = process.descriptors < 0),
        NUMBER("max_file_descriptor_count", GAUGE, process.descriptors_max, "The limit on file descriptors."),
        NUMBER("process_resident_memory_bytes", GAUGE, process.resident_bytes, "Resident memory.",
               .absent = process.resident_bytes == 0),
        NUMBER("process_cpu_seconds_total", COUNTER, process.cpu_seconds, "CPU time, user and system."),

        NUMBER("learners", GAUGE, members.learners, "Followers and observers that answer.",
               .absent = not_leading),
        NUMBER("followers", GAUGE, members.learners, "The former name of learners.", .absent = not_leading),
        NUMBER("synced_followers", GAUGE, members.synced_followers, "Followers that have caught up.",
               .absent = not_leading),
        NUMBER("synced_observers", GAUGE, members.synced_observers, "Observers that have caught up.",
               .absent = not_leading),
        NUMBER("leader_uptime", GAUGE, now_ms - view.leader_since_ms, "Milliseconds as the leader.",
               .absent = not_leading),
        NUMBER("last_proposal_size", GAUGE, proposal.last, "Bytes of the last log entry.",
               .absent = not_leading),
        NUMBER("min_proposal_size", GAUGE, proposal.min, "Bytes of the smallest log entry.",
               .absent = not_leading),
        NUMBER("max_proposal_size", GAUGE, proposal.max, "Bytes of the largest log entry.",
               .absent = not_leading),

        NUMBER("paddock_active_version", GAUGE, cluster_version(monitor->cluster),
               "The version of what the ensemble stores and replicates."),
        NUMBER("paddock_newest_version", GAUGE, VERSION_NEWEST, "The newest version that this server knows."),
        NUMBER("proposal_count", COUNTER, cluster->proposals, "Log entries proposed as the leader."),
        NUMBER("commit_count", COUNTER, cluster->commits, "Log entries applied."),
        NUMBER("looking_count", COUNTER, cluster->elections, "Times that this server was without a leader."),
        NUMBER("snap_count", COUNTER, cluster->snapshots_sent, "Snapshots sent to other servers."),
        NUMBER("digest_mismatches_count", COUNTER, cluster->digest_mismatches,
               "Times that another server's state differed at the same log entry."),
        NUMBER("connection_request_count", COUNTER, service->connections_requested, "Handshakes accepted."),
        NUMBER("connection_drop_count", COUNTER, service->connections_dropped,
               "Connections that the server closed for a fault, a limit or want of a quorum."),
        NUMBER("connection_rejected", COUNTER, service->connections_rejected,
               "Connections over maxClientCnxns or maxCnxns."),
        NUMBER("stale_sessions_expired", COUNTER, service->sessions_expired,
               "Sessions expired as the leader."),
        NUMBER("auth_failed_count", GAUGE, service->auth_failures, "Failed or missing authentications."),
        NUMBER("node_created_watch_count", SUM, events[WIRE_NODE_CREATED], "NodeCreated events sent."),
        NUMBER("node_deleted_watch_count", SUM, events[WIRE_NODE_DELETED], "NodeDeleted events sent."),
        NUMBER("node_changed_watch_count", SUM, events[WIRE_NODE_DATA_CHANGED],
               "NodeDataChanged events sent."),
        NUMBER("node_children_watch_count", SUM, events[WIRE_NODE_CHILDREN_CHANGED],
               "NodeChildrenChanged events sent."),

        TIMES("readlatency", PERCENTILES, &service->read_latency_us, 1000, "Time to answer a read.",
              .histogram_name = "paddock_read_duration_seconds"),
        TIMES("updatelatency", PERCENTILES, &service->write_latency_us, 1000, "Time to answer a write.",
              .histogram_name = "paddock_write_duration_seconds"),
        TIMES("fsynctime", SUMMARY, &monitor->disk->sync_us, 1000, "Time to sync the log.",
              .histogram_name = "paddock_fsync_duration_seconds"),
        TIMES("snapshottime", SUMMARY, &cluster->snapshot_ms, 1, "Time to take a snapshot."),
        TIMES("election_time", SUMMARY, &cluster->election_ms, 1, "Time without a leader."),
        TIMES("dbinittime", SUMMARY, &load_ms, 1, "Time to read the data at the start."),

        NUMBER("paddock_has_quorum", GAUGE, status_has_quorum(monitor), "1 while it serves with a quorum."),
        NUMBER("paddock_is_leader", GAUGE, status_has_quorum(monitor) && view.role == ROLE_LEADER,
               "1 on the leader, and on a standalone server."),
        NUMBER("paddock_term", GAUGE, view.term, "The election term."),
        NUMBER("paddock_applied_index", GAUGE, view.applied_index, "The last log entry applied."),
        NUMBER("paddock_lag_entries", GAUGE, members.lag_entries,
               "Log entries that another server has applied and this one has not.", .absent = alone),
        NUMBER("paddock_highest_sequence_number", GAUGE, state_highest_counter(cluster_state(monitor->cluster)),
               "The highest sequence counter of any parent. Sequential creates fail at 2147483647."),
        NUMBER("paddock_slow_fsyncs_total", COUNTER, monitor->disk->slow_syncs,
               "Syncs over fsync.warningthresholdms."),
    };
    /* clang-format on */
    for (size_t i = 0; i < ARRAY_COUNT(table); i++) {
        if (!table[i].absent) {
            visit(arg, &table[i]);
        }
    }
}

static void report_part(json_t *report, const char *part, const struct metric *metric, json_t *value)
{
    char *name = must_format("%s_%s", part, metric->name);
    json_object_set_new(report, name, value);
    free(name);
}

/* Whole milliseconds but for the mean, as collectors that fix a field's type have it from ZooKeeper. */
static void report_times(json_t *report, const struct metric *metric)
{
    static const struct {
        const char *name;
        double share;
    } percentiles[] = {{"p50", 0.5}, {"p95", 0.95}, {"p99", 0.99}, {"p999", 0.999}};
    const struct histogram *times = metric->times;
    uint64_t units = metric->units_per_ms;
    uint64_t scaled_mean = times->sum * (10000 / units) / MAX(times->count, 1);
    report_part(report, "avg", metric, json_real((double)scaled_mean / 10000));
    report_part(report, "min", metric, to_json_count(times->min / units));
    report_part(report, "max", metric, to_json_count(times->max / units));
    report_part(report, "cnt", metric, to_json_count(times->count));
    report_part(report, "sum", metric, to_json_count(times->sum / units));
    for (size_t i = 0; metric->kind == PERCENTILES && i < ARRAY_COUNT(percentiles); i++) {
        report_part(report, percentiles[i].name, metric,
                    to_json_count(histogram_percentile(times, percentiles[i].share) / units));
    }
}

static void report_metric(void *arg, const struct metric *metric)
{
    if (metric->times) {
        report_times(arg, metric);
        return;
    }
    json_t *value =
        metric->kind == FRACTION ? json_real(metric->value) : json_integer((json_int_t)metric->value);
    if (metric->kind == SUM) {
        report_part(arg, "sum", metric, value);
    } else {
        json_object_set_new(arg, metric->name, value);
    }
}

static const char *server_state(const struct monitor *monitor)
{
    const char *mode = status_mode(monitor);
    return mode ? mode : "looking";
}

json_t *metrics_report(const struct monitor *monitor)
{
    static const char *const activities[] = {[ROLE_LOOKING] = "looking",
                                             [ROLE_FOLLOWER] = "following",
                                             [ROLE_OBSERVER] = "observing",
                                             [ROLE_LEADER] = "leading"};
    json_t *report = to_json("{ss ss}", "version", STATUS_VERSION, "server_state", server_state(monitor));
    if (!monitor->config->standalone) {
        json_object_set_new(
            report, "peer_state",
            json_sprintf("%s - %s", activities[cluster_role(monitor->cluster)], status_stage(monitor)));
    }
    each_metric(monitor, report_metric, report);
    return report;
}

static void expose_totals(struct buf *out, const char *name, const struct histogram *times, double units)
{
    buf_printf(out, "%s_count %" PRIu64 "\n%s_sum %.15g\n", name, times->count, name,
               (double)times->sum / units);
}

static void expose_summary(struct buf *out, const struct metric *metric)
{
    static const double shares[] = {0.5, 0.9, 0.99};
    const char *name = metric->name;
    buf_printf(out, "# HELP %s %s In milliseconds.\n# TYPE %s summary\n", name, metric->help, name);
    for (size_t i = 0; i < ARRAY_COUNT(shares); i++) {
        buf_printf(out, "%s{quantile=\"%g\"} ", name, shares[i]);
        buf_printf(out, metric->times->count ? "%.15g\n" : "NaN\n",
                   (double)histogram_percentile(metric->times, shares[i]) / metric->units_per_ms);
    }
    expose_totals(out, name, metric->times, metric->units_per_ms);
}

static void expose_histogram(struct buf *out, const struct metric *metric)
{
    const char *name = metric->histogram_name;
    buf_printf(out, "# HELP %s %s\n# TYPE %s histogram\n", name, metric->help, name);
    for (unsigned power = BUCKET_POWER_MIN; power <= BUCKET_POWER_MAX; power++) {
        uint64_t limit_us = UINT64_C(1) << power;
        buf_printf(out, "%s_bucket{le=\"%.15g\"} %" PRIu64 "\n", name, (double)limit_us / 1e6,
                   histogram_count_below(metric->times, limit_us));
    }
    buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, metric->times->count);
    expose_totals(out, name, metric->times, 1e6);
}

static void expose_metric(void *arg, const struct metric *metric)
{
    if (metric->histogram_name) {
        expose_histogram(arg, metric);
    }
    if (metric->times) {
        expose_summary(arg, metric);
        return;
    }
    const char *type = metric->kind == SUM ? "untyped" : metric->kind == COUNTER ? "counter" : "gauge";
    char *name = must_format("%s%s", metric->name, metric->kind == SUM ? "_sum" : "");
    buf_printf(arg, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name, metric->help, name, type, name,
               metric->value);
    free(name);
}

void metrics_expose(const struct monitor *monitor, struct buf *out)
{
    buf_printf(out,
               "# HELP paddock_info Paddock's version and this server's mode.\n# TYPE paddock_info gauge\n"
               "paddock_info{version=\"" PADDOCK_VERSION "\",server_state=\"%s\"} 1\n",
               server_state(monitor));
    each_metric(monitor, expose_metric, out);
}
