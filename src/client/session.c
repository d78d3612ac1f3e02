/* A session outlives its connections. The client dials the servers in turn, with a back-off once all have
 * failed, and resumes the session by its id and password. After each handshake it sends the credentials
 * and the watches again.
 *
 * The leader renews a session when our server tells it that it has heard from us. So its expiry is counted
 * from when an answered request was sent, which is the latest time that we know the server to have heard us.
 */
#include "client/session.h"

#include "base/random.h"
#include "client/request.h"
#include "client/status.h"
#include "client/watch.h"
#include "client/watcher.h"
#include "wire/grace.h"
#include "wire/path.h"
#include "wire/records.h"

#include <stdio.h>

enum {
    CONNECT_MS_MIN = 1000,
    CONNECT_MS_MAX = 4000,
    BACKOFF_MS_FIRST = 20,
    BACKOFF_MS_MAX = 1000,
    STEADY_MS = 1000, /* a connection that lasts this long ends the back-off */
    CLOSE_MS_MAX = 2000,
    HANDSHAKE_BYTES_MAX = 1024,
};
#define IDLE_INPUT_BYTES_MAX (256 * KIB)

static const char not_zookeeper[] = "its reply is not ZooKeeper's protocol";

static void enter(struct client *client, pdk_state state)
{
    if (client->state != state && !client->close_by_ms) {
        client->state = state;
        client_watcher_report_state(client);
    }
}

/* Ending */

static void forget_session(struct client *client)
{
    /* The last zxid goes too: an ensemble that was replaced would otherwise refuse us for ever. */
    client->session = (struct session){.timeout_ms = client->session.timeout_ms};
}

static void hang_up(struct client *client, enum link_phase phase)
{
    struct link *link = &client->link;
    link->phase = phase;
    link->skip_bytes = 0;
    buf_free(&link->output);
}

static void finish(struct client *client, const char *why)
{
    hang_up(client, LINK_FINISHED);
    client_request_recall_sent(client, why);
    client_request_fail_unsent(client, PDK_CLOSED, "the client is closed");
    client->state = PDK_STATE_CLOSED;
    client_watch_remove_all(client);
    client_watcher_report_state(client);
    forget_session(client);
}

/* None until every server has had its turn; then it doubles with each round, with jitter. */
static int64_t backoff_ms(struct client *client)
{
    size_t failures = client->link.failures;
    size_t count = client->settings.server_count;
    if (failures == 0 || failures % count != 0) {
        return 0;
    }
    uint64_t most = MIN((uint64_t)BACKOFF_MS_FIRST << MIN(failures / count - 1, 16), BACKOFF_MS_MAX);
    return (int64_t)(most - random_below(&client->random, most / 2));
}

bool client_session_is_shut_out(const struct client *client)
{
    return client->link.login_failed && client->link.failures >= client->settings.server_count;
}

void client_session_drop(struct client *client, const char *why, int64_t now_ms)
{
    struct link *link = &client->link;
    if (!client_session_wants_stream(link)) {
        return;
    }
    bool was_up = link->phase == LINK_UP;
    bool did_good = was_up && (link->useful || now_ms - link->greeted_at_ms >= STEADY_MS);
    link->failures = did_good ? 0 : link->failures + 1;
    link->dial_at_ms = now_ms + backoff_ms(client);
    if (client->close_by_ms && (was_up || link->dial_at_ms > now_ms)) {
        finish(client, why);
        return;
    }
    (void)snprintf(link->why_down[link->server], FAILURE_BYTES_MAX, "%s", why);
    link->server = (link->server + 1) % client->settings.server_count;
    hang_up(client, LINK_IDLE);
    if (client_session_is_shut_out(client)) {
        (void)pthread_cond_broadcast(&client->changed);
    }
    if (was_up) {
        client->session.suspended_at_ms = now_ms;
        enter(client, PDK_STATE_SUSPENDED);
        client_request_recall_sent(client, why);
    }
}

static void lose_session(struct client *client, const char *why, int64_t now_ms)
{
    client_session_drop(client, why, now_ms);
    if (client->close_by_ms) { /* The client was closing, and had only this session left to end. */
        client->close_by_ms = now_ms;
        return;
    }
    if (client->session.announced) {
        enter(client, PDK_STATE_LOST);
        client_watch_remove_all(client);
        client_request_end_session(client);
    }
    forget_session(client);
}

void client_session_move(struct client *client, size_t server, int64_t now_ms)
{
    client->link.useful = true;
    if (client->session.alive_until_ms == 0) { /* No other server has heard of this session. */
        lose_session(client, "it is read-only", now_ms);
    } else {
        client_session_drop(client, "it is read-only", now_ms);
    }
    client->link.server = server;
}

