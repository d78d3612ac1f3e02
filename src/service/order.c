/* A read sees all earlier writes of its connection, and no later one.
 *
 * A write goes to the log at once, even past waiting reads, so a pipeline of both costs no extra round trip.
 * A read behind a write waits in the connection's queue. Once that write is applied, the state machine
 * pauses, the read is answered, and only then is the next command applied:
 *
 *     sent:      W1 R1 W2 R2
 *     proposed:  W1 W2
 *     applied:   W1, pause for R1, W2, pause for R2
 *
 * The pause cannot wait for a client to take its output. So a write is let past waiting reads only while
 * their replies look as if they will fit. Watch events are published as their change is applied, and so come
 * before any reply that shows it. */
#include "service/order.h"

#include "base/queue.h"
#include "service/meter.h"
#include "state/inspect.h"

#define WAITING_BYTES_MAX MIB
/* Of replies behind events. It is small, since all of a path's watchers fall behind together. */
#define HELD_BYTES_MAX (16 * KIB)

struct order {
    struct endpoint *endpoint;
    const struct auth *auth;
    struct responder *responder;
    struct inbox *inbox;
    struct tracker *tracker;
    struct tracked *tracked;
    struct turns *turns;
    struct queue waiting; /* the writes in flight, and the requests that wait for an earlier one */
    size_t waiting_syncs, releases;
    size_t foreseen_bytes;      /* of the waiting reads' replies */
    size_t largest_write_bytes; /* among those in flight */
    bool exclusive;             /* a closeSession or reconfig is in flight, and nothing may follow it yet */
    uint64_t received_us;       /* of the newest request */
    uint64_t answered_at_once;  /* since the last send, which is when their latency is counted */
    uint64_t version_asked_ms;  /* when it first sent a deleteSubtree that had to wait; or 0 */
};

enum waiting_kind { WAITING_LOCAL, WAITING_SYNC, WAITING_WRITE };

/* In the queue, followed by its body unless it is a write other than a release. */
struct waiting_request {
    enum waiting_kind kind;
    bool is_release; /* of a turn */
    int32_t xid, opcode;
    uint32_t body_bytes;
    uint64_t received_us;
    union {
        size_t foreseen_bytes;
        uint64_t read_index; /* a sync's */
        int64_t czxid;       /* of a release's ticket */
    };
};

struct order *order_new(struct endpoint *endpoint, const struct auth *auth, struct responder *responder,
                        struct inbox *inbox, struct tracker *tracker, struct tracked *tracked,
                        struct turns *turns)
{
    return MUST_NEW(struct order, endpoint, auth, responder, inbox, tracker, tracked, .turns = turns);
}

void order_free(struct order *order)
{
    order->endpoint->context->metrics.outstanding_requests -= order->endpoint->view.outstanding_requests;
    queue_free(&order->waiting);
    free(order);
}

static void count_latency(struct endpoint *endpoint, bool of_writes, uint64_t since_us, uint64_t count)
{
    struct service_metrics *metrics = &endpoint->context->metrics;
    uint64_t latency_us = endpoint->view.last_latency_us = endpoint->context->now_us - since_us;
    endpoint->view.last_response_ms = endpoint->context->now_ms;
    struct summary latencies = {count, latency_us * count, latency_us, latency_us};
    summary_merge(&endpoint->view.traffic.latency_us, latencies);
    summary_merge(&metrics->traffic.latency_us, latencies);
    histogram_add(of_writes ? &metrics->write_latency_us : &metrics->read_latency_us, latency_us, count);
}

static void enqueue(struct order *order, struct waiting_request waiting, const struct request *request)
{
    waiting.xid = request->xid;
    waiting.opcode = request->opcode;
    waiting.received_us = order->received_us;
    waiting.body_bytes =
        waiting.kind == WAITING_WRITE && !waiting.is_release ? 0 : (uint32_t)request->body.len;
    buf_put(&order->waiting.buf, &waiting, sizeof waiting);
    buf_put(&order->waiting.buf, request->body.data, waiting.body_bytes);
    order->endpoint->queued_bytes = queue_length(&order->waiting);
    order->endpoint->view.outstanding_requests++;
    order->endpoint->context->metrics.outstanding_requests++;
}

