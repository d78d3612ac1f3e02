#include "fsm/followed.h"

#include "state/import.h"

#include <xxhash.h>

void fence_encode(const struct fence *fence, struct buf *out)
{
    buf_put_u64(out, fence->apache_id);
    buf_put_u64(out, fence->nonce);
    buf_put_u8(out, fence->stands);
    buf_put_i64(out, fence->current_epoch);
    buf_put_i64(out, fence->accepted_epoch);
    buf_put_i64(out, fence->last_zxid);
    buf_put_u64(out, fence->voters_hash);
}

struct fence fence_decode(struct reader *in)
{
    struct fence fence;
    fence.apache_id = reader_u64(in);
    fence.nonce = reader_u64(in);
    fence.stands = reader_bool(in);
    fence.current_epoch = reader_i64(in);
    fence.accepted_epoch = reader_i64(in);
    fence.last_zxid = reader_i64(in);
    fence.voters_hash = reader_u64(in);
    if (fence.current_epoch < 0 || fence.accepted_epoch < fence.current_epoch ||
        fence.accepted_epoch >= apache_epoch_of(STATE_ZXID_MAX)) {
        reader_fail(in);
    }
    return fence;
}

void followed_encode(const struct followed *followed, struct buf *out)
{
    buf_put_u8(out, (uint8_t)followed->stage);
    buf_put_u64(out, followed->digest);
    buf_put_u64(out, followed->digests_compared);
    buf_put_u64(out, followed->differences);
    buf_put_u64(out, followed->voters_hash);
    buf_put_u8(out, (uint8_t)followed->fence_count);
    for (size_t i = 0; i < followed->fence_count; i++) {
        fence_encode(&followed->fences[i], out);
    }
}

void followed_decode(struct reader *in, struct followed *followed)
{
    followed->stage = reader_u8(in);
    followed->digest = reader_u64(in);
    followed->digests_compared = reader_u64(in);
    followed->differences = reader_u64(in);
    followed->voters_hash = reader_u64(in);
    size_t count = reader_u8(in);
    if (followed->stage > FOLLOW_CUT_OVER || count > MEMBERS_MAX) {
        reader_fail(in);
        return;
    }
    while (followed->fence_count < count) {
        followed->fences[followed->fence_count++] = fence_decode(in);
    }
}

struct weights followed_voters(const struct members *members, const struct weights *weights)
{
    struct weights voters = *weights;
    for (size_t i = 0; i < members->count && weights->count == 0; i++) {
        if (!members->all[i].observer) {
            voters.all[voters.count++] = (struct weighted_server){members->all[i].id, .weight = 1};
        }
    }
    return voters;
}

uint64_t followed_voters_hash(const struct weights *voters)
{
    uint64_t sum = 0; /* So that their order does not matter. */
    for (const struct weighted_server *voter = voters->all; voter < voters->all + voters->count; voter++) {
        uint64_t words[] = {htole64(voter->id), htole64(voter->group), htole64(voter->weight)};
        sum += XXH3_64bits(words, sizeof words);
    }
    return sum | (voters->count > 0);
}

const struct fence *followed_fence(const struct followed *followed, uint64_t apache_id)
{
    for (size_t i = 0; i < followed->fence_count; i++) {
        if (followed->fences[i].apache_id == apache_id) {
            return &followed->fences[i];
        }
    }
    return NULL;
}

int64_t fence_end_zxid(const struct fence *fence)
{
    return MAX(fence->last_zxid, fence->current_epoch << APACHE_EPOCH_SHIFT);
}

/* One with no data may have been emptied, and have forgotten what it acknowledged. */
static bool counts(const struct fence *fence, uint64_t voters_hash)
{
    return fence && fence->stands && fence->current_epoch > 0 && fence->voters_hash == voters_hash;
}

/* A crash can leave a voter with a new epoch and without that epoch's history, so both must be compared. */
static bool is_ahead(const struct fence *a, const struct fence *b)
{
    return a->current_epoch != b->current_epoch ? a->current_epoch > b->current_epoch
                                                : a->last_zxid > b->last_zxid;
}

bool followed_may_cut_over(const struct followed *followed, const struct weights *voters, uint64_t apache_id)
{
    uint64_t hash = followed_voters_hash(voters);
    const struct fence *best = followed_fence(followed, apache_id);
    if (followed->stage != FOLLOW_FOLLOWING || !counts(best, hash) ||
        (followed->voters_hash != 0 && followed->voters_hash != hash)) {
        return false;
    }
    weighted_set among = 0;
    bool votes = false;
    for (size_t i = 0; i < voters->count; i++) {
        const struct fence *fence = followed_fence(followed, voters->all[i].id);
        among |= (weighted_set)(counts(fence, hash) && !is_ahead(fence, best)) << i;
        votes |= fence == best;
    }
    return votes && weights_smallest_quorum(voters, among) != 0;
}

bool fence_tail_fits(const struct fence *fence, int64_t zxid, struct slice tail)
{
    struct transaction transaction;
    for (struct reader in = reader_of(tail); in.left > 0;) {
        if (!transaction_decode(reader_sized(&in), &transaction)) {
            return false;
        }
        zxid += transaction.zxid == zxid + 1;
    }
    return zxid == fence_end_zxid(fence);
}
