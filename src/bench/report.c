#include "bench/report.h"

#include "cmdline/output.h"

#include <inttypes.h>

static const struct {
    const char *heading, *key;
    double share;
} percentiles[] = {{"p50 ms", "p50Us", 0.5},
                   {"p99 ms", "p99Us", 0.99},
                   {"p99.9 ms", "p999Us", 0.999},
                   {"max ms", "maxUs", 1}};

static double seconds_of(const struct load_result *result)
{
    return (double)MAX(result->elapsed_ns, 1) / 1e9;
}

static double rate_of(const struct load_result *result)
{
    return (double)result->operations / seconds_of(result);
}

void bench_print_heading(void)
{
    printf("%-15s %11s %12s", "workload", "connections", "operations/s");
    for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++) {
        printf(" %9s", percentiles[i].heading);
    }
    putchar('\n');
}

void bench_print_row(const char *name, const struct workload_size *size, const struct load_result *result)
{
    printf("%-15s %11" PRIu64 " %12.0f", name, size->connections, rate_of(result));
    for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++) {
        printf(" %9.3f", (double)histogram_percentile(&result->latency_us, percentiles[i].share) / 1000);
    }
    putchar('\n');
}

void bench_print_json(const char *name, const struct workload_size *size, const struct load_result *result)
{
    json_t *object =
        json_pack("{ss sI sI sI sf sf}", "workload", name, "connections", (json_int_t)size->connections,
                  "depth", (json_int_t)MAX(size->depth, 1), "operations", (json_int_t)result->operations,
                  "seconds", seconds_of(result), "perSecond", rate_of(result));
    for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++) {
        uint64_t micros = histogram_percentile(&result->latency_us, percentiles[i].share);
        (void)json_object_set_new(object, percentiles[i].key, json_integer((json_int_t)micros));
    }
    output_print_json(stdout, object);
}
