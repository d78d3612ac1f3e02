/* What the service lends to its parts: the settings, the cluster, the clock and the counters. It holds no
 * part's state and leads to no part. */
#pragma once

#include "base/log.h"
#include "service/inspect.h"

#include <inttypes.h>
#include <stdlib.h>

struct service_context {
    struct service_options options;
    struct cluster *cluster;
    const struct cluster_host *host; /* the cluster's, for time and randomness */
    const struct service_host *service_host;
    unsigned rules;          /* enum state_rule */
    uint64_t now_us, now_ms; /* monotonic, as of the last context_read_clock */
    struct service_metrics metrics;
    struct log_limit log_limit;
};

/* For a line that clients can provoke, and could otherwise flood the log with. */
#define log_limited(context, ...)                                                                            \
    (log_limit_allows(&(context)->log_limit, (context)->now_ms) ? log_write(__VA_ARGS__) : (void)0)

static inline void context_read_clock(struct service_context *context)
{
    context->now_us = context->host->monotonic_us(context->host->arg);
    context->now_ms = context->now_us / 1000;
}
