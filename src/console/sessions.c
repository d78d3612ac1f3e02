/* Each session is a connection to the service whose transport is a buffer, not a socket. The service may
 * not be called from inside its own callbacks, so what it sends is queued, and a timer delivers the
 * replies. They come in the order of the requests, which is how they find their callers. */
#include "console/sessions.h"

#include "base/list.h"
#include "base/queue.h"
#include "service/inspect.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum { SESSIONS_MAX = 32, SESSION_TIMEOUT_MS = 20000, SWEEP_MS = 500, REQUEST_XID = 1 };

struct console_sessions {
    struct service *service;
    struct list all;
    size_t count;
    bool is_closed;
    uv_timer_t timer;
};

struct console_session {
    struct list_link link;
    struct console_sessions *owner;          /* NULL once that is closed */
    uint8_t login_key[SHA256_DIGEST_LENGTH]; /* so that no password is kept */
    struct connection *connection;           /* NULL once the service has closed it */
    int32_t timeout_ms;                      /* 0 until the handshake is answered */
    enum wire_error close_error; /* what requests get that the connection does not live to answer */
    bool closing;
    uint64_t used_ms;
    struct queue waiters; /* a `struct waiter` for each request, in order */
    struct queue received;
};

struct waiter {
    console_callback done;
    void *arg;
};

static void on_timer(uv_timer_t *timer);

static void free_session(struct console_session *session)
{
    queue_free(&session->waiters);
    queue_free(&session->received);
    free(session);
}

/* The transport. */

static size_t on_send(void *handle, struct slice bytes)
{
    struct console_session *session = handle;
    buf_put_slice(&session->received.buf, bytes);
    uv_timer_start(&session->owner->timer, on_timer, 0, 0);
    return 0;
}

/* The HTTP port's limits on connections and bodies already bound a session's input. */
static void on_set_reading(void *handle, bool reading)
{
    (void)handle, (void)reading;
}

static void on_close(void *handle, bool orderly)
{
    (void)orderly;
    struct console_session *session = handle;
    session->connection = NULL;
    if (session->owner) {
        uv_timer_start(&session->owner->timer, on_timer, 0, 0);
    } else {
        free_session(session);
    }
}

static const struct transport transport = {.send = on_send, .set_reading = on_set_reading, .close = on_close};

static void send_request(struct console_session *session, int32_t xid, const struct wire_request *request)
{
    struct buf frame = {0};
    wire_put_request_frame(&frame, xid, request);
    connection_receive(session->connection, buf_slice(&frame));
    buf_free(&frame);
}

static void answer_first(struct console_session *session, struct console_reply reply)
{
    struct waiter waiter;
    queue_take(&session->waiters, &waiter, sizeof waiter);
    waiter.done(waiter.arg, &reply);
}

static void take_reply(struct console_session *session, struct reader in)
{
    struct wire_reply_header header = wire_read_reply_header(&in);
    if (header.error == WIRE_AUTH_FAILED || header.error == WIRE_SESSION_CLOSED_REQUIRE_AUTH) {
        session->close_error = header.error;
    }
    if (header.xid != REQUEST_XID) {
        return;
    }
    struct state_caller caller = {0};
    if (session->connection) {
        struct connection_view view = connection_view(session->connection);
        caller = (struct state_caller){.session_id = view.session_id, .identities = view.identities};
    }
    answer_first(session,
                 (struct console_reply){header.error, false, in, caller.session_id ? &caller : NULL});
}

static void take_frames(struct console_session *session)
{
    struct slice rest = queue_peek(&session->received);
    for (struct slice payload; wire_take_frame(&rest, INT32_MAX, &payload) == WIRE_FRAME_WHOLE;) {
        struct reader in = reader_of(payload);
        if (session->timeout_ms == 0) {
            session->timeout_ms = wire_read_connect_reply(&in).timeout_ms;
        } else {
            take_reply(session, in);
        }
    }
    ASSERT(rest.len == 0);
    queue_free(&session->received);
}

static void end_session(struct console_session *session)
{
    take_frames(session);
    while (queue_length(&session->waiters) > 0) {
        answer_first(session,
                     (struct console_reply){session->close_error,
                                            .in_doubt = session->timeout_ms != 0 &&
                                                        session->close_error == WIRE_CONNECTION_LOSS});
    }
    list_remove(&session->owner->all, &session->link);
    session->owner->count--;
    session->owner = NULL;
    if (session->connection) {
        connection_ended(session->connection, false);
    } else {
        free_session(session);
    }
}

