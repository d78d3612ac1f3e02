/* A client must never believe in a session that the leader may have expired.
 *
 * A stock client trusts its session for two thirds of the timeout T after the last byte that it got. The
 * leader expires it T + L after the last touch that it was told of, where L is grace_ms(T). At each heartbeat
 * this server sends the touches in a ReadIndex request. The answer confirms them: a leader that a quorum
 * still backed has had them. Two rules follow.
 *
 * - A connection is closed once the newest confirmed ReadIndex was sent more than L ago. Its client then has
 *   time to move to another server.
 * - The close may never arrive. So nothing is written later than T/3 + L/2 after the session's own newest
 *   confirmed touch was sent, which leaves L/2 for the network. A client that pings on time never meets this
 *   rule. It keeps one that we cannot hear from taking our watch events as a sign that its session lives.
 *
 * While Apache decides, a touch carries the L, but a new session or a new leader starts a timer without it.
 * So a handshake counts as a touch made L earlier, and nothing is written later than T/3 - L/2 after the
 * newest confirmed ReadIndex was sent. */
#include "service/tracker.h"

#include "base/list.h"
#include "base/table.h"

struct tracker {
    struct service_context *context;
    struct tracker_progress progress;
    struct table by_session;
    struct list all, unconfirmed; /* the second in the order of `first_serial` */
    struct buf touches;
};

struct tracked {
    struct tracker *tracker;
    struct endpoint *endpoint;
    struct table_link session_link;
    struct list_link link, unconfirmed_link;
    bool in_table;
    /* While it is unconfirmed: the ReadIndex requests that first carry its oldest touch, and its newest. */
    uint64_t first_serial, last_serial;
    uint64_t confirmed_ms; /* when its newest confirmed touch was sent */
};

struct tracker *tracker_new(struct service_context *context)
{
    return MUST_NEW(struct tracker, context, .progress = {.confirmed_ms = context->now_ms});
}

void tracker_free(struct tracker *tracker)
{
    table_free(&tracker->by_session);
    buf_free(&tracker->touches);
    free(tracker);
}

struct endpoint *tracker_find(const struct tracker *tracker, int64_t session_id)
{
    uint64_t hash = table_hash_number((uint64_t)session_id);
    for (struct table_link *link = table_first(&tracker->by_session, hash); link; link = table_next(link)) {
        struct endpoint *endpoint = CONTAINER_OF(link, struct tracked, session_link)->endpoint;
        if (endpoint->caller.session_id == session_id) {
            return endpoint;
        }
    }
    return NULL;
}

size_t tracker_session_count(const struct tracker *tracker)
{
    return tracker->by_session.count;
}

const struct tracker_progress *tracker_progress(const struct tracker *tracker)
{
    return &tracker->progress;
}

bool tracker_is_fresh(const struct tracker *tracker, uint64_t within_ms)
{
    const struct tracker_progress *progress = &tracker->progress;
    return progress->confirmed > 0 && tracker->context->now_ms - progress->confirmed_ms <= within_ms;
}

enum service_mode tracker_mode(const struct tracker *tracker)
{
    const struct service_context *context = tracker->context;
    if (cluster_registered(context->cluster) && tracker_is_fresh(tracker, GRACE_MS_MAX)) {
        return SERVICE_SERVING;
    }
    /* A shorter gap may be only an election. */
    bool cut_off = context->now_ms - tracker->progress.confirmed_ms > GRACE_MS_MAX;
    bool read_only = context->options.read_only_mode && cut_off && cluster_has_history(context->cluster);
    return read_only ? SERVICE_READ_ONLY : SERVICE_UNAVAILABLE;
}

uint64_t tracker_request_read_index(struct tracker *tracker)
{
    tracker->progress.due_ms = 0;
    return tracker->progress.sent + 1;
}

struct tracked *tracked_new(struct tracker *tracker, struct endpoint *endpoint)
{
    struct tracked *tracked = MUST_NEW(struct tracked, tracker, .endpoint = endpoint);
    list_append(&tracker->all, &tracked->link);
    return tracked;
}

void tracked_free(struct tracked *tracked)
{
    struct tracker *tracker = tracked->tracker;
    if (tracked->in_table) {
        table_remove(&tracker->by_session, &tracked->session_link);
    }
    if (list_holds(&tracker->unconfirmed, &tracked->unconfirmed_link)) {
        list_remove(&tracker->unconfirmed, &tracked->unconfirmed_link);
    }
    tracker->context->metrics.read_only_sessions -= tracked->endpoint->read_only;
    list_remove(&tracker->all, &tracked->link);
    free(tracked);
}

void tracked_begin(struct tracked *tracked)
{
    /* Whichever leader commits the handshake starts the session's timer later than now. */
    const struct service_context *context = tracked->tracker->context;
    tracked->confirmed_ms = tracked->endpoint->heard_ms = context->now_ms;
    if (cluster_follows(context->cluster)) {
        tracked->confirmed_ms -= MIN(context->now_ms, grace_ms(tracked->endpoint->view.timeout_ms));
    }
}

void tracked_attach(struct tracked *tracked, const struct state_session *session)
{
    struct tracker *tracker = tracked->tracker;
    tracked->endpoint->caller.session_id = session->id;
    tracked->endpoint->caller.resume_count = session->resume_count;
    tracker->context->metrics.read_only_sessions += tracked->endpoint->read_only;
    tracked->in_table = !tracked->endpoint->read_only;
    if (tracked->in_table) {
        table_insert(&tracker->by_session, &tracked->session_link, table_hash_number((uint64_t)session->id));
    }
    tracked_touch(tracked);
}

