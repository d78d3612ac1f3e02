/* Opening and resuming sessions. Both go through the log, so a session has one owner on every server, and
 * "expired" is never answered from a table that may be stale. */
#include "service/internal.h"

struct connection *session_connection(const struct service *service, int64_t session_id)
{
    uint64_t hash = table_hash_number((uint64_t)session_id);
    for (struct table_link *link = table_first(&service->by_session, hash); link; link = table_next(link)) {
        struct connection *connection = CONTAINER_OF(link, struct connection, session_link);
        if (connection->caller.session_id == session_id) {
            return connection;
        }
    }
    return NULL;
}

void session_detach(struct connection *connection)
{
    struct service *service = connection->service;
    if (connection->caller.session_id == 0) {
        return;
    }
    if (connection->read_only) {
        service->metrics.read_only_sessions--;
    } else {
        table_remove(&service->by_session, &connection->session_link);
    }
    if (list_holds(&service->proof.unconfirmed, &connection->report_link)) {
        list_remove(&service->proof.unconfirmed, &connection->report_link);
    }
    connection->caller.session_id = 0;
}

static void reply(struct connection *connection, const struct state_session *session)
{
    struct wire_handshake answer = {.timeout_ms = session->timeout_ms,
                                    .session_id = session->id,
                                    .password = slice_of(session->password, sizeof session->password),
                                    .has_read_only = connection->has_read_only_flag,
                                    .read_only = connection->read_only};
    wire_put_connect_reply(&connection->output, &answer);
    connection->traffic.packets_sent++;
    connection->service->metrics.traffic.packets_sent++;
    connection_mark(connection);
}

static void establish(struct connection *connection, const struct wire_handshake *hello, int32_t timeout_ms)
{
    struct service *service = connection->service;
    list_remove(&service->newcomers, &connection->link);
    list_append(&service->established, &connection->link);
    service->metrics.connections_requested++;
    connection->timeout_ms = timeout_ms;
    connection->has_read_only_flag = hello->has_read_only;
    /* Whichever leader commits the handshake starts the session's timeout later than now. */
    connection->confirmed_ms = connection->heard_ms = service->now_ms;
}

static void fill_randomly(const struct service *service, void *bytes, size_t count)
{
    const struct cluster_host *host = cluster_host(service->cluster);
    host->random(host->arg, bytes, count);
}

/* The session is this connection's alone, and ends with it. */
static void open_read_only(struct connection *connection, const struct wire_handshake *hello,
                           int32_t timeout_ms)
{
    struct state_session session = {.timeout_ms = timeout_ms};
    fill_randomly(connection->service, &session.id, sizeof session.id);
    fill_randomly(connection->service, session.password, sizeof session.password);
    session.id |= 1;
    establish(connection, hello, timeout_ms);
    connection->state = CONNECTION_OPEN;
    connection->read_only = true;
    connection->caller.session_id = session.id;
    connection->service->metrics.read_only_sessions++;
    reply(connection, &session);
}

static void propose(struct connection *connection, const struct wire_handshake *hello, int32_t timeout_ms)
{
    uint8_t password[WIRE_PASSWORD_BYTES];
    struct client_command command = {COMMAND_RESUME_SESSION,
                                     {.session_id = hello->session_id},
                                     .timeout_ms = timeout_ms,
                                     .password = hello->password};
    if (hello->session_id == 0) {
        fill_randomly(connection->service, password, sizeof password);
        command.kind = COMMAND_OPEN_SESSION;
        command.password = slice_of(password, sizeof password);
    }
    establish(connection, hello, timeout_ms);
    connection->state = CONNECTION_HANDSHAKING;
    connection_propose(connection, &command);
}

static void tell_expired(struct connection *connection)
{
    reply(connection, &(struct state_session){0});
    connection_finish(connection);
}

/* A client that has seen more than we have may only be a moment ahead, which a barrier settles. If it is
 * still ahead then, it was a client of data that the ensemble no longer has. */
static bool wait_to_catch_up(struct connection *connection, const struct wire_handshake *hello,
                             int32_t timeout_ms)
{
    struct service *service = connection->service;
    if (connection->handshake_barrier == 0) {
        connection->handshake_barrier = proof_request_barrier(service);
    }
    if (service->proof.passed < connection->handshake_barrier) {
        connection_wait_in(connection, &service->syncing);
        return true;
    }
    if (log_limit_allows(&service->log_limit, service->now_ms)) {
        log_warn("a client has seen zxid 0x%" PRIx64 ", and the ensemble is at 0x%" PRIx64
                 ", so it was a client of other data; telling it that its session has expired",
                 (uint64_t)hello->last_zxid, (uint64_t)state_zxid(service_state(service)));
    }
    establish(connection, hello, timeout_ms);
    tell_expired(connection);
    return false;
}

bool handshake_take(struct connection *connection, struct slice payload)
{
    struct service *service = connection->service;
    struct reader in = reader_of(payload);
    struct wire_handshake hello = wire_read_connect_request(&in);
    int32_t timeout_ms = (int32_t)MIN(MAX((int64_t)hello.timeout_ms, service->options.session_timeout_ms_min),
                                      service->options.session_timeout_ms_max);
    enum service_mode mode = service_mode(service);
    bool ahead = hello.last_zxid > state_zxid(service_state(service));
    if (in.failed) {
        connection_drop(connection, "its handshake is cut short");
    } else if (mode == SERVICE_READ_ONLY && hello.read_only && hello.session_id == 0 && !ahead) {
        open_read_only(connection, &hello, timeout_ms);
    } else if (mode != SERVICE_SERVING || !proof_is_fresh(service, grace_ms(timeout_ms))) {
        connection_close(connection); /* The client tries another server. */
    } else if (ahead) {
        return !wait_to_catch_up(connection, &hello, timeout_ms);
    } else if (cluster_congested(service->cluster)) {
        connection_wait_in(connection, &service->congested);
        return false;
    } else {
        struct connection *former = session_connection(service, hello.session_id);
        if (former && state_password_fits(service_state(service), hello.session_id, hello.password)) {
            connection_close(former); /* Ids are easy to guess, so the id alone must not do this. */
        }
        propose(connection, &hello, timeout_ms);
    }
    return true;
}

void handshake_applied(struct connection *connection, const struct state_session *session)
{
    struct service *service = connection->service;
    if (session == NULL) {
        tell_expired(connection);
        return;
    }
    struct connection *former = session_connection(service, session->id);
    if (former) {
        connection_close(former);
    }
    connection->state = CONNECTION_OPEN;
    connection->caller.session_id = session->id;
    connection->caller.resume_count = session->resume_count;
    table_insert(&service->by_session, &connection->session_link, table_hash_number((uint64_t)session->id));
    reply(connection, session);
    proof_note_activity(connection);
    connection_wait_in(connection, &service->ready);
}