static struct waiting_request peek(const struct order *order, struct request *request)
{
    struct reader in = reader_of(queue_peek(&order->waiting));
    struct waiting_request waiting;
    reader_copy(&in, &waiting, sizeof waiting);
    *request = (struct request){waiting.xid, waiting.opcode, reader_take(&in, waiting.body_bytes)};
    ASSERT(!in.failed);
    return waiting;
}

static struct slice path_of(const struct request *request)
{
    struct reader in = reader_of(request->body);
    return reader_sized(&in);
}

static void dequeue(struct order *order, const struct waiting_request *waiting)
{
    struct endpoint *endpoint = order->endpoint;
    queue_drop(&order->waiting, sizeof *waiting + waiting->body_bytes);
    order->releases -= waiting->is_release;
    struct request next;
    if (order->releases > 0 && peek(order, &next).is_release) {
        (void)turns_release(order->turns, path_of(&next));
    }
    endpoint->queued_bytes = queue_length(&order->waiting);
    endpoint->view.outstanding_requests--;
    endpoint->context->metrics.outstanding_requests--;
    count_latency(endpoint, waiting->kind == WAITING_WRITE, waiting->received_us, 1);
    /* We are not reading its pings, so progress on its requests has to keep the session alive. */
    if (endpoint->blocked) {
        tracked_touch(order->tracked);
    }
    endpoint_mark(endpoint);
}

/* For a page of names or of sizes. It sorts a wide node's children, for as long as the turn has work left. */
static bool sort_children(const struct order *order, const struct request *request)
{
    struct endpoint *endpoint = order->endpoint;
    const struct service_context *context = endpoint->context;
    unsigned rules = context->rules;
    if (request->opcode == WIRE_MANAGE) {
        struct reader in = reader_of(request->body);
        struct wire_request fields;
        struct manage_request asked;
        wire_read_request(&in, WIRE_MANAGE, &fields);
        if (!manage_request_decode(fields.tail, &asked) || asked.kind != MANAGE_SIZES) {
            return true;
        }
        rules |= auth_key_fits(order->auth, asked.key) ? STATE_SKIP_ACL : 0U;
    }
    size_t budget =
        context_is_spent(context) ? 0 : (context->options.turn_work - context->work) / WORK_SORT + 1;
    size_t left = budget;
    bool is_done = !auth_suffices(order->auth) ||
                   state_sort_children(cluster_state(context->cluster), rules, endpoint->caller.identities,
                                       path_of(request), &left);
    endpoint_charge(endpoint, (budget - left) * WORK_SORT);
    if (!is_done) {
        tracked_touch(order->tracked); /* We are not reading its pings. */
    }
    return is_done;
}

/* Whether the tree can answer that request now, and the turn or the connection's own share has the work. */
static bool may_work(const struct order *order, const struct request *request)
{
    struct endpoint *endpoint = order->endpoint;
    int64_t writer_id = cluster_unfinished_write(endpoint->context->cluster);
    if ((writer_id != 0 && !responder_outlasts(order->responder, request, writer_id)) ||
        (request->opcode == WIRE_EXISTS && turns_are_awaited(order->turns, path_of(request)))) {
        endpoint_wait(endpoint, WAIT_APPLY);
        return false;
    }
    if ((request->opcode == WIRE_GET_CHILDREN_PAGE || request->opcode == WIRE_MANAGE) &&
        !sort_children(order, request)) {
        endpoint_wait(endpoint, WAIT_WORK);
        return false;
    }
    if (!context_is_spent(endpoint->context)) {
        return true;
    }
    size_t work = WORK_REQUEST + responder_reply_size(order->responder, request);
    size_t share = endpoint->context->options.turn_work / WORK_SHARES;
    if (endpoint->work + work <= share) {
        return true;
    }
    /* A burst of small requests must not cost it a wait behind all the large ones. */
    endpoint_wait(endpoint, work <= share ? WAIT_SMALL_WORK : WAIT_WORK);
    return false;
}

