/* The metrics whose names end in _per_namespace. */
#include "monitor/metric.h"
#include "monitor/origin.h"
#include "monitor/viewer.h"
#include "state/inspect.h"

/* A quota takes three nodes or more. With more than these, adding them up would hold the loop. */
enum { QUOTA_NODES_MAX = 30000 };

struct gathering {
    struct namespaces namespaces;
    bool shows_names;
};

/* Monitoring needs no login, so unless told to, it names only what a client without one could list. */
static bool may_show_names(const struct monitor *monitor)
{
    const struct config *config = monitor->config;
    struct viewer anyone = {monitor, .caller = &(struct state_caller){0}};
    return config->metrics_show_namespaces ||
           (config->auth.required_schemes == NULL && !origin_needs_certificate(config) &&
            viewer_may_list_above(&anyone, SLICE_LITERAL("/zookeeper")));
}

static struct namespace_figures *figures_for(struct gathering *gathering, struct slice name)
{
    return namespaces_get(&gathering->namespaces,
                          gathering->shows_names ? name : SLICE_LITERAL(NAMESPACE_OTHER));
}

/* A client may have written any numbers into a quota. */
static void add_figure(int64_t *sum, int64_t figure)
{
    if (figure >= 0 && __builtin_add_overflow(MAX(*sum, 0), figure, sum)) {
        *sum = INT64_MAX;
    }
}

static void add_quota(void *arg, struct slice path, struct quota_figures quota)
{
    struct namespace_figures *figures = figures_for(arg, namespace_of(path));
    if (!figures->has_quota) {
        figures->has_quota = true;
        figures->quota.count_limit = figures->quota.bytes_limit = -1;
    }
    add_figure(&figures->quota.count, quota.count);
    add_figure(&figures->quota.bytes, quota.bytes);
    add_figure(&figures->quota.count_limit, quota.count_limit);
    add_figure(&figures->quota.bytes_limit, quota.bytes_limit);
}

static void gather(const struct monitor *monitor, struct gathering *gathering)
{
    TABLE_EACH (link, &service_metrics(monitor->service)->namespaces.by_name) {
        const struct namespace_figures *counted = CONTAINER_OF(link, struct namespace_figures, link);
        struct namespace_figures *figures = figures_for(gathering, counted->name);
        summary_merge(&figures->read_bytes, counted->read_bytes);
        summary_merge(&figures->write_bytes, counted->write_bytes);
        figures->quota_refusals += counted->quota_refusals;
    }
    state_each_quota(cluster_state(monitor->cluster), QUOTA_NODES_MAX, add_quota, gathering);
}

/* False past the last. */
static bool metric_at(size_t index, const struct namespace_figures *of, struct metric *metric)
{
    /* clang-format off */
    const struct metric table[] = {
        SUMS("read_per_namespace", of->read_bytes, "Bytes of each read on this server.",
               .absent = of->read_bytes.count == 0),
        SUMS("write_per_namespace", of->write_bytes, "Bytes of each write in the ensemble.",
               .absent = of->write_bytes.count == 0),
        NUMBER("quota_count_limit_per_namespace", GAUGE, of->quota.count_limit,
               "Nodes that its quotas allow, or -1.", .absent = !of->has_quota),
        NUMBER("quota_bytes_limit_per_namespace", GAUGE, of->quota.bytes_limit,
               "Bytes that its quotas allow, or -1.", .absent = !of->has_quota),
        NUMBER("quota_count_usage_per_namespace", GAUGE, of->quota.count,
               "Nodes under its quotas.", .absent = !of->has_quota),
        NUMBER("quota_bytes_usage_per_namespace", GAUGE, of->quota.bytes,
               "Bytes under its quotas.", .absent = !of->has_quota),
        NUMBER("quota_exceeded_error_per_namespace", COUNTER, of->quota_refusals,
               "Writes that a hard quota refused while this server led.",
               .absent = !of->has_quota && of->quota_refusals == 0),
    };
    /* clang-format on */
    if (index >= ARRAY_COUNT(table)) {
        return false;
    }
    *metric = table[index];
    metric->label = "key";
    metric->key = of->name;
    return true;
}

void metrics_of_namespaces(const struct monitor *monitor, struct metric_visitor visitor)
{
    struct gathering gathering = {.shows_names = may_show_names(monitor)};
    gather(monitor, &gathering);
    struct metric metric;
    for (size_t index = 0; metric_at(index, &(struct namespace_figures){0}, &metric); index++) {
        TABLE_EACH (link, &gathering.namespaces.by_name) {
            (void)metric_at(index, CONTAINER_OF(link, struct namespace_figures, link), &metric);
            metrics_visit(visitor, &metric, 1);
        }
    }
    namespaces_clear(&gathering.namespaces);
}
