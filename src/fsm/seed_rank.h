/* How advanced a seed is. bootstrap/seed.h says what a seed is. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

/* A zeroed rank is that of no seed, and is below all others. */
struct seed_rank {
    bool present;
    uint64_t epoch, position;
};

int seed_rank_compare(struct seed_rank a, struct seed_rank b);
void seed_rank_encode(struct seed_rank rank, struct buf *out);
struct seed_rank seed_rank_decode(struct reader *in);

/* The first zxid of the epoch after that of `zxid`. */
int64_t seed_next_epoch(int64_t zxid);