static void answer(struct order *order, const struct request *request)
{
    struct endpoint *endpoint = order->endpoint;
    size_t start = endpoint->output.len;
    responder_answer(order->responder, request);
    if (endpoint->context->meter) {
        meter_count(endpoint->context->meter, request, endpoint->output.len - start);
    }
    /* That one looks at all of a session's nodes, however few it names. */
    size_t bytes = request->opcode == WIRE_GET_EPHEMERALS ? responder_reply_size(order->responder, request)
                                                          : endpoint->output.len - start;
    endpoint_charge(endpoint, WORK_REQUEST + request->body.len + bytes);
    inbox_keep_order(order->inbox, start);
}

static void reply(struct order *order, const struct request *request, enum wire_error error,
                  struct slice body)
{
    size_t start = order->endpoint->output.len;
    endpoint_reply(order->endpoint, request, error, body);
    inbox_keep_order(order->inbox, start);
}

/* It never reaches the log, so servers cannot differ over it. */
static void refuse_growth(struct order *order, const struct request *request)
{
    struct service_context *context = order->endpoint->context;
    context->metrics.writes_over_memory_limit++;
    log_limited(
        context, LOG_LEVEL_WARN,
        "refused a write with QuotaExceeded: the tree takes the %" PRIu64
        " MiB that treeMemoryLimitInMb allows on some server. Delete nodes, or give the servers more memory",
        cluster_tree_bytes_max(context->cluster) / MIB);
    reply(order, request, WIRE_QUOTA_EXCEEDED, SLICE_NULL);
}

static bool take_write(struct order *order, const struct request *request)
{
    const struct service_context *context = order->endpoint->context;
    bool has_queue = queue_length(&order->waiting) > 0;
    /* The reads that wait for a sync, or for their turn, would otherwise see this write. */
    if (order->waiting_syncs > 0 || (has_queue && order->endpoint->commands_in_flight == 0)) {
        return false;
    }
    /* Whether a write grows the tree depends on those before it. */
    if (context->tree_is_full && request->opcode != WIRE_DELETE && has_queue) {
        return false;
    }
    if (context->tree_is_full &&
        state_write_grows(cluster_state(context->cluster), request->opcode, request->body)) {
        refuse_growth(order, request);
        return true;
    }
    enum wire_error refusal = cluster_refusal(context->cluster, request->opcode, request->body);
    if (refusal != WIRE_OK) {
        if (!has_queue) {
            reply(order, request, refusal, SLICE_NULL);
        }
        return !has_queue;
    }
    if (cluster_congested(context->cluster)) {
        endpoint_wait(order->endpoint, WAIT_LOG);
        return false;
    }
    turns_before_write(order->turns, &order->endpoint->caller);
    struct client_command command = {COMMAND_WRITE, order->endpoint->caller, request->opcode,
                                     .body = request->body};
    int64_t czxid = request->opcode == WIRE_DELETE
                        ? turns_ticket_czxid(order->turns, path_of(request), command.caller.session_id)
                        : 0;
    bool is_release = czxid != 0;
    command.may_wait = is_release ? !has_queue && turns_release(order->turns, path_of(request))
                                  : turns_joins_long_queue(order->turns, request);
    struct buf scratch = {0};
    if (request->opcode == WIRE_RECONFIG) {
        if (!cluster_options(context->cluster)->standalone) {
            cluster_format_members(context->cluster, &scratch);
        }
        command.kind = COMMAND_RECONFIG;
        command.configured_members = buf_slice(&scratch);
        command.voters_min = context->options.reconfig_voters_min;
        const struct state *state = cluster_state(context->cluster);
        if ((context->rules & STATE_RECONFIG) && reconfig_request_is_extended(state, &command) &&
            state_may_reconfig(state, context->rules, &command.caller) == WIRE_OK) {
            (void)cluster_use_version(context->cluster, VERSION_2);
        }
    } else {
        command.body =
            acl_rewrite_request(auth_acl_rewrite(order->auth), request->opcode, request->body, &scratch);
    }
    endpoint_propose(order->endpoint, &command);
    buf_free(&scratch);
    if (context->meter) {
        meter_count(context->meter, request, 0);
    }
    order->exclusive = request->opcode == WIRE_RECONFIG || request->opcode == WIRE_CLOSE_SESSION;
    order->largest_write_bytes = MAX(order->largest_write_bytes, request->body.len);
    enqueue(order, (struct waiting_request){WAITING_WRITE, is_release, .czxid = czxid}, request);
    order->releases += is_release;
    return true;
}

