/* A seeded generator (SplitMix64) for jitter and tests. Never for secrets. */
#pragma once

#include "base/base.h"

static inline uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

/* From 0 up to, but not including, `limit`. */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    ASSERT(limit > 0);
    return random_next(state) % limit;
}
