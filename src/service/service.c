/* The service joins its parts, passes the cluster's news to them, and runs the turn. Calls only go down:
 *
 *     service      whereabouts, expiry, reaper, grants, drain
 *     connection   cuts the input into requests
 *     handshake, order
 *     responder    reads; it uses backups and inquiry
 *     management   an operator's requests; it uses surveys, readings and inquiry
 *     turns
 *     auth, watches, tracker, meter
 *     feeds        events on their way
 *     endpoint     the output, waiting and closing
 *
 * A part that cannot go on returns false and names what the endpoint waits for. The turn then resumes the
 * connection, so no part calls back into the one above it. */
#include "service/connection.h"
#include "service/drain.h"
#include "service/meter.h"
#include "service/readings.h"
#include "service/reaper.h"
#include "service/whereabouts.h"

struct service {
    struct service_context context;
    uint64_t turn_ms, sweep_ms, cluster_due_ms;
    int64_t wall_ms; /* as of this turn's first change; 0 before that */
    struct endpoints *endpoints;
    struct tracker *tracker;
    struct feeds *feeds;
    struct watches *watches;
    struct turns *turns;
    struct inquiries *inquiries;
    struct grants grants;
    struct drain drain;
    struct expiry *expiry; /* these two are NULL unless this server leads */
    struct reaper *reaper;
    struct endpoint *proposer;     /* of the command that was applied last */
    struct endpoint *reconfigurer; /* whose reconfig was accepted and has not ended */
};

struct service_options service_default_options(void)
{
    return (struct service_options){.session_timeout_ms_min = 4000,
                                    .session_timeout_ms_max = 40000,
                                    .request_bytes_max = WIRE_FRAME_BYTES_DEFAULT_MAX,
                                    .turn_work = WORK_A_TURN,
                                    .reconfig_voters_min = 2,
                                    .reap_interval_ms = 60000,
                                    .reaps_per_minute_max = 10000};
}

/* The cluster's news. */

static void audit(const struct service *service, const struct endpoint *endpoint,
                  const struct outcome *outcome)
{
    const struct service_auditor *auditor = &service->context.service_host.audit;
    if (auditor->command_applied) {
        auditor->command_applied(auditor->arg, endpoint->connection, outcome);
    }
}

static void count_change(struct service *service, const struct state_change *change)
{
    struct service_context *context = &service->context;
    namespaces_count_change(&context->metrics.namespaces, change);
    if (service->wall_ms == 0) {
        service->wall_ms = cluster_wall_clock_ms(context->cluster);
    }
    if (service->wall_ms >= change->time_ms) { /* The leader's clock may be ahead of ours. */
        struct service_metrics *metrics = &context->metrics;
        uint64_t took_ms = (uint64_t)service->wall_ms - (uint64_t)change->time_ms;
        histogram_add(&metrics->propagation_ms, took_ms, 1);
        histogram_add(service->expiry ? &metrics->own_commit_ms : &metrics->learnt_commit_ms, took_ms, 1);
    }
}

static void on_node_changed(void *arg, const struct state_change *change)
{
    struct service *service = arg;
    service->context.work += WORK_CHANGE;
    watches_notify(service->watches, change);
    turns_note_change(service->turns, change);
    grants_note(&service->grants, change);
    count_change(service, change);
    const struct service_auditor *auditor = &service->context.service_host.audit;
    if (change->ended_session_id != 0 && auditor->ephemeral_released) {
        auditor->ephemeral_released(auditor->arg, change->ended_session_id, change->path);
    }
}

static void on_turn_came(void *arg, struct slice ticket)
{
    turns_note_turn(((struct service *)arg)->turns, ticket);
}

static void on_turn_note(void *arg, struct slice note)
{
    turns_hear_note(((struct service *)arg)->turns, note);
}

static bool on_command_applied(void *arg, const struct outcome *outcome)
{
    struct service *service = arg;
    service->proposer = endpoints_take_proposer(service->endpoints, outcome->command->kind);
    ASSERT(service->proposer != NULL);
    audit(service, service->proposer, outcome);
    if (outcome->refusal) {
        log_limited(&service->context, LOG_LEVEL_WARN, "refused a reconfig: %s", outcome->refusal);
    }
    service->reconfigurer = outcome->deferred ? service->proposer : service->reconfigurer;
    return !outcome->deferred && connection_command_applied(service->proposer->connection, outcome);
}

