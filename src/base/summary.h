/* The count, sum and extremes of some measurements, where a histogram would cost too much. A zeroed one is
 * empty. */
#pragma once

#include "base/base.h"

struct summary {
    uint64_t count, sum, min, max;
};

static inline void summary_merge(struct summary *summary, struct summary other)
{
    if (other.count > 0) {
        summary->min = summary->count ? MIN(summary->min, other.min) : other.min;
        summary->max = MAX(summary->max, other.max);
        summary->count += other.count;
        summary->sum += other.sum;
    }
}

static inline void summary_add(struct summary *summary, uint64_t value)
{
    summary_merge(summary, (struct summary){1, value, value, value});
}
