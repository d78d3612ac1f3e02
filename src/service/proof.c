/* Never letting a client believe in a session that the majority may have expired.
 *
 * A stock client trusts its session for two thirds of the timeout T after the last byte that it got. The
 * leader expires it T + L after the last activity that it was told of, where L is grace_ms(T). Each heartbeat
 * we report the active sessions in a barrier; when that passes, a leader backed by a quorum has had the
 * report. So:
 *
 * - A connection is closed once L has gone by since the newest such report was sent. Its client then has time
 *   to move to another server.
 * - The close may never arrive. So nothing is written later than T/3 + L/2 after the newest such report that
 * named the session, which leaves L/2 for the network. A client that pings on time never meets this rule. For
 * one that we cannot hear, it keeps events from passing for signs of life. */
#include "service/internal.h"

void proof_note_activity(struct connection *connection)
{
    struct proof *proof = &connection->service->proof;
    connection->heard_ms = connection->service->now_ms;
    if (connection->caller.session_id == 0 || connection->read_only) {
        return;
    }
    connection->active_for = proof->sent + 1;
    if (!list_holds(&proof->unconfirmed, &connection->report_link)) {
        connection->reported_from = connection->active_for;
        list_append(&proof->unconfirmed, &connection->report_link);
    }
}

uint64_t proof_request_barrier(struct service *service)
{
    service->proof.due_ms = 0;
    return service->proof.sent + 1;
}

bool proof_is_fresh(const struct service *service, uint64_t within_ms)
{
    return service->proof.passed > 0 && service->now_ms - service->proof.confirmed_ms <= within_ms;
}

static uint64_t unproven_ms(const struct connection *connection)
{
    const struct service *service = connection->service;
    return service->now_ms - MAX(service->proof.confirmed_ms, connection->confirmed_ms);
}

bool proof_allows_output(struct connection *connection)
{
    struct service *service = connection->service;
    if (connection->caller.session_id == 0 || connection->read_only) {
        return true;
    }
    /* Read afresh, since this process may have been stopped after the turn began. */
    service_read_clock(service);
    if (unproven_ms(connection) > grace_ms(connection->timeout_ms)) {
        /* The next turn brings proof, if this one was only slow, or else closes it. */
        connection_wait_in(connection, connection->waits_in ? connection->waits_in : &service->syncing);
        return false;
    }
    uint64_t lease_ms = (uint64_t)connection->timeout_ms / 3 + grace_ms(connection->timeout_ms) / 2;
    if (service->now_ms - connection->confirmed_ms <= lease_ms) {
        return true;
    }
    if (list_holds(&service->proof.unconfirmed, &connection->report_link) &&
        connection->reported_from > service->proof.sent) {
        (void)proof_request_barrier(service);
    }
    return false;
}

/* A session stays in every report until one passes, so a lost report loses nothing. */
void proof_send(struct service *service)
{
    struct proof *proof = &service->proof;
    if (cluster_role(service->cluster) == ROLE_LOOKING) {
        proof->due_ms = 0; /* The next leader is asked at once. */
        return;
    }
    if (service->now_ms < proof->due_ms) {
        return;
    }
    proof->report.len = 0;
    LIST_EACH (link, &proof->unconfirmed) {
        const struct connection *connection = CONTAINER_OF(link, struct connection, report_link);
        buf_put_i64(&proof->report, connection->caller.session_id);
        buf_put_u32(&proof->report, connection->caller.resume_count);
    }
    cluster_send_barrier(service->cluster, (struct barrier){++proof->sent, service->now_ms},
                         buf_slice(&proof->report));
    /* A little early, so that it shares the turn that the next heartbeat brings anyway. */
    proof->due_ms = service->now_ms + cluster_heartbeat_ms(service->cluster) * 3 / 4;
}

static void close_refused(struct service *service, struct slice verdict)
{
    for (struct reader in = reader_of(verdict); in.left > 0;) {
        struct connection *connection = session_connection(service, reader_i64(&in));
        uint32_t resume_count = reader_u32(&in);
        if (connection && connection->caller.resume_count == resume_count) {
            connection_close(connection);
        }
    }
}

void proof_barrier_passed(void *arg, struct barrier barrier, struct slice verdict)
{
    struct service *service = arg;
    struct proof *proof = &service->proof;
    close_refused(service, verdict);
    if (barrier.serial <= proof->passed || barrier.serial > proof->sent ||
        barrier.sent_ms > service->now_ms) {
        return;
    }
    proof->passed = barrier.serial;
    proof->confirmed_ms = barrier.sent_ms;
    LIST_EACH (link, &proof->unconfirmed) {
        struct connection *connection = CONTAINER_OF(link, struct connection, report_link);
        if (connection->reported_from > barrier.serial) {
            break;
        }
        connection->confirmed_ms = barrier.sent_ms;
        if (connection->active_for <= barrier.serial) {
            list_remove(&proof->unconfirmed, link);
        }
        if (connection->output.len > 0) {
            connection_mark(connection);
        }
    }
    LIST_EACH (link, &service->syncing) {
        connection_wait_in(CONTAINER_OF(link, struct connection, wait_link), &service->ready);
    }
}

void proof_drop_unproven(struct service *service)
{
    if (service->metrics.read_only_sessions == 0 &&
        proof_is_fresh(service, grace_ms((int32_t)service->options.session_timeout_ms_min))) {
        return;
    }
    bool serving = service_mode(service) == SERVICE_SERVING;
    LIST_EACH (link, &service->established) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (!connection->read_only) {
            if (unproven_ms(connection) > grace_ms(connection->timeout_ms)) {
                connection_drop(connection, "no quorum has vouched for this server for %" PRIu64 " ms",
                                unproven_ms(connection));
            }
        } else if (serving || service->now_ms - connection->heard_ms > (uint64_t)connection->timeout_ms) {
            connection_close(connection);
        }
    }
}