static void on_reconfig_ended(void *arg, enum wire_error error)
{
    struct service *service = arg;
    struct endpoint *endpoint = service->reconfigurer;
    service->reconfigurer = NULL;
    struct client_command command = {.kind = COMMAND_RECONFIG, .caller = endpoint->caller};
    struct outcome outcome = {.command = &command, .error = error};
    if (error != WIRE_CONNECTION_LOSS) { /* With that error, the outcome is unknown. */
        audit(service, endpoint, &outcome);
    }
    struct wire_request read = {.opcode = WIRE_GET_DATA, .path = SLICE_LITERAL("/zookeeper/config")};
    struct buf config = {0};
    (void)state_read(cluster_state(service->context.cluster), STATE_SKIP_ACL, &command.caller, &read,
                     &config);
    outcome.reply = buf_slice(&config);
    (void)connection_command_applied(endpoint->connection, &outcome); /* No read waits behind a reconfig. */
    buf_free(&config);
}

static void on_session_changed(void *arg, int64_t id, const struct state_session *session)
{
    struct service *service = arg;
    struct endpoint *endpoint = tracker_find(service->tracker, id);
    bool is_here = endpoint && session && session->resume_count == endpoint->caller.resume_count;
    if (endpoint && state_session_is_evicted(session)) {
        /* Curator and libpaddock open a new session one timeout after they lose a connection. By then the old
         * one's nodes should be gone, and that takes the timeout and the grace. */
        endpoint_close_silently(endpoint, grace_ms(session->timeout_ms) * 3 / 2);
    } else if (endpoint && !is_here) {
        endpoint_close(endpoint);
    }
    if (state_session_is_evicted(session)) {
        log_info("session 0x%" PRIx64 " is evicted", (uint64_t)id);
    } else if (session == NULL) {
        log_debug("session 0x%" PRIx64 " has ended", (uint64_t)id);
    } else if (session->resume_count > 0 && !is_here && service->expiry) {
        service->context.metrics.resumes_of_peers++;
    }
    expiry_session_changed(service->expiry, id, session);
}

/* ZooKeeper's protocol has only a code for the client, so the cause goes to the log. */
static void on_counter_running_out(void *arg, struct slice parent, int32_t counter)
{
    if (counter < INT32_MAX) {
        log_warn("%.*s has used %d of its %d sequence numbers; delete it and make it again while it is idle",
                 SLICE_ARGS(parent), counter, INT32_MAX);
    } else {
        log_limited(&((struct service *)arg)->context, LOG_LEVEL_WARN,
                    "%.*s has used up its sequence numbers, so sequential creates get BadArguments; delete "
                    "it and make it again",
                    SLICE_ARGS(parent));
    }
}

/* The line is ZooKeeper's, for alerts that look for it. As there, only the leader counts a refusal. */
static void on_over_quota(void *arg, const struct quota_excess *excess)
{
    struct service_context *context = &((struct service *)arg)->context;
    log_limited(context, LOG_LEVEL_WARN,
                "Quota exceeded: %.*s [current %s=%" PRId64 ", %s%sLimit=%" PRId64 "]",
                SLICE_ARGS(excess->path), excess->of_bytes ? "bytes" : "count", excess->total,
                excess->hard ? "hard" : "soft", excess->of_bytes ? "Byte" : "Count", excess->limit);
    if (excess->hard && cluster_role(context->cluster) == ROLE_LEADER) {
        namespaces_get(&context->metrics.namespaces, namespace_of(excess->path))->quota_refusals++;
    }
}

static bool turn_is_spent(void *arg)
{
    const struct service *service = arg;
    return context_is_spent(&service->context) || feeds_hold_up_writes(service->feeds);
}

static void on_leading_changed(void *arg, bool leading)
{
    struct service *service = arg;
    expiry_free(service->expiry);
    free(service->reaper);
    context_read_clock(&service->context);
    leading &= !cluster_follows(service->context.cluster);
    service->expiry = leading ? expiry_new(&service->context) : NULL;
    service->reaper = leading ? reaper_new(&service->context) : NULL;
}

