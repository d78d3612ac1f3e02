/* The service's life, its turn, and what it does with the cluster's news. */
#include "service/internal.h"

#include <stdlib.h>

enum { HANDSHAKE_WAIT_MS = 10000 };

struct service_options service_default_options(void)
{
    return (struct service_options){.session_timeout_ms_min = 4000,
                                    .session_timeout_ms_max = 40000,
                                    .request_bytes_max = WIRE_FRAME_BYTES_DEFAULT_MAX,
                                    .reconfig_voters_min = 2,
                                    .reap_interval_ms = 60000,
                                    .reaps_per_minute_max = 10000};
}

void service_read_clock(struct service *service)
{
    const struct cluster_host *host = cluster_host(service->cluster);
    service->now_us = host->monotonic_us(host->arg);
    service->now_ms = service->now_us / 1000;
}

static struct connection *next_proposer(struct service *service)
{
    struct connection *connection;
    ASSERT(queue_length(&service->proposers) > 0);
    memcpy(&connection, queue_peek(&service->proposers).data, sizeof(struct connection *));
    queue_drop(&service->proposers, sizeof(struct connection *));
    return connection;
}

/* Marking it lets the flush free one that was closed meanwhile. */
static void land_command(struct connection *connection)
{
    connection->commands_in_flight--;
    connection_mark(connection);
}

static void audit(const struct connection *connection, const struct outcome *outcome)
{
    const struct service_auditor *auditor = &connection->service->host.audit;
    if (auditor->command_applied) {
        auditor->command_applied(auditor->arg, connection, outcome);
    }
}

static void on_node_changed(void *arg, const struct state_change *change)
{
    struct service *service = arg;
    const struct service_auditor *auditor = &service->host.audit;
    watches_notify(service, change);
    grants_note(&service->grants, change);
    if (change->ended_session_id != 0 && auditor->ephemeral_released) {
        auditor->ephemeral_released(auditor->arg, change->ended_session_id, change->path);
    }
}

static bool on_command_applied(void *arg, const struct outcome *outcome)
{
    struct service *service = arg;
    struct connection *connection = next_proposer(service);
    audit(connection, outcome);
    if (outcome->refusal && log_limit_allows(&service->log_limit, service->now_ms)) {
        log_warn("refused a reconfig: %s", outcome->refusal);
    }
    if (outcome->deferred) {
        service->reconfigurer = connection;
        return false;
    }
    land_command(connection);
    if (connection->state == CONNECTION_HANDSHAKING) {
        handshake_applied(connection, outcome->session);
    } else if (connection->state == CONNECTION_OPEN) {
        service->reader = connection;
        return order_write_applied(connection, outcome);
    }
    return false;
}

static void on_reconfig_ended(void *arg, enum wire_error error)
{
    struct service *service = arg;
    struct connection *connection = service->reconfigurer;
    service->reconfigurer = NULL;
    if (error != WIRE_CONNECTION_LOSS) { /* That one means that we do not know. */
        struct client_command command = {.kind = COMMAND_RECONFIG, .caller = connection->caller};
        audit(connection, &(struct outcome){.command = &command, .error = error});
    }
    land_command(connection);
    if (connection->state == CONNECTION_OPEN) {
        order_reconfig_ended(connection, error);
    }
}

static void on_session_changed(void *arg, int64_t id, const struct state_session *session)
{
    struct service *service = arg;
    struct connection *connection = session_connection(service, id);
    if (connection && (session == NULL || session->resume_count != connection->caller.resume_count)) {
        connection_close(connection);
    }
    expiry_session_changed(service, id, session);
}

/* ZooKeeper's protocol has only a code for the client, so the cause goes here. */
static void on_counter_running_out(void *arg, struct slice parent, int32_t counter)
{
    struct service *service = arg;
    if (counter < INT32_MAX) {
        log_warn("%.*s has used %d of its %d sequence numbers; delete it and make it again while it is idle",
                 SLICE_ARGS(parent), counter, INT32_MAX);
    } else if (log_limit_allows(&service->log_limit, service->now_ms)) {
        log_warn("%.*s has used up its sequence numbers, so sequential creates get BadArguments; delete it "
                 "and make it again",
                 SLICE_ARGS(parent));
    }
}

static void on_over_soft_quota(void *arg, struct slice path)
{
    struct service *service = arg;
    if (log_limit_allows(&service->log_limit, service->now_ms)) {
        log_warn("a write to %.*s is over its quota", SLICE_ARGS(path));
    }
}

static void on_barriers_lost(void *arg)
{
    (void)proof_request_barrier(arg);
}

static void close_all(struct list *connections)
{
    LIST_EACH (link, connections) {
        connection_close(CONTAINER_OF(link, struct connection, link));
    }
}

static void on_reset(void *arg)
{
    struct service *service = arg;
    close_all(&service->established);
    grants_forget(&service->grants);
    while (queue_length(&service->proposers) > 0) {
        land_command(next_proposer(service));
    }
    if (service->reconfigurer) {
        on_reconfig_ended(service, WIRE_CONNECTION_LOSS);
    }
    (void)proof_request_barrier(service);
}

