/* What an instance has answered to buyers, for Prometheus. Only the HTTP thread uses it. */
#pragma once

#include "serve/ticket.h"

enum { METRICS_BUCKETS = 12 };

/* It starts zeroed. */
struct metrics {
    int64_t purchases[OUTCOME_COUNT];
    int64_t buckets[METRICS_BUCKETS]; /* how many took no longer than each bound */
    int64_t count, total_ns;

    int64_t waiting, connections; /* the caller sets these before metrics_text */
    bool connected;
};

void metrics_count_purchase(struct metrics *metrics, enum outcome outcome, int64_t took_ns);

/* In the text exposition format. The caller frees it. */
char *metrics_text(const struct metrics *metrics);