static void on_touches(void *arg, struct slice touches, struct buf *refused)
{
    expiry_touch(((struct service *)arg)->expiry, touches, refused);
}

static void on_read_index(void *arg, struct read_index_id read_index, struct slice refused)
{
    struct service *service = arg;
    if (tracker_confirm(service->tracker, read_index, refused)) {
        endpoints_wake(service->endpoints, WAIT_READ_INDEX);
    }
}

static void on_read_index_lost(void *arg)
{
    (void)tracker_request_read_index(((struct service *)arg)->tracker);
}

static void on_reset(void *arg)
{
    struct service *service = arg;
    for (struct endpoint *at = NULL;
         (at = endpoints_next(service->endpoints, at)) && at->view.timeout_ms != 0;) {
        endpoint_close(at);
    }
    grants_forget(&service->grants);
    turns_forget(service->turns);
    namespaces_clear(&service->context.metrics.namespaces); /* Their nodes may be gone. */
    for (struct endpoint *proposer;
         (proposer = endpoints_take_proposer(service->endpoints, COMMAND_WRITE)) ||
         (proposer = endpoints_take_proposer(service->endpoints, COMMAND_RESUME_SESSION));) {
        endpoint_command_ended(proposer);
    }
    if (service->reconfigurer) {
        endpoint_command_ended(service->reconfigurer);
        service->reconfigurer = NULL;
    }
    (void)tracker_request_read_index(service->tracker);
}

static void obey(struct service *service, const struct question *order, struct buf *facts)
{
    struct cluster *cluster = service->context.cluster;
    bool is_ours = order->server_id == cluster_options(cluster)->server_id;
    const char *why_not = NULL;
    if (order->topic == TOPIC_LEAD && cluster_role(cluster) == ROLE_LEADER) {
        why_not = cluster_transfer_leadership(cluster, order->server_id);
    } else if (order->topic == TOPIC_DRAIN && is_ours) {
        why_not = drain_begin(&service->drain, order->amount);
    } else if (order->topic == TOPIC_UNDRAIN && is_ours) {
        drain_end(&service->drain);
    } else {
        return;
    }
    fact_put(facts, &(struct fact){FACT_VERDICT, order->server_id, .text = slice_of_text(why_not)});
}

static bool on_question(void *arg, const struct question *question, struct buf *facts)
{
    struct service *service = arg;
    context_read_clock(&service->context);
    obey(service, question, facts);
    if (question->topic == TOPIC_PATHS) {
        meter_report(&service->context, question->amount, facts);
    }
    const struct service_history *history = &service->context.service_host.history;
    if (question->topic == TOPIC_REACH && history->reach_ms) {
        fact_put(facts, &(struct fact){FACT_REACH, .reach_ms = history->reach_ms(history->arg)});
    }
    struct whereabouts_sources from = {&service->context, service->tracker, service->watches, service->expiry,
                                       &service->grants};
    return whereabouts_answer(from, question, facts);
}

/* The service's life, and its turn. */

struct service *service_new(const struct service_options *options, const struct service_host *host,
                            struct cluster *cluster)
{
    ASSERT(options->session_timeout_ms_min > 0 && options->session_timeout_ms_max <= INT32_MAX);
    ASSERT(options->turn_work > 0);
    struct service *service = must_zalloc(sizeof *service);
    struct service_context *context = &service->context;
    *context = (struct service_context){*options, cluster, cluster_host(cluster), *host,
                                        .rules = cluster_options(cluster)->rules};
    context_read_clock(context);
    service->turn_ms = context->now_ms;
    context->metrics.availability =
        (struct availability){.lost_ms = context->now_ms, .looking_ms = context->now_ms};
    service->endpoints = endpoints_new(context);
    service->drain = (struct drain){context, .endpoints = service->endpoints};
    service->tracker = tracker_new(context);
    service->feeds = feeds_new(context);
    service->watches = watches_new(context, service->feeds);
    service->turns = turns_new(context, service->tracker, service->watches);
    service->inquiries = inquiries_new(cluster, on_question, service);
    cluster_listen(cluster,
                   &(struct cluster_listener){.machine = {.arg = service,
                                                          .node_changed = on_node_changed,
                                                          .over_quota = on_over_quota,
                                                          .counter_running_out = on_counter_running_out,
                                                          .turn_came = on_turn_came,
                                                          .session_changed = on_session_changed,
                                                          .command_applied = on_command_applied,
                                                          .reconfig_ended = on_reconfig_ended},
                                              .turn_is_spent = turn_is_spent,
                                              .reset = on_reset,
                                              .leading_changed = on_leading_changed,
                                              .read_index_reached_leader = on_touches,
                                              .read_index_done = on_read_index,
                                              .turn_note = on_turn_note,
                                              .read_indexes_lost = on_read_index_lost});
    return service;
}

