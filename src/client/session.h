/* The protocol's state machine: dialing, the handshake, pings, replies, and losing and closing the session.
 * It does no I/O. The network thread keeps one stream open while the link's phase asks for it, starts a new
 * one when the link's number changes, and writes the link's output to it. */
#pragma once

#include "client/core.h"
#include "login/login.h"

/* What the stream did. */
void client_session_opened(struct client *client, int64_t now_ms);
void client_session_received(struct client *client, struct slice bytes, int64_t now_ms);
void client_session_drop(struct client *client, const char *why, int64_t now_ms);

/* While the link is LINK_LOGGING_IN, the network thread runs the login. It reports each step here, and takes
 * the link's `sasl_token` when that has been received. */
void client_session_login_stepped(struct client *client, struct login_step step, int64_t now_ms);
/* Whether every server has been tried since the link was last up, and a login has failed. */
bool client_session_is_shut_out(const struct client *client);

/* Does what is due, and fills the output with requests to about `room_bytes`. Returns when it is next due. */
int64_t client_session_advance(struct client *client, size_t room_bytes, int64_t now_ms);
void client_session_shut_down(struct client *client, int64_t now_ms);
/* Leaves a read-only server for this one. */
void client_session_move(struct client *client, size_t server, int64_t now_ms);

static inline int32_t client_session_next_xid(struct link *link)
{
    link->xid = link->xid == INT32_MAX ? 1 : link->xid + 1;
    return link->xid;
}

static inline bool client_session_wants_stream(const struct link *link)
{
    return link->phase != LINK_IDLE && link->phase != LINK_FINISHED;
}