void client_session_shut_down(struct client *client, int64_t now_ms)
{
    if (!client->close_by_ms) {
        /* A suspended session is worth one round of attempts: closing it frees its locks at once. */
        client->close_by_ms = now_ms + (client->session.id != 0 ? CLOSE_MS_MAX : 0);
        client->link.failures = 0;
        client->link.dial_at_ms = now_ms;
        if (client->link.phase != LINK_UP) {
            client_request_fail_unsent(client, PDK_CLOSED, "the client is closed");
        }
    }
}

/* The handshake */

void client_session_opened(struct client *client, int64_t now_ms)
{
    struct link *link = &client->link;
    if (link->phase != LINK_DIALING) {
        return;
    }
    struct wire_handshake hello = {
        .last_zxid = client->session.last_zxid,
        .timeout_ms = client->settings.session_timeout_ms,
        .session_id = client->session.id,
        .password = slice_of(client->session.password, WIRE_PASSWORD_BYTES),
        .has_read_only = true,
        /* A read-only server is accepted only after every server has been tried for a read-write session. */
        .read_only = client->settings.read_only && link->failures >= client->settings.server_count,
        .manages = client->settings.manages,
    };
    wire_put_connect_request(&link->output, &hello);
    link->phase = LINK_GREETING;
    link->greeted_at_ms = now_ms;
}

/* How long a session surely lasts after an answered request was sent. A sync is answered once the leader has
 * heard of it. Other answers may come T/3 + L/2 after the last touch that the leader got, and it expires the
 * session T + L after that touch; see service/tracker.c. */
static int64_t lease_ms(int32_t timeout_ms, bool synced)
{
    return synced ? timeout_ms : timeout_ms - timeout_ms / 3 + (int64_t)grace_ms(timeout_ms) / 2;
}

static void note_answer(struct client *client, int64_t sent_at_ms, bool synced, int64_t now_ms)
{
    struct session *session = &client->session;
    client->link.answered_at_ms = now_ms;
    if (!client->link.read_only) { /* A ping's time is a lower bound, and may be before a request's. */
        int64_t until_ms = sent_at_ms + lease_ms(session->timeout_ms, synced);
        session->alive_until_ms = MAX(session->alive_until_ms, until_ms);
        session->heard_at_ms = MAX(session->heard_at_ms, sent_at_ms);
    }
}

static void resend_credentials(struct client *client)
{
    struct slice frames = buf_slice(&client->credentials);
    buf_put_slice(&client->link.output, frames);
    client->link.auth_replies_due = 0;
    for (struct slice frame; wire_take_frame(&frames, INT32_MAX, &frame) == WIRE_FRAME_WHOLE;) {
        client->link.auth_replies_due++;
    }
}

static void come_up(struct client *client, int64_t now_ms)
{
    struct link *link = &client->link;
    link->phase = LINK_UP;
    link->useful = link->login_failed = false;
    link->sent_at_ms = link->greeted_at_ms;
    link->ping_replies_due = 0;
    link->answered_at_ms = now_ms;
    resend_credentials(client);
    client_watch_restore_all(client);
    pdk_state state = client->has_connected ? PDK_STATE_RECONNECTED : PDK_STATE_CONNECTED;
    client->has_connected = client->session.announced = true;
    enter(client, link->read_only ? PDK_STATE_READ_ONLY : state);
}

static void take_handshake(struct client *client, struct reader *in, int64_t now_ms)
{
    struct link *link = &client->link;
    struct session *session = &client->session;
    struct wire_handshake reply = wire_read_connect_reply(in);
    if (!in->failed && reply.timeout_ms <= 0 && session->id != 0) {
        lose_session(client, "the session has expired", now_ms);
        link->dial_at_ms = now_ms; /* A server has just answered, so the new session need not back off. */
        return;
    }
    if (in->failed || reply.timeout_ms <= 0 || reply.session_id == 0 ||
        reply.password.len != WIRE_PASSWORD_BYTES || (session->id != 0 && session->id != reply.session_id)) {
        client_session_drop(client, not_zookeeper, now_ms);
        return;
    }
    session->id = reply.session_id;
    session->timeout_ms = reply.timeout_ms;
    memcpy(session->password, reply.password.data, WIRE_PASSWORD_BYTES);
    link->read_only = reply.read_only;
    if (!reply.read_only) { /* Afresh, since this server may have granted a shorter timeout. */
        session->alive_until_ms = link->greeted_at_ms + reply.timeout_ms; /* It went through the leader. */
        session->heard_at_ms = link->greeted_at_ms;
    }
    if (client->settings.login) {
        link->phase = LINK_LOGGING_IN;
        link->sasl_turn = SASL_OUR_TURN;
    } else {
        come_up(client, now_ms);
    }
}