static void flush_all(struct service *service)
{
    for (struct connection *connection; (connection = endpoints_first_unflushed(service->endpoints));) {
        connection_flush(connection);
    }
}

void service_free(struct service *service)
{
    service->context.options.turn_work = SIZE_MAX; /* There is no next turn. */
    service->context.work = 0;
    on_reset(service);
    for (struct endpoint *at = NULL; (at = endpoints_next(service->endpoints, at));) {
        endpoint_close(at);
    }
    flush_all(service);
    inquiries_free(service->inquiries);
    on_leading_changed(service, false);
    meter_stop(&service->context);
    turns_free(service->turns);
    watches_free(service->watches);
    feeds_free(service->feeds);
    tracker_free(service->tracker);
    endpoints_free(service->endpoints);
    free(service);
}

struct connection *connection_open(struct service *service, const struct transport *transport, void *handle,
                                   const char *address, uint16_t port)
{
    context_read_clock(&service->context);
    struct endpoint *endpoint = endpoint_open(service->endpoints, transport, handle, address, port);
    return endpoint ? connection_new(endpoint, service->tracker, service->watches, service->inquiries,
                                     service->turns)
                    : NULL;
}

enum service_mode service_mode(const struct service *service)
{
    return tracker_mode(service->tracker);
}

static void resume_for_work(struct service *service, enum endpoint_wait wait)
{
    struct connection *connection;
    service->context.work = 0;
    while (!context_is_spent(&service->context) &&
           (connection = endpoints_take_waiting(service->endpoints, wait))) {
        connection_resume(connection);
    }
}

static void resume_waiting(struct service *service)
{
    struct service_context *context = &service->context;
    struct connection *connection;
    resume_for_work(service, WAIT_SMALL_WORK);
    if (endpoints_await(service->endpoints, WAIT_WORK)) {
        resume_for_work(service, WAIT_WORK);
    }
    /* Those that the log kept waiting go before the rest, or the busiest connections would keep it full. */
    while (!cluster_congested(context->cluster) &&
           (connection = endpoints_take_waiting(service->endpoints, WAIT_LOG))) {
        connection_resume(connection);
    }
    while ((connection = endpoints_take_waiting(service->endpoints, WAIT_TURN))) {
        connection_resume(connection);
    }
}

void service_advance(struct service *service)
{
    struct cluster *cluster = service->context.cluster;
    context_read_clock(&service->context);
    cluster_set_clients(cluster, (uint32_t)tracker_session_count(service->tracker),
                        service_mode(service) == SERVICE_SERVING);
    service->wall_ms = 0;
    service->context.work = 0;
    /* Applying pauses after each write that has reads waiting behind it; see order.c. */
    for (bool paused = cluster_advance(cluster); paused; paused = cluster_resume(cluster)) {
        connection_answer_reads(service->proposer->connection);
    }
    inquiries_expire(service->inquiries);
    uint64_t tree_bytes_max = cluster_tree_bytes_max(cluster);
    service->context.tree_is_full =
        tree_bytes_max != 0 && state_memory_bytes(cluster_state(cluster)) >= tree_bytes_max;
    service->context.work = 0;
    feeds_deliver(service->feeds);
    bool is_between_writes = cluster_unfinished_write(cluster) == 0;
    if (is_between_writes) {
        endpoints_wake(service->endpoints, WAIT_APPLY);
    }
    resume_waiting(service);
    if (is_between_writes) {
        turns_run(service->turns);
    }
    /* In a long write the leader hears no touches. Passing the timers over makes it count as a stall. */
    if (service->expiry && is_between_writes) {
        expiry_run(service->expiry, service->turn_ms);
        reaper_run(service->reaper);
    }
    tracker_send(service->tracker);
    availability_note(&service->context.metrics.availability, cluster_role(cluster),
                      service_mode(service) == SERVICE_SERVING, service->context.now_ms);
    service->turn_ms = is_between_writes ? service->context.now_ms : service->turn_ms;
    service->cluster_due_ms = cluster_flush(cluster);
}

