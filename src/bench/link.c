/* One session's connection: its handshake, requests and replies. */
#include "bench/load.h"

enum { REPLY_BYTES_MAX = 64 * MIB };

void load_flush(struct load *load)
{
    if (load->output.len > 0) {
        net_write(load->writer->stream, buf_slice(&load->output));
        load->output.len = 0;
    }
}

static struct buf *output_for(struct load_session *session)
{
    struct load *load = session->load;
    if (load->writer != session) {
        load_flush(load);
        load->writer = session;
    }
    session->active_ns = load->now_ns;
    return &load->output;
}

/* Negative xids have meanings of their own. */
static int32_t xid_of(uint32_t number)
{
    return (int32_t)(number % INT32_MAX) + 1;
}

void load_send(struct load_session *session, const struct wire_request *request)
{
    struct load *load = session->load;
    ASSERT(session->sent - session->answered <= load->in_flight_mask);
    session->in_flight[session->sent & load->in_flight_mask] =
        (struct load_request){load->now_ns, request->opcode};
    load->requests_in_flight++;
    wire_put_request_frame(output_for(session), xid_of(session->sent++), request);
}

void load_ping(struct load_session *session)
{
    wire_put_request_frame(output_for(session), WIRE_XID_PING, &(struct wire_request){.opcode = WIRE_PING});
}

void load_hang_up(struct load_session *session)
{
    load_flush(session->load);
    net_finish(session->stream);
    session->stream = NULL;
}

void load_abandon(struct load_session *session)
{
    load_ping(session);
    load_hang_up(session);
}

static void on_login_stepped(void *arg, struct login_step step)
{
    struct load_session *session = arg;
    struct load *load = session->load;
    load->now_ns = uv_hrtime();
    if (load->error.code != 0) {
        return;
    }
    if (step.outcome == LOGIN_SEND) {
        wire_put_request_frame(output_for(session), 0, &(struct wire_request){WIRE_SASL, .data = step.token});
        session->awaits_token = true;
    } else if (step.outcome == LOGIN_DONE) {
        login_attempt_end(session->login);
        session->login = NULL;
        load_end_timed(session, session->began_ns);
    } else {
        load_fail(load, "%s: %s", session->server->name, step.why);
    }
    load_flush(load);
}

static void take_token(struct load_session *session, struct wire_reply_header header, struct reader *in)
{
    session->awaits_token = false;
    if (header.error != WIRE_OK) {
        load_fail(session->load, "%s refused the SASL login", session->server->name);
    } else if (!login_attempt_receive(session->login, reader_sized(in))) {
        load_fail(session->load, LOGIN_NO_THREAD);
    }
}

static void take_handshake(struct load_session *session, struct reader *in)
{
    int32_t timeout_ms = wire_read_connect_reply(in).timeout_ms;
    if (timeout_ms <= 0) {
        load_fail(session->load, "%s granted no session", session->server->name);
        return;
    }
    session->timeout_ms = timeout_ms;
    struct load *load = session->load;
    if (load->settings->login == NULL) {
        load_end_timed(session, session->began_ns);
        return;
    }
    struct login_request request = {LOGIN_FOR_CLIENTS, session->server->host, NULL, on_login_stepped,
                                    session};
    session->login = login_attempt_start(load->settings->login, &load->loop, &request);
    if (session->login == NULL) {
        load_fail(load, LOGIN_NO_THREAD);
    }
}

static void take_event(struct load_session *session, struct reader *in)
{
    const struct load_step *step = session->load->step;
    session->load->event = reader_i32(in);
    (void)reader_i32(in); /* the state */
    struct slice path = reader_sized(in);
    if (step && step->notified && !in->failed) {
        step->notified(session, path);
    }
}

static void take_reply(struct load_session *session, struct wire_reply_header header, struct reader *in)
{
    struct load *load = session->load;
    if (session->answered == session->sent || header.xid != xid_of(session->answered)) {
        load_fail(load, "%s answered out of order", session->server->name);
        return;
    }
    struct load_reply reply = {session->in_flight[session->answered++ & load->in_flight_mask], header.error,
                               *in};
    load->requests_in_flight--;
    if (header.error != WIRE_OK && header.error != load->step->tolerated_error) {
        load_fail(load, "%s answered %s with %s while %s", session->server->name,
                  wire_operation(reply.request.opcode)->name, wire_error_name(header.error),
                  load->step->label);
    } else if (load->step->answered) {
        load->step->answered(session, &reply);
        *in = reply.body;
    } else {
        load_end_timed(session, reply.request.sent_ns);
    }
}

/* False if it makes no sense. */
static bool take_frame(struct load_session *session, struct slice payload)
{
    struct reader in = reader_of(payload);
    if (session->timeout_ms == 0) {
        take_handshake(session, &in);
        return !in.failed;
    }
    struct wire_reply_header header = wire_read_reply_header(&in);
    if (session->awaits_token) {
        take_token(session, header, &in);
    } else if (header.xid == WIRE_XID_EVENT) {
        take_event(session, &in);
    } else if (header.xid != WIRE_XID_PING && !in.failed) {
        take_reply(session, header, &in);
    }
    return !in.failed;
}

static void on_received(void *arg, struct slice bytes)
{
    struct load_session *session = arg;
    struct load *load = session->load;
    load->now_ns = uv_hrtime();
    bool continues = session->partial.len > 0;
    if (continues) {
        buf_put_slice(&session->partial, bytes);
        bytes = buf_slice(&session->partial);
    }
    while (load->error.code == 0 && session->stream) {
        struct slice payload;
        enum wire_framing framing = wire_take_frame(&bytes, REPLY_BYTES_MAX, &payload);
        if (framing == WIRE_FRAME_PARTIAL) {
            break;
        }
        if (framing == WIRE_FRAME_TOO_LONG || !take_frame(session, payload)) {
            load_fail(load, "%s does not speak ZooKeeper's protocol", session->server->name);
        }
    }
    if (continues) {
        buf_drop_front(&session->partial, session->partial.len - bytes.len);
    } else {
        buf_put_slice(&session->partial, bytes);
    }
    load_flush(load);
}

/* A server may close the connection before its answer to closeSession has gone out. */
static bool is_closing(const struct load_session *session)
{
    return session->sent != session->answered &&
           session->in_flight[session->answered & session->load->in_flight_mask].opcode == WIRE_CLOSE_SESSION;
}

static void on_ended(void *arg, const char *why)
{
    struct load_session *session = arg;
    struct load *load = session->load;
    why = why ? why : "the server closed the connection";
    if (is_closing(session)) {
        load->requests_in_flight--;
        load_end(session);
    } else if (session->timeout_ms != 0) {
        load_fail(load, "lost %s: %s", session->server->name, why);
    } else {
        load_fail(load, "no session on %s: %s%s", session->server->name, why,
                  load->session_count > 1 ? " (does its maxClientCnxns allow this many connections?)" : "");
    }
    net_close(session->stream);
    session->stream = NULL;
}

void load_dial(struct load_session *session)
{
    static const struct net_handlers handlers = {.received = on_received, .ended = on_ended};
    static const uint8_t no_password[WIRE_PASSWORD_BYTES];
    struct load *load = session->load;
    session->began_ns = load->now_ns;
    session->stream = net_connect(load->net, session->server->host, session->server->port,
                                  load->settings->tls, &handlers, session);
    if (session->stream == NULL) {
        load_fail(load, "out of memory");
        return;
    }
    struct wire_handshake handshake = {
        .timeout_ms = load->timeout_ms, .password = {no_password, sizeof no_password}, .has_read_only = true};
    wire_put_connect_request(output_for(session), &handshake);
}
