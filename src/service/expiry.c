/* A touch only notes the time in a session's timer. The timer sits in a wheel, in the slot of the deadline
 * that it had when it was put there. When that slot comes round, the timer either is due or moves to a later
 * slot. So neither a touch nor a tick costs more with more sessions. All times are monotonic. */
#include "service/expiry.h"

#include "base/list.h"
#include "base/table.h"
#include "wire/grace.h"

enum { TICK_MS = 50, WHEEL_SLOTS = 256, EXPIRIES_PER_ENTRY_MAX = 1024 };

struct expiry {
    struct service_context *context;
    struct table timers;
    struct list wheel[WHEEL_SLOTS];
    uint64_t next_tick;
    uint64_t stalled_ms; /* when our own last stall ended; no session counts as silent from before it */
};

struct session_timer {
    struct state_session session;
    uint64_t touched_ms;
    uint64_t held_ms; /* it does not count as silent before this */
    struct table_link link;
    struct list_link wheel_link;
    struct list *slot; /* NULL once its expiry is proposed, after which its touches are refused */
};

static struct session_timer *find_timer(const struct expiry *expiry, int64_t id)
{
    struct table_link *link = expiry ? table_first(&expiry->timers, table_hash_number((uint64_t)id)) : NULL;
    while (link && CONTAINER_OF(link, struct session_timer, link)->session.id != id) {
        link = table_next(link);
    }
    return link ? CONTAINER_OF(link, struct session_timer, link) : NULL;
}

static uint64_t deadline_of(const struct expiry *expiry, const struct session_timer *timer)
{
    int32_t timeout_ms = timer->session.timeout_ms;
    return MAX(MAX(timer->touched_ms, timer->held_ms), expiry->stalled_ms) + (uint64_t)timeout_ms +
           grace_ms(timeout_ms);
}

static void schedule(struct expiry *expiry, struct session_timer *timer)
{
    uint64_t tick = MAX(deadline_of(expiry, timer) / TICK_MS + 1, expiry->next_tick);
    timer->slot = &expiry->wheel[tick % WHEEL_SLOTS];
    list_append(timer->slot, &timer->wheel_link);
}

static void start_timer(void *arg, const struct state_session *session)
{
    struct expiry *expiry = arg;
    struct session_timer *timer =
        MUST_NEW(struct session_timer, *session, .touched_ms = expiry->context->now_ms,
                 .held_ms = cluster_left_over_until_ms(expiry->context->cluster, session));
    table_insert(&expiry->timers, &timer->link, table_hash_number((uint64_t)session->id));
    schedule(expiry, timer);
}

static void stop_timer(struct expiry *expiry, struct session_timer *timer)
{
    if (timer->slot) {
        list_remove(timer->slot, &timer->wheel_link);
    }
    table_remove(&expiry->timers, &timer->link);
    free(timer);
}

struct expiry *expiry_new(struct service_context *context)
{
    struct expiry *expiry = MUST_NEW(struct expiry, context, .next_tick = context->now_ms / TICK_MS);
    state_each_session(cluster_state(context->cluster), start_timer, expiry);
    return expiry;
}

void expiry_free(struct expiry *expiry)
{
    if (expiry) {
        TABLE_EACH (link, &expiry->timers) {
            stop_timer(expiry, CONTAINER_OF(link, struct session_timer, link));
        }
        table_free(&expiry->timers);
        free(expiry);
    }
}

void expiry_session_changed(struct expiry *expiry, int64_t id, const struct state_session *session)
{
    struct session_timer *timer = find_timer(expiry, id);
    if (timer && state_session_is_evicted(session)) {
        /* Its client counts on it until the deadline that it has, and no touch has the new resume count. An
         * expiry that is on its way has the old one, and will be skipped. */
        timer->session = *session;
        if (timer->slot == NULL) {
            schedule(expiry, timer);
        }
        return;
    }
    if (timer) {
        stop_timer(expiry, timer);
    }
    if (expiry && session) {
        start_timer(expiry, session);
    }
}

void expiry_touch(struct expiry *expiry, struct slice touches, struct buf *refused)
{
    for (struct reader in = reader_of(touches); in.left > 0;) {
        int64_t id = reader_i64(&in);
        uint32_t resume_count = reader_u32(&in);
        struct session_timer *timer = find_timer(expiry, id);
        if (timer && timer->slot && timer->session.resume_count == resume_count) {
            timer->touched_ms = expiry->context->now_ms;
        } else {
            buf_put_i64(refused, id);
            buf_put_u32(refused, resume_count);
        }
    }
}

/* If the log has no room, they come up again at the next tick. */
static void propose_expiry(struct expiry *expiry, struct session_timer **due, size_t count)
{
    struct buf body = {0};
    for (size_t i = 0; i < count; i++) {
        expired_session_encode((struct expired_session){due[i]->session.id, due[i]->session.resume_count},
                               &body);
    }
    bool proposed = cluster_propose_as_leader(expiry->context->cluster,
                                              (struct entry){ENTRY_EXPIRE, .expiries = buf_slice(&body)});
    buf_free(&body);
    for (size_t i = 0; i < count; i++) {
        if (proposed) {
            expiry->context->metrics.sessions_expired++;
            log_limited(expiry->context, LOG_LEVEL_INFO,
                        "session 0x%" PRIx64 " expires: it was %s past its timeout of %" PRId32 " ms",
                        (uint64_t)due[i]->session.id,
                        state_session_is_evicted(&due[i]->session) ? "evicted, and is" : "silent",
                        due[i]->session.timeout_ms);
        } else {
            schedule(expiry, due[i]);
        }
    }
}

static void run_tick(struct expiry *expiry)
{
    struct list *slot = &expiry->wheel[expiry->next_tick++ % WHEEL_SLOTS];
    struct list candidates = *slot;
    *slot = (struct list){0};
    struct session_timer *due[EXPIRIES_PER_ENTRY_MAX];
    size_t count = 0;
    for (struct list_link *link; (link = list_pop(&candidates));) {
        struct session_timer *timer = CONTAINER_OF(link, struct session_timer, wheel_link);
        if (expiry->context->now_ms <= deadline_of(expiry, timer)) {
            schedule(expiry, timer);
        } else {
            timer->slot = NULL;
            due[count++] = timer;
        }
        if (count == EXPIRIES_PER_ENTRY_MAX || (count > 0 && list_empty(&candidates))) {
            propose_expiry(expiry, due, count);
            count = 0;
        }
    }
}

void expiry_run(struct expiry *expiry, uint64_t last_turn_ms)
{
    const struct service_context *context = expiry->context;
    /* Our loop stalled, so touches may be waiting unread. Give every session its whole timeout again. */
    if (context->now_ms - last_turn_ms > 5 * (uint64_t)cluster_heartbeat_ms(context->cluster)) {
        expiry->stalled_ms = context->now_ms;
    }
    while (expiry->next_tick <= context->now_ms / TICK_MS) {
        run_tick(expiry);
    }
}

uint64_t expiry_deadline_ms(const struct expiry *expiry, int64_t id)
{
    const struct session_timer *timer = find_timer(expiry, id);
    return timer ? deadline_of(expiry, timer) : 0;
}