/* Before its version is active, a deleteSubtree must stay out of the log, where an older server would stop at
 * it. It waits if the version can be had. Otherwise it is taken for its carrier, or refused. */
static bool take_early_subtree(struct order *order, struct request *request, int32_t sent_opcode)
{
    if (endpoint_awaits_version(order->endpoint, &order->version_asked_ms)) {
        return false;
    }
    if (sent_opcode == WIRE_DELETE) {
        request->opcode = WIRE_DELETE;
        return take_write(order, request);
    }
    if (queue_length(&order->waiting) > 0) {
        return false;
    }
    reply(order, request, WIRE_UNIMPLEMENTED, SLICE_NULL);
    return true;
}

static bool output_is_full(const struct order *order)
{
    return unsent_bytes(order->endpoint) + order->foreseen_bytes >= OUTPUT_PAUSE_BYTES ||
           order->endpoint->held_bytes >= HELD_BYTES_MAX;
}

bool order_take(struct order *order, struct slice payload)
{
    struct endpoint *endpoint = order->endpoint;
    struct reader in = reader_of(payload);
    struct request request = {.xid = reader_i32(&in)};
    int32_t sent_opcode = reader_i32(&in);
    request.body = reader_rest(&in);
    request.opcode = wire_carried(sent_opcode, request.body);
    if (in.failed) {
        endpoint_drop(endpoint, "it sent a request of %zu bytes, too short for a header", payload.len);
        return true;
    }
    size_t queued_bytes = queue_length(&order->waiting);
    if (order->exclusive || output_is_full(order) || queued_bytes >= WAITING_BYTES_MAX ||
        endpoint_waits_for_memory(endpoint) ||
        (request.opcode == WIRE_EXISTS &&
         responder_awaits_members(order->responder, &request, queued_bytes == 0))) {
        return false;
    }
    order->received_us = endpoint->context->now_us;
    const struct wire_operation *operation = wire_operation(request.opcode);
    bool needs_log = operation && (operation->route == WIRE_ROUTE_WRITE || request.opcode == WIRE_SYNC);
    /* These change how later requests and events are taken, end the connection, or wait for other servers. */
    bool goes_alone = operation == NULL || operation->route == WIRE_ROUTE_MULTI_ONLY ||
                      request.opcode == WIRE_MANAGE || request.opcode == WIRE_AUTH ||
                      request.opcode == WIRE_SASL;
    if (needs_log && !endpoint->read_only && auth_suffices(order->auth)) {
        if (request.opcode == WIRE_DELETE_SUBTREE &&
            cluster_version(endpoint->context->cluster) < VERSION_2) {
            return take_early_subtree(order, &request, sent_opcode);
        }
        if (request.opcode != WIRE_SYNC) {
            return take_write(order, &request);
        }
        uint64_t serial = tracker_request_read_index(order->tracker);
        enqueue(order, (struct waiting_request){WAITING_SYNC, .read_index = serial}, &request);
        order->waiting_syncs++;
        endpoint_wait(endpoint, WAIT_READ_INDEX);
    } else if ((goes_alone && (queued_bytes > 0 || inbox_is_behind(order->inbox))) ||
               !may_work(order, &request) ||
               (request.opcode == WIRE_MANAGE && !responder_manage(order->responder, &request))) {
        return false;
    } else if (queued_bytes == 0) {
        answer(order, &request);
        order->answered_at_once++;
        tracked_touch(order->tracked);
    } else {
        /* Its work counts now, since the pause for it cannot wait. And a write in flight may be about to fill
         * the very node that it reads. */
        size_t bytes = responder_reply_size(order->responder, &request);
        endpoint_charge(endpoint, bytes);
        bytes = MAX(bytes, order->largest_write_bytes);
        enqueue(order, (struct waiting_request){WAITING_LOCAL, .foreseen_bytes = bytes}, &request);
        order->foreseen_bytes += bytes;
    }
    return true;
}

