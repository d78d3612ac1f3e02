/* What the ensemble has agreed about the Apache ensemble that it follows, and the rule for cutting over.
 * src/follow proposes the steps that change it, and fsm/follow_steps.c applies them. */
#pragma once

#include "apache/format.h"
#include "wire/weights.h"

/* Snapshots store these numbers. */
enum follow_stage { FOLLOW_NEVER, FOLLOW_FOLLOWING, FOLLOW_CUT_OVER };

/* What the server beside one of Apache's last said of it. */
struct fence {
    uint64_t apache_id;
    uint64_t nonce; /* by which that server knows that it has been heard */
    bool stands;    /* otherwise the rest is 0, and Apache may be running */
    int64_t current_epoch, accepted_epoch, last_zxid;
    uint64_t voters_hash; /* of those in its configuration */
};

struct followed {
    enum follow_stage stage;
    uint64_t digest; /* Apache's, of the tree */
    uint64_t digests_compared, differences;
    uint64_t voters_hash; /* of those that Apache's leader names; 0 if it names none, as before 3.5 */
    uint64_t copy_id;     /* of the tree in the machine's seed_loader; snapshots leave it out */
    size_t fence_count;
    struct fence fences[MEMBERS_MAX];
};

/* A COMMAND_FOLLOW has one of these as its opcode, and the rest as its body. */
enum follow_step {
    FOLLOW_STEP_TRANSACTION = 1, /* the zxid that it follows, and the transaction */
    FOLLOW_STEP_COPY_BEGIN,      /* an id for a copy of Apache's whole tree */
    FOLLOW_STEP_COPY_CHUNK,      /* that id, and a chunk of the copy's snapshot */
    FOLLOW_STEP_COPY_END,        /* that id, and the copy's digest */
    FOLLOW_STEP_FENCE,           /* a fence */
    FOLLOW_STEP_CUT_OVER,        /* a copy's id or 0, a fence's Apache id, the voters, and the tail */
    FOLLOW_STEPS,
};

void fence_encode(const struct fence *fence, struct buf *out);
struct fence fence_decode(struct reader *in);
void followed_encode(const struct followed *followed, struct buf *out);
void followed_decode(struct reader *in, struct followed *followed);

/* Apache's voters with their weights. Without group lines they are one group, and each weighs 1. */
struct weights followed_voters(const struct members *members, const struct weights *weights);
/* Never 0, unless there are none. */
uint64_t followed_voters_hash(const struct weights *voters);

/* NULL if nothing was ever said of that server. */
const struct fence *followed_fence(const struct followed *followed, uint64_t apache_id);
/* Whether a quorum of `voters` is fenced in which that one is the best, as Apache's own election ranks them.
 * Its history then holds every write that Apache has committed, and Apache can commit no more. */
bool followed_may_cut_over(const struct followed *followed, const struct weights *voters, uint64_t apache_id);
/* Where its history ends. That can be the start of an epoch with no transaction yet. */
int64_t fence_end_zxid(const struct fence *fence);
/* Whether the transactions in `tail`, each with its length, lead from `zxid` to that end within one epoch. */
bool fence_tail_fits(const struct fence *fence, int64_t zxid, struct slice tail);