struct service *service_new(const struct service_options *options, const struct service_host *host,
                            struct cluster *cluster)
{
    ASSERT(options->session_timeout_ms_min > 0 && options->session_timeout_ms_max <= INT32_MAX);
    struct service *service = must_zalloc(sizeof *service);
    service->options = *options;
    service->host = *host;
    service->cluster = cluster;
    service->rules = cluster_options(cluster)->rules;
    service_read_clock(service);
    service->proof.confirmed_ms = service->turn_ms = service->now_ms;
    service->inquiries = inquiries_new(cluster, whereabouts_answer, service);
    cluster_listen(cluster,
                   &(struct cluster_listener){.machine = {.arg = service,
                                                          .node_changed = on_node_changed,
                                                          .over_soft_quota = on_over_soft_quota,
                                                          .counter_running_out = on_counter_running_out,
                                                          .session_changed = on_session_changed,
                                                          .command_applied = on_command_applied,
                                                          .reconfig_ended = on_reconfig_ended},
                                              .reset = on_reset,
                                              .leading_changed = expiry_set_leading,
                                              .judge_report = expiry_judge_report,
                                              .barrier_passed = proof_barrier_passed,
                                              .barriers_lost = on_barriers_lost});
    return service;
}

static void flush_all(struct service *service)
{
    while (!list_empty(&service->unflushed)) {
        connection_flush(CONTAINER_OF(service->unflushed.first, struct connection, flush_link));
    }
}

void service_free(struct service *service)
{
    on_reset(service);
    close_all(&service->newcomers);
    flush_all(service);
    inquiries_free(service->inquiries);
    expiry_set_leading(service, false);
    queue_free(&service->proposers);
    buf_free(&service->proof.report);
    table_free(&service->by_session);
    table_free(&service->by_address);
    table_free(&service->watches.by_path);
    table_free(&service->watches.by_pair);
    free(service);
}

enum service_mode service_mode(const struct service *service)
{
    if (cluster_registered(service->cluster) && proof_is_fresh(service, GRACE_MS_MAX)) {
        return SERVICE_SERVING;
    }
    /* It waits as long as an election may take unnoticed. */
    bool cut_off = service->now_ms - service->proof.confirmed_ms > GRACE_MS_MAX;
    return service->options.read_only_mode && cut_off && cluster_has_history(service->cluster)
               ? SERVICE_READ_ONLY
               : SERVICE_UNAVAILABLE;
}

static void resume_first(struct list *waiting)
{
    struct connection *connection = CONTAINER_OF(waiting->first, struct connection, wait_link);
    connection_wait_in(connection, NULL);
    connection_resume(connection);
}

static void drop_silent_newcomers(struct service *service)
{
    LIST_EACH (link, &service->newcomers) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (service->now_ms - connection->opened_ms < HANDSHAKE_WAIT_MS) {
            return;
        }
        connection_drop(connection, "its handshake was not done within %d ms", HANDSHAKE_WAIT_MS);
    }
}

void service_advance(struct service *service)
{
    service_read_clock(service);
    cluster_set_client_count(service->cluster, (uint32_t)service->by_session.count);
    cluster_set_serving(service->cluster, service_mode(service) == SERVICE_SERVING);
    for (bool paused = cluster_advance(service->cluster); paused; paused = cluster_resume(service->cluster)) {
        order_drain(service->reader);
    }
    inquiries_expire(service->inquiries);
    /* Those that the log kept waiting go first, or the busiest connections would keep it full. */
    while (!list_empty(&service->congested) && !cluster_congested(service->cluster)) {
        resume_first(&service->congested);
    }
    while (!list_empty(&service->ready)) {
        resume_first(&service->ready);
    }
    expiry_run(service);
    reaper_run(service);
    proof_send(service);
    service->turn_ms = service->now_ms;
    service->cluster_due_ms = cluster_flush(service->cluster);
}

static void drop_largest(struct service *service)
{
    struct connection *largest = NULL;
    LIST_EACH (link, &service->established) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        largest = largest && largest->buffer_bytes >= connection->buffer_bytes ? largest : connection;
    }
    if (largest) {
        connection_drop(largest, "connections hold more than %zu bytes, and with %zu it holds most",
                        BUFFER_BYTES_MAX, largest->buffer_bytes);
    }
}

uint64_t service_flush(struct service *service)
{
    service_read_clock(service);
    if (service->now_ms >= service->sweep_ms) {
        service->sweep_ms = service->now_ms + cluster_heartbeat_ms(service->cluster) / 2;
        proof_drop_unproven(service);
        drop_silent_newcomers(service);
    }
    flush_all(service);
    while (service->buffer_bytes > BUFFER_BYTES_MAX && !list_empty(&service->established)) {
        drop_largest(service);
        flush_all(service);
    }
    LIST_EACH (link, &service->crowded) {
        connection_wait_in(CONTAINER_OF(link, struct connection, wait_link), &service->ready);
    }
    bool barrier_due = service->proof.due_ms == 0 && cluster_role(service->cluster) != ROLE_LOOKING;
    return barrier_due || !list_empty(&service->ready) ? 0 : service->cluster_due_ms;
}
