/* The leader's watch over every session. Activity only moves a time; a wheel brings each session up when it
 * might be due, so the cost does not depend on how many there are. All times are monotonic: the wall clock
 * has no say. */
#include "service/internal.h"

#include <stdlib.h>

enum { TICK_MS = 50, EXPIRIES_PER_ENTRY_MAX = 1024 };

struct lease {
    struct table_link link;
    struct list_link wheel_link;
    struct list *slot; /* NULL once its expiry is decided, after which no report for it is confirmed */
    int64_t id;
    uint32_t resume_count;
    int32_t timeout_ms;
    uint64_t active_ms;
};

static struct lease *find_lease(const struct expiry *expiry, int64_t id)
{
    for (struct table_link *link = table_first(&expiry->leases, table_hash_number((uint64_t)id)); link;
         link = table_next(link)) {
        struct lease *lease = CONTAINER_OF(link, struct lease, link);
        if (lease->id == id) {
            return lease;
        }
    }
    return NULL;
}

static uint64_t deadline_of(const struct expiry *expiry, const struct lease *lease)
{
    return MAX(lease->active_ms, expiry->granted_ms) + (uint64_t)lease->timeout_ms +
           grace_ms(lease->timeout_ms);
}

static void schedule(struct expiry *expiry, struct lease *lease)
{
    uint64_t tick = MAX(deadline_of(expiry, lease) / TICK_MS + 1, expiry->next_tick);
    lease->slot = &expiry->wheel[tick % WHEEL_SLOTS];
    list_append(lease->slot, &lease->wheel_link);
}

static void forget(struct expiry *expiry, struct lease *lease)
{
    if (lease->slot) {
        list_remove(lease->slot, &lease->wheel_link);
    }
    table_remove(&expiry->leases, &lease->link);
    free(lease);
}

static void grant(void *arg, const struct state_session *session)
{
    struct service *service = arg;
    struct lease *lease = must_alloc(sizeof *lease);
    *lease = (struct lease){.id = session->id,
                            .resume_count = session->resume_count,
                            .timeout_ms = session->timeout_ms,
                            .active_ms = service->now_ms};
    table_insert(&service->expiry.leases, &lease->link, table_hash_number((uint64_t)session->id));
    schedule(&service->expiry, lease);
}

void expiry_set_leading(void *arg, bool leading)
{
    struct service *service = arg;
    struct expiry *expiry = &service->expiry;
    TABLE_EACH (link, &expiry->leases) {
        forget(expiry, CONTAINER_OF(link, struct lease, link));
    }
    table_free(&expiry->leases);
    service_read_clock(service);
    expiry->leading = leading;
    expiry->next_tick = service->now_ms / TICK_MS;
    service->reaper.due_ms = service->now_ms + service->options.reap_interval_ms;
    if (leading) {
        state_each_session(service_state(service), grant, service);
    }
}

void expiry_session_changed(struct service *service, int64_t id, const struct state_session *session)
{
    struct lease *lease = find_lease(&service->expiry, id);
    if (lease) {
        forget(&service->expiry, lease);
    }
    if (session && service->expiry.leading) {
        grant(service, session);
    }
}

void expiry_judge_report(void *arg, struct slice report, struct buf *verdict)
{
    struct service *service = arg;
    for (struct reader in = reader_of(report); in.left > 0;) {
        int64_t id = reader_i64(&in);
        uint32_t resume_count = reader_u32(&in);
        struct lease *lease = find_lease(&service->expiry, id);
        if (lease && lease->slot && lease->resume_count == resume_count) {
            lease->active_ms = service->now_ms;
        } else {
            buf_put_i64(verdict, id);
            buf_put_u32(verdict, resume_count);
        }
    }
}

/* If the log has no room, they come up again at the next tick. */
static void decree(struct service *service, struct lease **due, size_t count)
{
    struct buf body = {0};
    for (size_t i = 0; i < count; i++) {
        buf_put_i64(&body, due[i]->id);
        buf_put_u32(&body, due[i]->resume_count);
    }
    bool decreed = cluster_decree(service->cluster, ENTRY_EXPIRE, buf_slice(&body));
    buf_free(&body);
    for (size_t i = 0; i < count; i++) {
        if (!decreed) {
            schedule(&service->expiry, due[i]);
            continue;
        }
        service->metrics.sessions_expired++;
        if (log_limit_allows(&service->log_limit, service->now_ms)) {
            log_info("session 0x%" PRIx64 " expires: it was silent past its timeout of %" PRId32 " ms",
                     (uint64_t)due[i]->id, due[i]->timeout_ms);
        }
    }
}

static void run_tick(struct service *service)
{
    struct expiry *expiry = &service->expiry;
    struct list *slot = &expiry->wheel[expiry->next_tick++ % WHEEL_SLOTS];
    struct list candidates = *slot;
    *slot = (struct list){0};
    struct lease *due[EXPIRIES_PER_ENTRY_MAX];
    size_t count = 0;
    for (struct list_link *link; (link = list_pop(&candidates));) {
        struct lease *lease = CONTAINER_OF(link, struct lease, wheel_link);
        if (service->now_ms <= deadline_of(expiry, lease)) {
            schedule(expiry, lease);
        } else {
            lease->slot = NULL;
            due[count++] = lease;
        }
        if (count == EXPIRIES_PER_ENTRY_MAX || (count > 0 && list_empty(&candidates))) {
            decree(service, due, count);
            count = 0;
        }
    }
}

void expiry_run(struct service *service)
{
    struct expiry *expiry = &service->expiry;
    if (!expiry->leading) {
        return;
    }
    /* Reports may have waited on us, so the silence was our own. */
    if (service->now_ms - service->turn_ms > 5 * (uint64_t)cluster_heartbeat_ms(service->cluster)) {
        expiry->granted_ms = service->now_ms;
    }
    while (expiry->next_tick <= service->now_ms / TICK_MS) {
        run_tick(service);
    }
}

bool service_session_deadline(const struct service *service, int64_t session_id, uint64_t *deadline_ms)
{
    const struct lease *lease = find_lease(&service->expiry, session_id);
    *deadline_ms = lease ? deadline_of(&service->expiry, lease) : 0;
    return lease != NULL;
}