uint64_t service_flush(struct service *service)
{
    struct service_context *context = &service->context;
    context_read_clock(context);
    uint64_t heartbeat_ms = cluster_heartbeat_ms(context->cluster);
    /* No ReadIndex is confirmed while a write takes many turns. Output waits for one, but nobody need be
     * closed. */
    if (cluster_unfinished_write(context->cluster) != 0) {
        service->sweep_ms = context->now_ms + 5 * heartbeat_ms;
    }
    if (context->now_ms >= service->sweep_ms) {
        service->sweep_ms = context->now_ms + heartbeat_ms / 2;
        feeds_sweep(service->feeds);
        tracker_sweep(service->tracker);
        endpoints_drop_late_handshakes(service->endpoints);
        endpoints_wake(service->endpoints, WAIT_SWEEP);
        drain_run(&service->drain);
        meter_expire(context);
        readings_drop(context, NULL);
    }
    do {
        flush_all(service);
    } while (endpoints_drop_largest(service->endpoints));
    if (!endpoints_lack_memory(service->endpoints)) {
        endpoints_wake(service->endpoints, WAIT_MEMORY);
    }
    bool must_ask =
        tracker_progress(service->tracker)->due_ms == 0 && cluster_role(context->cluster) != ROLE_LOOKING;
    /* New input must not take the work that others are waiting for. */
    bool work_is_awaited = endpoints_await(service->endpoints, WAIT_SMALL_WORK) ||
                           endpoints_await(service->endpoints, WAIT_WORK);
    context->work = work_is_awaited ? context->options.turn_work : 0;
    bool busy =
        work_is_awaited || endpoints_await(service->endpoints, WAIT_TURN) || feeds_have_work(service->feeds);
    return must_ask || busy ? 0 : service->cluster_due_ms;
}

/* For monitoring; see inspect.h. */

const struct service_options *service_options(const struct service *service)
{
    return &service->context.options;
}

const struct service_metrics *service_metrics(const struct service *service)
{
    return &service->context.metrics;
}

void service_reset_traffic(struct service *service)
{
    service->context.metrics.traffic = (struct traffic){0};
    service->context.metrics.reply_bytes = (struct summary){0};
}

void service_reset_connection_traffic(struct service *service)
{
    for (struct endpoint *at = NULL;
         (at = endpoints_next(service->endpoints, at)) && at->view.timeout_ms != 0;) {
        at->view.traffic = (struct traffic){0};
    }
}

void service_each_connection(const struct service *service,
                             void (*visit)(void *arg, const struct connection *), void *arg)
{
    for (struct endpoint *at = NULL; (at = endpoints_next(service->endpoints, at));) {
        visit(arg, at->connection);
    }
}

void service_walk_watches(struct service *service, bool by_path, struct watch_walk *walk)
{
    watches_walk(service->watches, by_path, walk);
}

struct inquiries *service_inquiries(const struct service *service)
{
    return service->inquiries;
}

void service_each_queue(const struct service *service, bool (*visit)(void *arg, struct slice path), void *arg)
{
    grants_each_queue(&service->grants, visit, arg);
}

uint64_t service_confirmed_ms(const struct service *service)
{
    return tracker_progress(service->tracker)->confirmed_ms;
}

uint64_t service_session_deadline_ms(const struct service *service, int64_t session_id)
{
    return expiry_deadline_ms(service->expiry, session_id);
}