/* Whether the request at the front may be answered now. */
static bool may_answer(struct order *order, const struct waiting_request *waiting,
                       const struct request *request)
{
    struct endpoint *endpoint = order->endpoint;
    if (waiting->kind == WAITING_SYNC && tracker_progress(order->tracker)->confirmed < waiting->read_index) {
        endpoint_wait(endpoint, WAIT_READ_INDEX);
        return false;
    }
    if (waiting->kind == WAITING_WRITE) {
        return false;
    }
    if (endpoint->commands_in_flight == 0) {
        return unsent_bytes(endpoint) < OUTPUT_PAUSE_BYTES && !endpoint_waits_for_memory(endpoint) &&
               may_work(order, request);
    }
    /* A later write is already in the log, so this cannot wait for room. */
    if (unsent_bytes(endpoint) >= OUTPUT_BYTES_MAX) {
        endpoint_drop(endpoint, "the replies to its pipelined reads outgrew %zu bytes", OUTPUT_BYTES_MAX);
    }
    return endpoint->state == ENDPOINT_OPEN;
}

void order_drain(struct order *order)
{
    while (order->endpoint->state == ENDPOINT_OPEN && queue_length(&order->waiting) > 0) {
        struct request request;
        struct waiting_request waiting = peek(order, &request);
        if (!may_answer(order, &waiting, &request)) {
            return;
        }
        order->waiting_syncs -= waiting.kind == WAITING_SYNC;
        order->foreseen_bytes -= waiting.kind == WAITING_SYNC ? 0 : waiting.foreseen_bytes;
        answer(order, &request);
        dequeue(order, &waiting);
    }
}

bool order_write_applied(struct order *order, enum wire_error error, struct slice body)
{
    struct endpoint *endpoint = order->endpoint;
    struct request request;
    struct waiting_request waiting = peek(order, &request);
    ASSERT(waiting.kind == WAITING_WRITE);
    /* The next holder's first write may have overtaken a release, and deleted the ticket for it. */
    bool is_overtaken = waiting.is_release && error == WIRE_NO_NODE &&
                        turns_have_passed(order->turns, path_of(&request), waiting.czxid);
    reply(order, &request, is_overtaken ? WIRE_OK : error, body);
    dequeue(order, &waiting);
    if (request.opcode == WIRE_CLOSE_SESSION) {
        endpoint->caller.session_id = 0; /* The session's end must not close it before this reply is sent. */
        endpoint_finish(endpoint);
        return false;
    }
    if (endpoint->commands_in_flight == 0) {
        order->largest_write_bytes = 0;
        order->exclusive = false;
    }
    if (endpoint->blocked) {
        endpoint_wait(endpoint, WAIT_TURN);
    }
    return endpoint->view.outstanding_requests > endpoint->commands_in_flight &&
           peek(order, &request).kind != WAITING_WRITE;
}

void order_flush(struct order *order)
{
    struct endpoint *endpoint = order->endpoint;
    trim_idle_buffer(&order->waiting.buf);
    if (endpoint->output.len == 0 || !tracked_allows_output(order->tracked)) {
        return;
    }
    bool was_full = output_is_full(order);
    endpoint_send(endpoint);
    /* As in dequeue: we are not reading its pings, so taking its output has to keep the session alive. */
    if (!endpoint->view.reading) {
        tracked_touch(order->tracked);
    }
    if (order->answered_at_once > 0) {
        count_latency(endpoint, false, order->received_us, order->answered_at_once);
        order->answered_at_once = 0;
    }
    if (was_full && endpoint->backlog < OUTPUT_PAUSE_BYTES) {
        endpoint_wait(endpoint, WAIT_TURN);
    }
}
