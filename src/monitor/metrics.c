#include "monitor/metrics.h"

#include "monitor/json.h"
#include "monitor/metric.h"

#include <inttypes.h>
#include <stdlib.h>

/* The powers of two, in microseconds, that bound the buckets: 16 us to 16.8 s. */
enum { BUCKET_POWER_MIN = 4, BUCKET_POWER_MAX = 24 };

static struct summary totals_of(const struct metric *metric)
{
    const struct histogram *times = metric->times;
    return times ? (struct summary){times->count, times->sum, times->min, times->max} : metric->totals;
}

static const char *server_state(const struct monitor *monitor)
{
    const char *mode = status_mode(monitor);
    return mode ? mode : "looking";
}

/* The form of `mntr` and `monitor`. */

/* ZooKeeper puts a key before the name. Collectors give up on a line with other characters than these. */
static void put_flat_name(struct buf *name, const struct metric *metric)
{
    bool is_ours = metric->label && strcmp(metric->label, "key") != 0;
    buf_printf(name, "%s%s", is_ours ? metric->name : "", is_ours ? "_" : "");
    for (size_t i = 0; i < metric->key.len; i++) {
        uint8_t byte = metric->key.data[i];
        bool is_plain =
            (byte < 0x80 && isalnum(byte)) || byte == '_' || (i > 0 && (byte == '-' || byte == '.'));
        buf_printf(name, is_plain ? "%c" : "_x%02x", byte);
    }
    buf_printf(name, "%s%s", metric->label && !is_ours ? "_" : "", is_ours ? "" : metric->name);
}

static void report_part(json_t *report, const char *part, const char *name, json_t *value)
{
    char *whole = must_format("%s_%s", part, name);
    json_object_set_new(report, whole, value);
    free(whole);
}

/* Whole numbers but for the mean, as collectors that fix a field's type have it from ZooKeeper. */
static void report_summary(json_t *report, const char *name, const struct metric *metric)
{
    static const struct {
        const char *name;
        double share;
    } percentiles[] = {{"p50", 0.5}, {"p95", 0.95}, {"p99", 0.99}, {"p999", 0.999}};
    struct summary totals = totals_of(metric);
    uint64_t units = MAX(metric->units_per_ms, 1);
    uint64_t scaled_mean = (uint64_t)((double)totals.sum * 10000 / (double)(units * MAX(totals.count, 1)));
    report_part(report, "avg", name, json_real((double)scaled_mean / 10000));
    report_part(report, "min", name, to_json_count(totals.min / units));
    report_part(report, "max", name, to_json_count(totals.max / units));
    report_part(report, "cnt", name, to_json_count(totals.count));
    report_part(report, "sum", name, to_json_count(totals.sum / units));
    for (size_t i = 0; metric->kind == PERCENTILES && i < ARRAY_COUNT(percentiles); i++) {
        report_part(report, percentiles[i].name, name,
                    to_json_count(histogram_percentile(metric->times, percentiles[i].share) / units));
    }
}

static void report_metric(void *report, const struct metric *metric)
{
    struct buf name = {0};
    put_flat_name(&name, metric);
    if (metric->kind >= TOTALS) {
        report_summary(report, (const char *)name.data, metric);
    } else {
        json_int_t whole = metric->value < 0x1p63 ? (json_int_t)metric->value : INT64_MAX;
        json_object_set_new(report, (const char *)name.data,
                            metric->kind == FRACTION ? json_real(metric->value) : json_integer(whole));
    }
    buf_free(&name);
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
    metrics_each(monitor, (struct metric_visitor){report_metric, report});
    return report;
}

/* Prometheus's form. */

struct exposition {
    struct buf *out;
    const char *described; /* the name that the last HELP line was for */
};

/* Up to and with the blank before the value. Prometheus refuses the whole page over broken UTF-8. */
static void begin_sample(struct buf *out, const char *name, const char *suffix, const struct metric *metric)
{
    buf_printf(out, "%s%s", name, suffix);
    if (metric->label) {
        json_t *key = to_json_text(metric->key);
        buf_printf(out, "{%s=\"", metric->label);
        for (const char *at = json_string_value(key); *at; at++) {
            buf_put(out, "\\", strchr("\"\\\n", *at) != NULL);
            buf_put(out, *at == '\n' ? "n" : at, 1);
        }
        buf_printf(out, "\"}");
        json_decref(key);
    }
    buf_printf(out, " ");
}

static void expose_totals(struct buf *out, const char *name, const struct metric *metric, double units)
{
    begin_sample(out, name, "_count", metric);
    buf_printf(out, "%" PRIu64 "\n", totals_of(metric).count);
    begin_sample(out, name, "_sum", metric);
    buf_printf(out, "%.15g\n", (double)totals_of(metric).sum / units);
}

static void expose_quantiles(struct buf *out, const struct metric *metric)
{
    static const double shares[] = {0.5, 0.9, 0.99};
    for (size_t i = 0; i < ARRAY_COUNT(shares); i++) {
        buf_printf(out, "%s{quantile=\"%g\"} ", metric->name, shares[i]);
        buf_printf(out, metric->times->count ? "%.15g\n" : "NaN\n",
                   (double)histogram_percentile(metric->times, shares[i]) / metric->units_per_ms);
    }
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
    expose_totals(out, name, metric, 1e6);
}

static void expose_metric(void *arg, const struct metric *metric)
{
    struct exposition *exposition = arg;
    struct buf *out = exposition->out;
    if (metric->histogram_name) {
        expose_histogram(out, metric);
    }
    if (strcmp(exposition->described, metric->name) != 0) {
        const char *type = metric->kind >= TOTALS ? "summary" : metric->kind == COUNTER ? "counter" : "gauge";
        buf_printf(out, "# HELP %s %s%s\n# TYPE %s %s\n", metric->name, metric->help,
                   metric->times ? " In milliseconds." : "", metric->name, type);
        exposition->described = metric->name;
    }
    if (metric->times) {
        expose_quantiles(out, metric);
    }
    if (metric->kind >= TOTALS) {
        expose_totals(out, metric->name, metric, MAX(metric->units_per_ms, 1));
    } else {
        begin_sample(out, metric->name, "", metric);
        buf_printf(out, "%.15g\n", metric->value);
    }
}

void metrics_expose(const struct monitor *monitor, struct buf *out)
{
    buf_printf(out,
               "# HELP paddock_info Paddock's version and this server's mode.\n# TYPE paddock_info gauge\n"
               "paddock_info{version=\"" PADDOCK_VERSION "\",server_state=\"%s\"} 1\n",
               server_state(monitor));
    metrics_each(monitor, (struct metric_visitor){expose_metric, &(struct exposition){out, ""}});
}