/* SASL. Nothing else is sent until it is done, so no request is judged without the identity. */

static void fail_login(struct client *client, const char *why, int64_t now_ms)
{
    client->link.login_failed = true;
    enter(client, PDK_STATE_AUTH_FAILED);
    client_session_drop(client, why, now_ms);
}

void client_session_login_stepped(struct client *client, struct login_step step, int64_t now_ms)
{
    struct link *link = &client->link;
    if (link->phase != LINK_LOGGING_IN) {
        return;
    }
    if (step.outcome == LOGIN_SEND) {
        struct wire_request sasl = {WIRE_SASL, .data = step.token};
        wire_put_request_frame(&link->output, client_session_next_xid(link), &sasl);
        link->sasl_turn = SASL_TOKEN_SENT;
    } else if (step.outcome == LOGIN_DONE) {
        come_up(client, now_ms);
    } else {
        fail_login(client, step.why, now_ms);
    }
}

static void take_sasl_reply(struct client *client, struct reader *in, int64_t now_ms)
{
    struct link *link = &client->link;
    struct wire_reply_header header = wire_read_reply_header(in);
    struct slice token = header.error == WIRE_OK ? reader_sized(in) : SLICE_NULL;
    if (in->failed || header.xid != link->xid || link->sasl_turn != SASL_TOKEN_SENT) {
        client_session_drop(client, not_zookeeper, now_ms);
    } else if (header.error == WIRE_AUTH_FAILED || header.error == WIRE_SESSION_CLOSED_REQUIRE_AUTH) {
        fail_login(client, "it refused the SASL login, and its log says why", now_ms);
    } else if (header.error != WIRE_OK) {
        client_session_drop(client, client_status_explain(header.error), now_ms);
    } else {
        buf_free(&link->sasl_token);
        buf_put_slice(&link->sasl_token, token);
        link->sasl_turn = SASL_TOKEN_RECEIVED;
    }
}

/* Replies. Those that take one return false if it breaks the protocol. */

static bool take_event(struct client *client, int64_t zxid, struct reader *in)
{
    int32_t type = reader_i32(in);
    (void)reader_i32(in);
    struct slice path = reader_sized(in);
    if (!in->failed && type >= WIRE_NODE_CREATED && type <= WIRE_NODE_CHILDREN_CHANGED &&
        wire_path_valid(path)) {
        client_watch_fire(client, (pdk_event_type)type, path, zxid);
    }
    return !in->failed;
}

static struct request *awaited(const struct client *client, int32_t xid)
{
    struct list_link *link = xid == WIRE_XID_AUTH ? client->sent_auth.first : client->sent.first;
    struct request *request = link ? CONTAINER_OF(link, struct request, link) : NULL;
    return request && request->xid == xid ? request : NULL;
}

static bool ends_connection(int32_t code)
{
    return code == WIRE_AUTH_FAILED || code == WIRE_SESSION_CLOSED_REQUIRE_AUTH ||
           code == WIRE_SESSION_EXPIRED || code == WIRE_UNKNOWN_SESSION || code == WIRE_SESSION_MOVED ||
           code == WIRE_CONNECTION_LOSS || code == WIRE_OPERATION_TIMEOUT;
}

/* `request` may be NULL. Unless the code is an answer to it, it is recalled with the others. */
static void take_dismissal(struct client *client, struct request *request, int32_t code, int64_t now_ms)
{
    pdk_status status = client_status_of_code(code);
    bool refused = status == PDK_AUTH_FAILED || status == PDK_AUTH_REQUIRED;
    if (refused) {
        enter(client, PDK_STATE_AUTH_FAILED);
    }
    if (request && (refused || (status == PDK_SESSION_LOST && client_encode_rules(request->kind)->writes))) {
        client_request_fail(client, request, status, client_status_explain(code));
    }
    if (status == PDK_SESSION_LOST) {
        lose_session(client, client_status_explain(code), now_ms);
    } else {
        client_session_drop(client, client_status_explain(code), now_ms);
    }
}

