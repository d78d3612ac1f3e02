/* A distribution of measurements in constant space: eight buckets a power of two, so a percentile is
 * at most an eighth too high. A zeroed one is empty. */
#pragma once

#include "base/base.h"

enum { HISTOGRAM_BUCKETS = 8 * 38 };

struct histogram {
    uint64_t count, sum, min, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t times);
/* The value that `share` (0 to 1) of the measurements do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
/* How many measurements are below `limit`. Exact where `limit` is a power of two. */
uint64_t histogram_count_below(const struct histogram *histogram, uint64_t limit);
