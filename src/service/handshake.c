/* Opening and resuming sessions. Both go through the log, so a session has one owner on every server, and
 * "expired" is never answered from a table that may be stale.
 *
 * The client of an evicted session gets no answer until that has ended. Told of an expiry any sooner, it
 * would open a new session and find its old nodes, and both Curator and kazoo would take those for their own.
 */
#include "service/handshake.h"

/* A NULL session tells the client that its own has expired. */
static void reply(const struct handshake *handshake, const struct state_session *session)
{
    struct endpoint *endpoint = handshake->endpoint;
    struct state_session told = session ? *session : (struct state_session){0};
    struct wire_handshake answer = {.timeout_ms = told.timeout_ms,
                                    .session_id = told.id,
                                    .password = slice_of(told.password, sizeof told.password),
                                    .has_read_only = handshake->has_read_only_flag,
                                    .read_only = endpoint->read_only};
    wire_put_connect_reply(&endpoint->output, &answer);
    endpoint_count_packet_sent(endpoint);
    endpoint_mark(endpoint);
    endpoint->state = session ? ENDPOINT_OPEN : ENDPOINT_FINISHING;
    if (session) {
        endpoint->view.timeout_ms = session->timeout_ms; /* One that Apache has keeps its first. */
        tracked_attach(handshake->tracked, session);
        log_debug("session 0x%" PRIx64 " was %s by %s:%u, with a timeout of %" PRId32 " ms",
                  (uint64_t)session->id, session->resume_count > 0 ? "resumed" : "opened",
                  endpoint->view.address, endpoint->view.port, session->timeout_ms);
    }
}

static void establish(struct handshake *handshake, const struct wire_handshake *hello)
{
    handshake->has_read_only_flag = hello->has_read_only;
    handshake->endpoint->context->metrics.resumes_requested += hello->session_id != 0;
    endpoint_establish(handshake->endpoint, hello->timeout_ms);
    tracked_begin(handshake->tracked);
}

/* The session is this connection's alone, and ends with it. */
static void open_read_only(struct handshake *handshake, const struct wire_handshake *hello)
{
    const struct cluster_host *host = handshake->endpoint->context->host;
    struct state_session session = {.timeout_ms = hello->timeout_ms};
    host->random(host->arg, &session.id, sizeof session.id);
    host->random(host->arg, session.password, sizeof session.password);
    session.id |= 1;
    establish(handshake, hello);
    handshake->endpoint->read_only = true;
    reply(handshake, &session);
}

static void propose(struct handshake *handshake, const struct wire_handshake *hello)
{
    const struct service_context *context = handshake->endpoint->context;
    struct endpoint *former = tracker_find(handshake->tracker, hello->session_id);
    if (former && state_password_fits(cluster_state(context->cluster), hello->session_id, hello->password)) {
        endpoint_close(former); /* Ids are easy to guess, so the id alone must not do this. */
    }
    uint8_t password[WIRE_PASSWORD_BYTES];
    struct client_command command = {COMMAND_RESUME_SESSION, .caller = {.session_id = hello->session_id},
                                     .timeout_ms = hello->timeout_ms, .password = hello->password};
    if (hello->session_id == 0) {
        context->host->random(context->host->arg, password, sizeof password);
        command.kind = COMMAND_OPEN_SESSION;
        command.password = slice_of(password, sizeof password);
    }
    establish(handshake, hello);
    handshake->endpoint->state = ENDPOINT_HANDSHAKING;
    endpoint_propose(handshake->endpoint, &command);
}

/* A client that has seen a later zxid than ours may only be a moment ahead, so it waits for a ReadIndex. If
 * it is still ahead then, it was a client of data that the ensemble no longer has. */
static bool take_from_ahead(struct handshake *handshake, const struct wire_handshake *hello, int64_t zxid)
{
    if (handshake->read_index == 0) {
        handshake->read_index = tracker_request_read_index(handshake->tracker);
    }
    if (tracker_progress(handshake->tracker)->confirmed < handshake->read_index) {
        endpoint_wait(handshake->endpoint, WAIT_READ_INDEX);
        return false;
    }
    log_limited(handshake->endpoint->context, LOG_LEVEL_WARN,
                "a client has seen zxid 0x%" PRIx64 ", and the ensemble is at 0x%" PRIx64
                ", so it was a client of other data; telling it that its session has expired",
                (uint64_t)hello->last_zxid, (uint64_t)zxid);
    establish(handshake, hello);
    reply(handshake, NULL);
    return true;
}

static bool is_evicted(const struct endpoint *endpoint, int64_t session_id)
{
    return state_session_is_evicted(
        state_find_session(cluster_state(endpoint->context->cluster), session_id));
}

bool handshake_take(struct handshake *handshake, struct slice payload)
{
    struct endpoint *endpoint = handshake->endpoint;
    const struct service_options *options = &endpoint->context->options;
    struct reader in = reader_of(payload);
    struct wire_handshake hello = wire_read_connect_request(&in);
    hello.timeout_ms = (int32_t)MIN(MAX((int64_t)hello.timeout_ms, options->session_timeout_ms_min),
                                    options->session_timeout_ms_max);
    enum service_mode mode = tracker_mode(handshake->tracker);
    int64_t zxid = state_zxid(cluster_state(endpoint->context->cluster));
    endpoint->manages |= hello.manages;
    bool is_unwelcome =
        is_evicted(endpoint, hello.session_id) ||
        (drain_refuses_clients(cluster_drain(endpoint->context->cluster)) && !endpoint->manages);
    if (in.failed) {
        endpoint_drop(endpoint, "its handshake is cut short");
    } else if (mode == SERVICE_READ_ONLY && hello.read_only && hello.session_id == 0 &&
               hello.last_zxid <= zxid) {
        open_read_only(handshake, &hello);
    } else if (mode != SERVICE_SERVING || is_unwelcome ||
               !tracker_is_fresh(handshake->tracker, grace_ms(hello.timeout_ms))) {
        endpoint->context->metrics.connections_turned_away++;
        endpoint_close(endpoint); /* The client tries another server. */
    } else if (hello.last_zxid > zxid) {
        return take_from_ahead(handshake, &hello, zxid);
    } else if (cluster_congested(endpoint->context->cluster)) {
        endpoint_wait(endpoint, WAIT_LOG);
        return false;
    } else {
        propose(handshake, &hello);
    }
    return true;
}

void handshake_applied(struct handshake *handshake, const struct outcome *outcome)
{
    const struct state_session *session = outcome->session;
    if (is_evicted(handshake->endpoint, outcome->command->caller.session_id)) {
        endpoint_close(handshake->endpoint);
        return;
    }
    struct endpoint *former = session ? tracker_find(handshake->tracker, session->id) : NULL;
    if (former) {
        endpoint_close(former);
    }
    reply(handshake, session);
    endpoint_wait(handshake->endpoint, WAIT_TURN);
}