static bool take_reply(struct client *client, struct reader *in, int64_t now_ms)
{
    struct link *link = &client->link;
    struct wire_reply_header header = wire_read_reply_header(in);
    if (in->failed || header.xid == WIRE_XID_EVENT) {
        return take_event(client, header.zxid, in);
    }
    bool restores =
        header.xid == WIRE_XID_SET_WATCHES || (header.xid == WIRE_XID_AUTH && link->auth_replies_due);
    struct request *request = restores ? NULL : awaited(client, header.xid);
    if (ends_connection(header.error) || (restores && header.error != WIRE_OK)) {
        take_dismissal(client, request, header.error, now_ms);
        return true;
    }
    if (restores) {
        /* Its zxid is not kept: were the connection lost now, later batches would skip their changes. */
        link->auth_replies_due -= header.xid == WIRE_XID_AUTH;
        link->answered_at_ms = now_ms;
        return true;
    }
    if (header.xid == WIRE_XID_AUTH) {
        return request && client_request_answer(client, request, header.error, in);
    }
    if (request == NULL && link->farewell_sent && header.xid == link->xid) {
        finish(client, "the client is closed");
        return true;
    }
    if (request == NULL && (header.xid != WIRE_XID_PING || link->ping_replies_due == 0)) {
        return false;
    }
    client->session.last_zxid = MAX(client->session.last_zxid, header.zxid);
    bool synced = request && request->kind == PDK_OP_SYNC && header.error == WIRE_OK;
    note_answer(client, request ? request->sent_at_ms : link->ping_sent_at_ms, synced, now_ms);
    if (request == NULL) {
        link->ping_replies_due--;
        link->ping_sent_at_ms += client->session.timeout_ms / 3;
        return true;
    }
    bool sound = client_request_answer(client, request, header.error, in);
    link->useful |= sound;
    return sound;
}

/* Fails just the request, since on a new connection the same would happen again. False until it can tell. */
static bool refuse_large_frame(struct client *client, struct slice input, size_t payload_len, int64_t now_ms)
{
    struct reader in = reader_of(slice_from(input, WIRE_LENGTH_BYTES));
    int32_t xid = reader_i32(&in);
    if (in.failed && client->link.phase == LINK_UP) {
        return false;
    }
    struct request *request = awaited(client, xid);
    if (request == NULL || payload_len > INT32_MAX) {
        client_session_drop(client, not_zookeeper, now_ms);
        return true;
    }
    char cause[FAILURE_BYTES_MAX];
    (void)snprintf(cause, sizeof cause, "the reply is too large: %zu bytes, and the limit is %zu",
                   payload_len, client->settings.reply_bytes_max);
    client_request_fail_sent(client, request, PDK_TOO_LARGE, cause);
    client->link.answered_at_ms = now_ms;
    client->link.skip_bytes = WIRE_LENGTH_BYTES + payload_len;
    return true;
}

/* Returns what is left over. */
static struct slice take_frames(struct client *client, struct slice input, int64_t now_ms)
{
    struct link *link = &client->link;
    while (link->phase == LINK_GREETING || link->phase == LINK_LOGGING_IN || link->phase == LINK_UP) {
        size_t skipped = MIN(link->skip_bytes, input.len);
        link->skip_bytes -= skipped;
        input = slice_from(input, skipped);
        bool greeting = link->phase == LINK_GREETING;
        size_t bytes_max = greeting                 ? HANDSHAKE_BYTES_MAX
                           : link->phase == LINK_UP ? client->settings.reply_bytes_max
                                                    : LOGIN_TOKEN_BYTES_MAX;
        struct slice payload;
        enum wire_framing framing = wire_take_frame(&input, bytes_max, &payload);
        if (framing != WIRE_FRAME_WHOLE) {
            if (framing == WIRE_FRAME_PARTIAL || !refuse_large_frame(client, input, payload.len, now_ms)) {
                break;
            }
            continue;
        }
        struct reader in = reader_of(payload);
        if (greeting) {
            take_handshake(client, &in, now_ms);
        } else if (link->phase == LINK_LOGGING_IN) {
            take_sasl_reply(client, &in, now_ms);
        } else if (!take_reply(client, &in, now_ms)) {
            client_session_drop(client, not_zookeeper, now_ms);
        }
    }
    return input;
}

void client_session_received(struct client *client, struct slice bytes, int64_t now_ms)
{
    struct buf *held = &client->link.input;
    if (held->len == 0) {
        buf_put_slice(held, take_frames(client, bytes, now_ms));
    } else {
        buf_put_slice(held, bytes);
        buf_drop_front(held, held->len - take_frames(client, buf_slice(held), now_ms).len);
    }
    if (held->failed) {
        client_session_drop(client, "out of memory", now_ms);
    } else if (held->len == 0 && held->cap > IDLE_INPUT_BYTES_MAX) {
        buf_free(held);
    }
}

