/* The stream is not enough for a cut-over: Apache answers clients without waiting for observers. Nor is
 * silence, since a leader that we cannot reach may still have a majority. So no timeout ever starts one.
 *
 *     this server                                         the log
 *     neighbour is gone: fence it, read how it ends  ──▶  FENCE
 *     a quorum is fenced, and ours is its best       ──▶  CUT_OVER, with the neighbour's tail or whole tree
 *     or, disarmed                                   ──▶  FENCE that does not stand; only then is it lifted
 *
 * So a fence that the log counts always stands, and the log alone orders a cancel and a cut-over. */
#include "follow/cutover.h"

#include "base/log.h"
#include "state/import.h"

#include <inttypes.h>
#include <stdlib.h>

enum { RETRY_MS_MIN = 500, RETRY_MS_MAX = 30000 };

struct cutover {
    const struct relay_parts *parts;
    const struct backlog *backlog;
    struct copier *copier;
    uint64_t neighbour_id;
    struct weights voters;
    bool may_be_fenced, armed;

    bool has_ending;
    struct apache_ending ending;
    struct fence told; /* its nonce is 0 if nothing has been proposed */
    bool wants_whole;
    uint64_t retry_ms, patience_ms, remind_ms;
};

struct cutover *cutover_new(const struct relay_parts *parts, const struct backlog *backlog,
                            struct copier *copier, uint64_t neighbour_id, struct weights voters,
                            bool is_fenced)
{
    return MUST_NEW(struct cutover, parts, backlog, copier, neighbour_id, voters, is_fenced,
                    .patience_ms = RETRY_MS_MIN);
}

static void drop_ending(struct cutover *cutover)
{
    buf_free(&cutover->ending.tail);
    cutover->has_ending = cutover->wants_whole = false;
}

void cutover_free(struct cutover *cutover)
{
    drop_ending(cutover);
    free(cutover);
}

static const struct followed *followed_of(const struct cutover *cutover)
{
    return &cutover->parts->machine->followed;
}

static uint64_t now_ms(const struct cutover *cutover)
{
    return cutover->parts->raft->context->now_ms;
}

/* After the cut-over, a neighbour that was left out is fenced as soon as it stops. */
static bool wants_fence(const struct cutover *cutover)
{
    enum follow_stage stage = followed_of(cutover)->stage;
    return stage == FOLLOW_CUT_OVER || (stage == FOLLOW_FOLLOWING && cutover->armed);
}

static bool is_heard(const struct cutover *cutover, bool stands)
{
    const struct fence *logged = followed_fence(followed_of(cutover), cutover->neighbour_id);
    return logged && logged->nonce == cutover->told.nonce && logged->stands == stands;
}

enum neighbour_task cutover_task(const struct cutover *cutover)
{
    if (wants_fence(cutover)) {
        bool must_read = cutover->wants_whole && now_ms(cutover) >= cutover->retry_ms;
        return !cutover->has_ending ? NEIGHBOUR_FENCE : must_read ? NEIGHBOUR_READ : NEIGHBOUR_HOLD;
    }
    return !cutover->may_be_fenced    ? NEIGHBOUR_LEAVE
           : is_heard(cutover, false) ? NEIGHBOUR_LIFT
                                      : NEIGHBOUR_HOLD;
}

static void tell(struct cutover *cutover, bool stands)
{
    if (cutover->told.nonce != 0 && cutover->told.stands == stands) {
        return;
    }
    const struct apache_ending *ending = stands ? &cutover->ending : &(struct apache_ending){0};
    cutover->told = (struct fence){cutover->neighbour_id,
                                   host_random_id(cluster_host(cutover->parts->cluster)),
                                   stands,
                                   ending->current_epoch,
                                   ending->accepted_epoch,
                                   ending->last_zxid,
                                   followed_voters_hash(&cutover->voters)};
    struct buf body = {0};
    fence_encode(&cutover->told, &body);
    steps_propose_and_free(cutover->parts, FOLLOW_STEP_FENCE, &body);
}

static void put_claim(const struct cutover *cutover, struct buf *body)
{
    buf_put_u64(body, cutover->neighbour_id);
    weights_encode(&cutover->voters, body);
}

static void complain(struct cutover *cutover, const char *why)
{
    if (raft_reminder_is_due(cutover->parts->raft->context, &cutover->remind_ms)) {
        log_error("cannot cut over: %s. Run `paddock cutover --cancel` on every host, and start Apache again",
                  why);
    }
}

