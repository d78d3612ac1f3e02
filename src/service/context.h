/* What the service lends to its parts: the settings, the cluster, the clock and the counters. It holds no
 * part's state and leads to no part. */
#pragma once

#include "base/log.h"
#include "service/inspect.h"

#include <inttypes.h>
#include <stdlib.h>

/* A turn has four parts: taking input, applying entries, delivering events, and resuming the connections that
 * had to wait. Each may do `turn_work` units of work, and leaves the rest for the next turn. A unit is a byte
 * copied, or about a nanosecond. Work is counted and not timed, so that a simulation replays. */
enum { WORK_A_TURN = 2000 * 1000, WORK_REQUEST = 300, WORK_CHANGE = 500, WORK_EVENT = 20, WORK_SEND = 8000 };
enum { WORK_SORT = 400 }; /* a child, for pages. Below WORK_CHANGE, so that sorting gains on creates. */
/* Once it is spent, each connection may still do this fraction of it, so small requests wait for nobody. */
enum { WORK_SHARES = 256 };

struct service_context {
    struct service_options options;
    struct cluster *cluster;
    const struct cluster_host *host; /* the cluster's, for time and randomness */
    struct service_host service_host;
    unsigned rules;          /* enum state_rule */
    uint64_t now_us, now_ms; /* monotonic, as of the last context_read_clock */
    size_t work;             /* done in this part of the turn */
    bool tree_is_full;       /* as of this turn */
    struct service_metrics metrics;
    struct meter *meter;  /* NULL unless requests are being counted by path */
    struct list readings; /* of the past */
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

static inline bool context_is_spent(const struct service_context *context)
{
    return context->work >= context->options.turn_work;
}

/* For a request that needs version 2 while that is not active: asks for it, and tells whether to wait. That
 * takes a commit, but may never happen if the leader misses a member that we hear. `asked_ms` is the
 * caller's, and starts at 0. */
static inline bool context_awaits_version(struct service_context *context, uint64_t *asked_ms,
                                          uint64_t wait_ms)
{
    if (!cluster_may_use_version(context->cluster, VERSION_2)) {
        return false;
    }
    (void)cluster_use_version(context->cluster, VERSION_2);
    *asked_ms = *asked_ms ? *asked_ms : context->now_ms;
    return context->now_ms - *asked_ms < wait_ms;
}