/* A session sends no pings, so it leaves before its session could expire. */
static void close_if_idle(struct console_session *session, uint64_t now_ms)
{
    if (!session->closing && session->timeout_ms != 0 && queue_length(&session->waiters) == 0 &&
        now_ms - session->used_ms >= (uint64_t)session->timeout_ms / 2) {
        session->closing = true;
        send_request(session, REQUEST_XID + 1, &(struct wire_request){.opcode = WIRE_CLOSE_SESSION});
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct console_sessions *sessions = timer->data;
    LIST_EACH (link, &sessions->all) {
        struct console_session *session = CONTAINER_OF(link, struct console_session, link);
        if (session->connection) {
            take_frames(session);
            close_if_idle(session, uv_now(timer->loop));
        } else {
            end_session(session);
        }
    }
    if (sessions->count > 0) {
        uv_timer_start(timer, on_timer, SWEEP_MS, 0);
    }
}

static void send_handshake(struct console_session *session, struct slice credentials)
{
    static const uint8_t no_password[WIRE_PASSWORD_BYTES];
    struct buf frame = {0};
    wire_put_connect_request(&frame, &(struct wire_handshake){.timeout_ms = SESSION_TIMEOUT_MS,
                                                              .password = {no_password, sizeof no_password},
                                                              .has_read_only = true,
                                                              .read_only = true});
    connection_receive(session->connection, buf_slice(&frame));
    buf_free(&frame);
    if (credentials.data) {
        send_request(session, WIRE_XID_AUTH,
                     &(struct wire_request){
                         .opcode = WIRE_AUTH, .scheme = SLICE_LITERAL("digest"), .data = credentials});
    }
}

static void hash_login(const char *address, struct slice credentials, uint8_t key[SHA256_DIGEST_LENGTH])
{
    struct buf whole = {0};
    buf_put_sized(&whole, slice_of_text(address));
    buf_put_sized(&whole, credentials);
    ASSERT(SHA256(whole.data, whole.len, key) != NULL);
    buf_free(&whole);
}

/* NULL if there is no room for another. */
static struct console_session *find_or_open(struct console_sessions *sessions,
                                            const struct http_request *asker, struct slice credentials)
{
    uint8_t key[SHA256_DIGEST_LENGTH];
    hash_login(asker->address, credentials, key);
    LIST_EACH (link, &sessions->all) {
        struct console_session *session = CONTAINER_OF(link, struct console_session, link);
        if (session->connection && !session->closing &&
            CRYPTO_memcmp(session->login_key, key, sizeof key) == 0) {
            return session;
        }
    }
    if (sessions->count == SESSIONS_MAX || sessions->is_closed) {
        return NULL;
    }
    struct console_session *session =
        MUST_NEW(struct console_session, .owner = sessions, .close_error = WIRE_CONNECTION_LOSS);
    memcpy(session->login_key, key, sizeof key);
    session->connection =
        connection_open(sessions->service, &transport, session, asker->address, asker->port);
    if (session->connection == NULL) {
        free_session(session);
        return NULL;
    }
    /* So that a drained server can be undrained from its own console. It also lets `manage` list every
     * session, which is for those who may reach the console's tree; users and paths stay hidden as from any
     * client. */
    connection_set_monitoring(session->connection);
    list_append(&sessions->all, &session->link);
    sessions->count++;
    send_handshake(session, credentials);
    return session;
}

void console_sessions_ask(struct console_sessions *sessions, const struct http_request *asker,
                          struct slice credentials, const struct wire_request *request, console_callback done,
                          void *arg)
{
    struct console_session *session = find_or_open(sessions, asker, credentials);
    if (session == NULL) {
        done(arg, &(struct console_reply){.error = WIRE_THROTTLED});
        return;
    }
    session->used_ms = uv_now(sessions->timer.loop);
    buf_put(&session->waiters.buf, &(struct waiter){done, arg}, sizeof(struct waiter));
    send_request(session, REQUEST_XID, request);
}

struct console_sessions *console_sessions_new(uv_loop_t *loop, struct service *service)
{
    struct console_sessions *sessions = MUST_NEW(struct console_sessions, .service = service);
    uv_timer_init(loop, &sessions->timer);
    sessions->timer.data = sessions;
    return sessions;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void console_sessions_close(struct console_sessions *sessions)
{
    sessions->is_closed = true; /* An undo that gets a reply here would ask again. */
    LIST_EACH (link, &sessions->all) {
        end_session(CONTAINER_OF(link, struct console_session, link));
    }
    uv_close((uv_handle_t *)&sessions->timer, on_timer_closed);
}
