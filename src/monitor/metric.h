/* One metric, as the tables hand it to the formats. */
#pragma once

#include "base/histogram.h"
#include "base/summary.h"
#include "monitor/status.h"

enum metric_kind {
    GAUGE,
    FRACTION, /* a gauge that is no whole number */
    COUNTER,
    TOTALS,      /* a summary without percentiles */
    SUMMARY,     /* of times, in milliseconds; Prometheus gets percentiles */
    PERCENTILES, /* the same, and mntr gets them too */
};

struct metric {
    const char *name;
    enum metric_kind kind;
    double value;
    const char *help;
    bool absent;
    struct summary totals;
    const struct histogram *times;
    unsigned units_per_ms;      /* of `times` */
    const char *histogram_name; /* if Prometheus is to get the buckets too; the times are then in us */
    /* For one of several with this name, which come one after the other. The key may be a client's text. */
    const char *label;
    struct slice key;
};

/* clang-format off */
#define NUMBER(name, kind, value, ...) {name, kind, (double)(value), .help = __VA_ARGS__}
#define SUMS(name, summary, ...) {name, TOTALS, .totals = (summary), .help = __VA_ARGS__}
#define TIMES(name, kind, histogram, units, ...) \
    {name, kind, .times = (histogram), .units_per_ms = (units), .help = __VA_ARGS__}
/* clang-format on */

struct metric_visitor {
    void (*visit)(void *arg, const struct metric *metric);
    void *arg;
};

static inline void metrics_visit(struct metric_visitor visitor, const struct metric *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!table[i].absent) {
            visitor.visit(visitor.arg, &table[i]);
        }
    }
}

/* All of them, in metric_tables.c. */
void metrics_each(const struct monitor *monitor, struct metric_visitor visitor);
/* The last part of that, in metric_namespaces.c. */
void metrics_of_namespaces(const struct monitor *monitor, struct metric_visitor visitor);
