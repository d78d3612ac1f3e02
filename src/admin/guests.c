#include "admin/guests.h"

#include "base/list.h"
#include "base/queue.h"
#include "service/inspect.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum { GUESTS_MAX = 32, SESSION_TIMEOUT_MS = 20000, SWEEP_MS = 500, REQUEST_XID = 1 };

struct guests {
    struct service *service;
    struct list all;
    size_t count;
    uv_timer_t timer;
};

struct guest {
    struct list_link link;
    struct guests *owner;                    /* NULL once that is closed */
    uint8_t login_key[SHA256_DIGEST_LENGTH]; /* so that no password is kept */
    struct connection *connection;           /* NULL once the service has closed it */
    int32_t timeout_ms;                      /* 0 until the handshake is answered */
    enum wire_error farewell; /* what requests get that the connection does not live to answer */
    bool leaving;
    uint64_t used_ms;
    struct queue waiters; /* a `struct waiter` for each request, in order */
    struct queue received;
};

struct waiter {
    guest_callback done;
    void *arg;
};

static void on_timer(uv_timer_t *timer);

static void free_guest(struct guest *guest)
{
    queue_free(&guest->waiters);
    queue_free(&guest->received);
    free(guest);
}

/* The service may not be called from inside these three, so what it says waits for the timer. */

static size_t on_send(void *handle, struct slice bytes)
{
    struct guest *guest = handle;
    buf_put_slice(&guest->received.buf, bytes);
    uv_timer_start(&guest->owner->timer, on_timer, 0, 0);
    return 0;
}

/* The HTTP port's limits on connections and bodies already bound a guest's input. */
static void on_set_reading(void *handle, bool reading)
{
    (void)handle, (void)reading;
}

static void on_close(void *handle, bool orderly)
{
    (void)orderly;
    struct guest *guest = handle;
    guest->connection = NULL;
    if (guest->owner) {
        uv_timer_start(&guest->owner->timer, on_timer, 0, 0);
    } else {
        free_guest(guest);
    }
}

static const struct transport transport = {.send = on_send, .set_reading = on_set_reading, .close = on_close};

static void send_request(struct guest *guest, int32_t xid, const struct wire_request *request)
{
    struct buf frame = {0};
    size_t start = wire_begin_request(&frame, xid, request->opcode);
    wire_put_request(&frame, request);
    buf_end_sized(&frame, start);
    connection_receive(guest->connection, buf_slice(&frame));
    buf_free(&frame);
}

static void answer_first(struct guest *guest, struct guest_reply reply)
{
    struct waiter waiter;
    memcpy(&waiter, queue_peek(&guest->waiters).data, sizeof waiter);
    queue_drop(&guest->waiters, sizeof waiter);
    waiter.done(waiter.arg, &reply);
}

static void take_reply(struct guest *guest, struct reader in)
{
    struct wire_reply_header header = wire_read_reply_header(&in);
    if (header.error == WIRE_AUTH_FAILED || header.error == WIRE_SESSION_CLOSED_REQUIRE_AUTH) {
        guest->farewell = header.error;
    }
    if (header.xid != REQUEST_XID) {
        return;
    }
    struct state_caller caller = {0};
    if (guest->connection) {
        struct connection_view view = connection_view(guest->connection);
        caller = (struct state_caller){.session_id = view.session_id, .identities = view.identities};
    }
    answer_first(guest, (struct guest_reply){header.error, false, in, caller.session_id ? &caller : NULL});
}

static void take_frames(struct guest *guest)
{
    struct slice rest = queue_peek(&guest->received);
    for (struct slice payload; wire_take_frame(&rest, INT32_MAX, &payload) == WIRE_FRAME_WHOLE;) {
        struct reader in = reader_of(payload);
        if (guest->timeout_ms == 0) {
            guest->timeout_ms = wire_read_connect_reply(&in).timeout_ms;
        } else {
            take_reply(guest, in);
        }
    }
    ASSERT(rest.len == 0);
    queue_free(&guest->received);
}

static void dismiss(struct guest *guest)
{
    take_frames(guest);
    while (queue_length(&guest->waiters) > 0) {
        answer_first(guest, (struct guest_reply){guest->farewell,
                                                 .in_doubt = guest->timeout_ms != 0 &&
                                                             guest->farewell == WIRE_CONNECTION_LOSS});
    }
    list_remove(&guest->owner->all, &guest->link);
    guest->owner->count--;
    guest->owner = NULL;
    if (guest->connection) {
        connection_ended(guest->connection, false);
    } else {
        free_guest(guest);
    }
}