/* Time */

static int64_t give_up_at_ms(const struct client *client)
{
    const struct link *link = &client->link;
    int64_t third_ms = client->session.timeout_ms / 3;
    if (link->phase == LINK_UP) { /* Events do not count: they do not show that the server hears us. */
        return link->answered_at_ms + 2 * third_ms;
    }
    if (link->phase == LINK_LOGGING_IN) { /* The KDC may be slower than a server. */
        return link->greeted_at_ms + 2 * third_ms;
    }
    return client_session_wants_stream(link)
               ? link->dial_at_ms + MIN(MAX(third_ms, CONNECT_MS_MIN), CONNECT_MS_MAX)
               : INT64_MAX;
}

static const char *awaited_in_vain(const struct link *link)
{
    if (link->phase == LINK_LOGGING_IN && link->sasl_turn == SASL_OUR_TURN) {
        return "no answer in time from the KDC or DNS, for the login";
    }
    return link->phase == LINK_DIALING ? "no connection in time" : "no answer in time";
}

static int64_t lost_at_ms(const struct client *client)
{
    bool suspended = client->session.announced && client->link.phase != LINK_UP && !client->close_by_ms;
    return suspended ? client->session.suspended_at_ms + client->session.timeout_ms : INT64_MAX;
}

/* Also while one is unanswered: its reply may be behind many others, and the server must keep hearing us. */
static int64_t ping_at_ms(const struct client *client)
{
    const struct link *link = &client->link;
    bool may = link->phase == LINK_UP && !link->farewell_sent;
    return may ? link->sent_at_ms + client->session.timeout_ms / 3 : INT64_MAX;
}

static void send_due(struct client *client, size_t room_bytes, int64_t now_ms)
{
    struct link *link = &client->link;
    client_request_send_some(client, room_bytes, now_ms);
    if (client->close_by_ms && !link->farewell_sent && list_empty(&client->unsent)) {
        struct wire_request farewell = {.opcode = WIRE_CLOSE_SESSION};
        wire_put_request_frame(&link->output, client_session_next_xid(link), &farewell);
        link->farewell_sent = true;
    }
    if (now_ms >= ping_at_ms(client)) {
        wire_put_request_frame(&link->output, WIRE_XID_PING, &(struct wire_request){.opcode = WIRE_PING});
        link->sent_at_ms = now_ms;
        if (link->ping_replies_due++ == 0) {
            link->ping_sent_at_ms = now_ms;
        }
    }
}

static int64_t earlier(int64_t a_ms, int64_t b_ms)
{
    return MIN(a_ms, b_ms);
}

static int64_t next_due_ms(const struct client *client)
{
    int64_t due_ms = earlier(give_up_at_ms(client), earlier(lost_at_ms(client), ping_at_ms(client)));
    due_ms = earlier(due_ms, client->link.phase == LINK_IDLE ? client->link.dial_at_ms : INT64_MAX);
    due_ms = earlier(due_ms, client->close_by_ms ? client->close_by_ms : INT64_MAX);
    return earlier(due_ms, client->alarms.first ? client->alarms.first->at_ms : INT64_MAX);
}

int64_t client_session_advance(struct client *client, size_t room_bytes, int64_t now_ms)
{
    struct link *link = &client->link;
    if (now_ms >= give_up_at_ms(client)) {
        client_session_drop(client, awaited_in_vain(link), now_ms);
    }
    if (now_ms >= lost_at_ms(client)) {
        lose_session(client, "no answer within the session's timeout", now_ms);
    }
    if (link->phase != LINK_FINISHED && client->close_by_ms && now_ms >= client->close_by_ms) {
        finish(client, "the client is closed");
    }
    for (struct alarm *alarm; (alarm = client->alarms.first) && alarm->at_ms <= now_ms;) {
        client_alarm_cancel(&client->alarms, alarm);
        alarm->ring(client, alarm);
    }
    if (link->phase == LINK_IDLE && now_ms >= link->dial_at_ms) {
        buf_free(&link->input);
        link->phase = LINK_DIALING;
        link->dial_at_ms = now_ms;
        link->number++;
    } else if (link->phase == LINK_UP) {
        send_due(client, room_bytes, now_ms);
    }
    if (link->output.failed || link->sasl_token.failed) {
        buf_free(&link->sasl_token);
        client_session_drop(client, "out of memory", now_ms);
    }
    return link->phase == LINK_FINISHED ? INT64_MAX : next_due_ms(client);
}
