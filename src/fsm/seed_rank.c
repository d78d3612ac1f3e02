#include "fsm/seed_rank.h"

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int seed_rank_compare(struct seed_rank a, struct seed_rank b)
{
    if (a.present != b.present) {
        return compare(a.present, b.present);
    }
    return a.epoch != b.epoch ? compare(a.epoch, b.epoch) : compare(a.position, b.position);
}

void seed_rank_encode(struct seed_rank rank, struct buf *out)
{
    buf_put_u8(out, rank.present);
    buf_put_u64(out, rank.epoch);
    buf_put_u64(out, rank.position);
}

struct seed_rank seed_rank_decode(struct reader *in)
{
    struct seed_rank rank;
    rank.present = reader_bool(in);
    rank.epoch = reader_u64(in);
    rank.position = reader_u64(in);
    return rank;
}

int64_t seed_next_epoch(int64_t zxid)
{
    return (int64_t)(MIN(((uint64_t)zxid >> 32) + 1, INT32_MAX) << 32);
}