/* A guest sends no pings, so it leaves before its session could expire. */
static void leave_if_idle(struct guest *guest, uint64_t now_ms)
{
    if (!guest->leaving && guest->timeout_ms != 0 && queue_length(&guest->waiters) == 0 &&
        now_ms - guest->used_ms >= (uint64_t)guest->timeout_ms / 2) {
        guest->leaving = true;
        send_request(guest, REQUEST_XID + 1, &(struct wire_request){.opcode = WIRE_CLOSE_SESSION});
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct guests *guests = timer->data;
    LIST_EACH (link, &guests->all) {
        struct guest *guest = CONTAINER_OF(link, struct guest, link);
        if (guest->connection) {
            take_frames(guest);
            leave_if_idle(guest, uv_now(timer->loop));
        } else {
            dismiss(guest);
        }
    }
    if (guests->count > 0) {
        uv_timer_start(timer, on_timer, SWEEP_MS, 0);
    }
}

static void greet(struct guest *guest, struct slice credentials)
{
    static const uint8_t no_password[WIRE_PASSWORD_BYTES];
    struct buf frame = {0};
    wire_put_connect_request(&frame, &(struct wire_handshake){.timeout_ms = SESSION_TIMEOUT_MS,
                                                              .password = {no_password, sizeof no_password},
                                                              .has_read_only = true,
                                                              .read_only = true});
    connection_receive(guest->connection, buf_slice(&frame));
    buf_free(&frame);
    if (credentials.data) {
        send_request(guest, WIRE_XID_AUTH,
                     &(struct wire_request){
                         .opcode = WIRE_AUTH, .scheme = SLICE_LITERAL("digest"), .data = credentials});
    }
}

static void hash_login(const struct guest_login *login, uint8_t key[SHA256_DIGEST_LENGTH])
{
    struct buf whole = {0};
    buf_put_sized(&whole, slice_of_text(login->address));
    buf_put_sized(&whole, login->credentials);
    ASSERT(SHA256(whole.data, whole.len, key) != NULL);
    buf_free(&whole);
}

/* NULL if there is no room for another. */
static struct guest *find_or_admit(struct guests *guests, const struct guest_login *login)
{
    uint8_t key[SHA256_DIGEST_LENGTH];
    hash_login(login, key);
    LIST_EACH (link, &guests->all) {
        struct guest *guest = CONTAINER_OF(link, struct guest, link);
        if (guest->connection && !guest->leaving && CRYPTO_memcmp(guest->login_key, key, sizeof key) == 0) {
            return guest;
        }
    }
    if (guests->count == GUESTS_MAX) {
        return NULL;
    }
    struct guest *guest = must_alloc(sizeof *guest);
    *guest = (struct guest){.owner = guests, .farewell = WIRE_CONNECTION_LOSS};
    memcpy(guest->login_key, key, sizeof key);
    guest->connection = connection_open(guests->service, &transport, guest, login->address, login->port);
    if (guest->connection == NULL) {
        free_guest(guest);
        return NULL;
    }
    list_append(&guests->all, &guest->link);
    guests->count++;
    greet(guest, login->credentials);
    return guest;
}

void guests_ask(struct guests *guests, const struct guest_login *login, const struct wire_request *request,
                guest_callback done, void *arg)
{
    struct guest *guest = find_or_admit(guests, login);
    if (guest == NULL) {
        done(arg, &(struct guest_reply){.error = WIRE_THROTTLED});
        return;
    }
    guest->used_ms = uv_now(guests->timer.loop);
    buf_put(&guest->waiters.buf, &(struct waiter){done, arg}, sizeof(struct waiter));
    send_request(guest, REQUEST_XID, request);
}

struct guests *guests_new(uv_loop_t *loop, struct service *service)
{
    struct guests *guests = must_zalloc(sizeof *guests);
    guests->service = service;
    uv_timer_init(loop, &guests->timer);
    guests->timer.data = guests;
    return guests;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void guests_close(struct guests *guests)
{
    LIST_EACH (link, &guests->all) {
        dismiss(CONTAINER_OF(link, struct guest, link));
    }
    uv_close((uv_handle_t *)&guests->timer, on_timer_closed);
}
