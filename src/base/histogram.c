#include "base/histogram.h"

enum { STEP_BITS = 3, STEPS = 1 << STEP_BITS };

static size_t bucket_of(uint64_t value)
{
    if (value < STEPS) {
        return value;
    }
    size_t shift = 63 - (size_t)__builtin_clzll(value) - STEP_BITS;
    return MIN(shift * STEPS + (value >> shift), HISTOGRAM_BUCKETS - 1);
}

static uint64_t highest_in(size_t bucket)
{
    return bucket < STEPS ? bucket : ((STEPS + bucket % STEPS + 1) << (bucket / STEPS - 1)) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t times)
{
    histogram->min = histogram->count ? MIN(histogram->min, value) : value;
    histogram->max = MAX(histogram->max, value);
    histogram->count += times;
    histogram->sum += value * times;
    histogram->buckets[bucket_of(value)] += times;
}

uint64_t histogram_percentile(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen >= share * (double)histogram->count) {
            return MIN(highest_in(bucket), histogram->max);
        }
    }
    return histogram->max;
}

uint64_t histogram_count_below(const struct histogram *histogram, uint64_t limit)
{
    uint64_t count = 0;
    for (size_t bucket = 0; bucket < bucket_of(limit); bucket++) {
        count += histogram->buckets[bucket];
    }
    return count;
}