static void offer_history(struct cutover *cutover)
{
    const struct state *state = cutover->parts->machine->state;
    int64_t zxid = state_zxid(state);
    if (cutover->ending.reconfig_zxid > zxid) {
        complain(cutover, "Apache's last writes include a reconfig");
    } else if (((uint32_t)zxid == 0 ? fence_end_zxid(&cutover->told) : cutover->told.last_zxid) < zxid) {
        complain(cutover, "Apache's files end before what its leader has sent");
    } else if (fence_tail_fits(&cutover->told, zxid, buf_slice(&cutover->ending.tail))) {
        struct buf body = {0};
        buf_put_u64(&body, 0);
        put_claim(cutover, &body);
        buf_put_slice(&body, buf_slice(&cutover->ending.tail));
        steps_propose_and_free(cutover->parts, FOLLOW_STEP_CUT_OVER, &body);
    } else {
        /* What is still on its way to the log may close the gap. */
        cutover->wants_whole = cutover->backlog->count == 0 || backlog_is_ahead(cutover->backlog, state);
    }
}

static bool is_best(const struct cutover *cutover)
{
    return cutover->has_ending && is_heard(cutover, true) &&
           followed_may_cut_over(followed_of(cutover), &cutover->voters, cutover->neighbour_id);
}

void cutover_run(struct cutover *cutover)
{
    const struct followed *followed = followed_of(cutover);
    const struct fence *logged = followed_fence(followed, cutover->neighbour_id);
    cutover->wants_whole = false;
    if (followed->stage != FOLLOW_FOLLOWING) {
        buf_free(&cutover->ending.tail);
        return;
    }
    if (!cutover->armed) {
        drop_ending(cutover);
    }
    if (cutover->has_ending) {
        tell(cutover, true);
    } else if (cutover->may_be_fenced ? !cutover->armed : logged && logged->stands) {
        tell(cutover, false);
    }
    if (cutover->has_ending && !cutover_voters_agree(cutover)) {
        complain(cutover, "the neighbour's configuration names other voters than Apache's leader did");
    }
    if (is_best(cutover) && steps_are_applied(cutover->parts) && cutover->copier->id == 0) {
        offer_history(cutover);
    }
}

void cutover_start_over(struct cutover *cutover)
{
    cutover->told.nonce = 0;
}

void cutover_arm(struct cutover *cutover, bool armed)
{
    cutover->armed = armed;
}

void cutover_set_voters(struct cutover *cutover, struct weights voters)
{
    cutover->voters = voters;
}

void cutover_note_fencing(struct cutover *cutover)
{
    cutover->may_be_fenced = true;
}

void cutover_note_fenced(struct cutover *cutover, struct apache_ending *ending)
{
    drop_ending(cutover);
    cutover->has_ending = true;
    cutover->ending = *ending;
    cutover->told.nonce = 0;
    ending->tail = (struct buf){0};
}

void cutover_note_read(struct cutover *cutover, struct state *state)
{
    /* Another server's copy may push this one aside. */
    cutover->retry_ms = now_ms(cutover) + cutover->patience_ms;
    cutover->patience_ms = MIN(2 * cutover->patience_ms, RETRY_MS_MAX);
    /* A reconfig may have reached the neighbour in a snapshot, and be in no log. */
    struct state_node config;
    (void)state_inspect(state, SLICE_LITERAL("/zookeeper/config"), &config);
    if ((uint32_t)config.stored.mzxid != 0) {
        cutover->ending.reconfig_zxid = MAX(cutover->ending.reconfig_zxid, config.stored.mzxid);
    }
    if (!cutover->wants_whole || state_zxid(state) < cutover->ending.last_zxid ||
        forwarder_incarnation(cutover->parts->forwarder) == 0 ||
        cutover->ending.reconfig_zxid > state_zxid(cutover->parts->machine->state)) {
        state_trash_add(cutover->parts->trash, state);
        return;
    }
    struct buf rest = {0};
    put_claim(cutover, &rest);
    state_import_zxid(state, MAX(state_zxid(state), fence_end_zxid(&cutover->told)));
    copier_start(cutover->copier, cutover->parts, state, FOLLOW_STEP_CUT_OVER, buf_slice(&rest));
    buf_free(&rest);
}

void cutover_note_lifted(struct cutover *cutover)
{
    cutover->may_be_fenced = false;
}

bool cutover_is_armed(const struct cutover *cutover)
{
    return cutover->armed;
}

bool cutover_holds_neighbour(const struct cutover *cutover)
{
    return cutover->may_be_fenced;
}

bool cutover_voters_agree(const struct cutover *cutover)
{
    uint64_t leaders = followed_of(cutover)->voters_hash;
    return leaders == 0 || leaders == followed_voters_hash(&cutover->voters);
}