void tracked_touch(struct tracked *tracked)
{
    struct tracker *tracker = tracked->tracker;
    tracked->endpoint->heard_ms = tracker->context->now_ms;
    tracked->last_serial = tracker->progress.sent + 1;
    if (tracked->in_table && !list_holds(&tracker->unconfirmed, &tracked->unconfirmed_link)) {
        tracked->first_serial = tracked->last_serial;
        list_append(&tracker->unconfirmed, &tracked->unconfirmed_link);
    }
}

static uint64_t unconfirmed_ms(const struct tracked *tracked)
{
    const struct tracker *tracker = tracked->tracker;
    return tracker->context->now_ms - MAX(tracker->progress.confirmed_ms, tracked->confirmed_ms);
}

static bool apache_may_have_new_timers(const struct tracked *tracked, int32_t timeout_ms)
{
    return unconfirmed_ms(tracked) > (uint64_t)timeout_ms / 3 - grace_ms(timeout_ms) / 2 &&
           cluster_follows(tracked->tracker->context->cluster);
}

bool tracked_allows_output(struct tracked *tracked)
{
    struct tracker *tracker = tracked->tracker;
    struct endpoint *endpoint = tracked->endpoint;
    int32_t timeout_ms = endpoint->view.timeout_ms;
    if (endpoint->caller.session_id == 0 || endpoint->read_only) {
        return true;
    }
    /* Read afresh, since this process may have been stopped after the turn began. */
    context_read_clock(tracker->context);
    if (unconfirmed_ms(tracked) > grace_ms(timeout_ms) || apache_may_have_new_timers(tracked, timeout_ms)) {
        /* If this turn was only slow, the next brings a confirmation. Otherwise the sweep closes it. */
        endpoint_wait(endpoint, endpoint->wait == WAIT_NONE ? WAIT_READ_INDEX : endpoint->wait);
        return false;
    }
    if (tracker->context->now_ms - tracked->confirmed_ms <=
        (uint64_t)timeout_ms / 3 + grace_ms(timeout_ms) / 2) {
        return true;
    }
    if (list_holds(&tracker->unconfirmed, &tracked->unconfirmed_link) &&
        tracked->first_serial > tracker->progress.sent) {
        (void)tracker_request_read_index(tracker);
    }
    return false;
}

/* A touch is sent again and again until it is confirmed, so a lost request loses nothing. */
void tracker_send(struct tracker *tracker)
{
    const struct service_context *context = tracker->context;
    if (cluster_role(context->cluster) == ROLE_LOOKING) {
        tracker->progress.due_ms = 0; /* The next leader is asked at once. */
        return;
    }
    if (context->now_ms < tracker->progress.due_ms) {
        return;
    }
    tracker->touches.len = 0;
    LIST_EACH (link, &tracker->unconfirmed) {
        struct state_caller caller = CONTAINER_OF(link, struct tracked, unconfirmed_link)->endpoint->caller;
        if (caller.session_id != 0) {
            buf_put_i64(&tracker->touches, caller.session_id);
            buf_put_u32(&tracker->touches, caller.resume_count);
        }
    }
    cluster_request_read_index(context->cluster,
                               (struct read_index_id){++tracker->progress.sent, context->now_ms},
                               buf_slice(&tracker->touches));
    /* A little early, so that it shares the turn that the next heartbeat brings anyway. */
    tracker->progress.due_ms = context->now_ms + cluster_heartbeat_ms(context->cluster) * 3 / 4;
}

bool tracker_confirm(struct tracker *tracker, struct read_index_id read_index, struct slice refused)
{
    for (struct reader in = reader_of(refused); in.left > 0;) {
        struct endpoint *endpoint = tracker_find(tracker, reader_i64(&in));
        uint32_t resume_count = reader_u32(&in);
        if (endpoint && endpoint->caller.resume_count == resume_count) {
            endpoint_close(endpoint);
        }
    }
    if (read_index.serial <= tracker->progress.confirmed || read_index.serial > tracker->progress.sent ||
        read_index.sent_ms > tracker->context->now_ms) {
        return false;
    }
    tracker->progress.confirmed = read_index.serial;
    tracker->progress.confirmed_ms = read_index.sent_ms;
    LIST_EACH (link, &tracker->unconfirmed) {
        struct tracked *tracked = CONTAINER_OF(link, struct tracked, unconfirmed_link);
        if (tracked->first_serial > read_index.serial) {
            break;
        }
        tracked->confirmed_ms = read_index.sent_ms;
        if (tracked->last_serial <= read_index.serial) {
            list_remove(&tracker->unconfirmed, link);
        }
        if (tracked->endpoint->output.len > 0) {
            endpoint_mark(tracked->endpoint);
        }
    }
    return true;
}

void tracker_sweep(struct tracker *tracker)
{
    const struct service_context *context = tracker->context;
    if (context->metrics.read_only_sessions == 0 &&
        tracker_is_fresh(tracker, grace_ms((int32_t)context->options.session_timeout_ms_min))) {
        return;
    }
    bool serving = tracker_mode(tracker) == SERVICE_SERVING;
    LIST_EACH (link, &tracker->all) {
        struct tracked *tracked = CONTAINER_OF(link, struct tracked, link);
        struct endpoint *endpoint = tracked->endpoint;
        int32_t timeout_ms = endpoint->view.timeout_ms;
        if (endpoint->read_only && (serving || context->now_ms - endpoint->heard_ms > (uint64_t)timeout_ms)) {
            endpoint_close(endpoint);
        } else if (!endpoint->read_only && timeout_ms != 0 &&
                   unconfirmed_ms(tracked) > grace_ms(timeout_ms)) {
            endpoint_drop(endpoint, "no quorum has confirmed this server's sessions for %" PRIu64 " ms",
                          unconfirmed_ms(tracked));
        }
    }
}
