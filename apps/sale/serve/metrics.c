#include "serve/metrics.h"

#include <inttypes.h>
#include <stdio.h>

static const int64_t bounds_ms[METRICS_BUCKETS] = {5,   10,   25,   50,   100,   250,
                                                   500, 1000, 2500, 5000, 10000, 30000};

static const char *const outcome_names[OUTCOME_COUNT] = {
    [OUTCOME_ORDERED] = "ordered",
    [OUTCOME_SOLD_OUT] = "sold_out",
    [OUTCOME_NO_PRODUCT] = "no_such_product",
    [OUTCOME_BAD_INPUT] = "bad_input",
    [OUTCOME_UNAVAILABLE] = "unavailable",
    [OUTCOME_STOPPED] = "stopped",
    [OUTCOME_UNKNOWN] = "outcome_unknown",
};

void metrics_count_purchase(struct metrics *metrics, enum outcome outcome, int64_t took_ns)
{
    metrics->purchases[outcome]++;
    metrics->count++;
    metrics->total_ns += took_ns;
    for (size_t i = 0; i < METRICS_BUCKETS; i++) {
        metrics->buckets[i] += took_ns <= bounds_ms[i] * NS_PER_MS;
    }
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    (void)fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_gauge(FILE *out, const char *name, const char *help, int64_t value)
{
    describe(out, name, "gauge", help);
    (void)fprintf(out, "%s %" PRId64 "\n", name, value);
}

static void print_purchases(FILE *out, const struct metrics *metrics)
{
    static const char name[] = "paddock_sale_purchases_total";
    describe(out, name, "counter", "Requests to buy, by their answer.");
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        if (outcome_names[i]) {
            (void)fprintf(out, "%s{outcome=\"%s\"} %" PRId64 "\n", name, outcome_names[i],
                          metrics->purchases[i]);
        }
    }
}

static void print_durations(FILE *out, const struct metrics *metrics)
{
    static const char name[] = "paddock_sale_purchase_seconds";
    describe(out, name, "histogram", "Time from a request to buy until its answer.");
    for (size_t i = 0; i < METRICS_BUCKETS; i++) {
        (void)fprintf(out, "%s_bucket{le=\"%g\"} %" PRId64 "\n", name, (double)bounds_ms[i] / 1e3,
                      metrics->buckets[i]);
    }
    (void)fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRId64 "\n%s_sum %.6f\n%s_count %" PRId64 "\n", name,
                  metrics->count, name, (double)metrics->total_ns / 1e9, name, metrics->count);
}

char *metrics_text(const struct metrics *metrics)
{
    char *text = NULL;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));
    print_purchases(out, metrics);
    print_durations(out, metrics);
    print_gauge(out, "paddock_sale_waiting_buyers", "Buyers in the queue.", metrics->waiting);
    print_gauge(out, "paddock_sale_connections", "Open HTTP connections.", metrics->connections);
    print_gauge(out, "paddock_sale_ensemble_connected", "1 while the session has a connection.",
                metrics->connected);
    return must(fclose(out) == 0 ? text : NULL);
}
