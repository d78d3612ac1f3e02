/* The sessions of this server's clients, and the touches that keep them alive on the leader. */
#pragma once

#include "service/endpoint.h"
#include "wire/grace.h"

struct tracker *tracker_new(struct service_context *context);
/* It must track nothing. */
void tracker_free(struct tracker *tracker);
/* The connection that has this session, or NULL. Read-only sessions are not found. */
struct endpoint *tracker_find(const struct tracker *tracker, int64_t session_id);
size_t tracker_session_count(const struct tracker *tracker);

/* Has a ReadIndex sent in this turn, and returns its serial. */
uint64_t tracker_request_read_index(struct tracker *tracker);
/* Sends one, with the touches, if it is due. */
void tracker_send(struct tracker *tracker);
/* `refused` names the sessions whose touches the leader did not accept. False if this ReadIndex is no news.
 */
bool tracker_confirm(struct tracker *tracker, struct read_index_id read_index, struct slice refused);
/* Closes the connections for which confirmations have stopped for too long. */
void tracker_sweep(struct tracker *tracker);

struct tracker_progress {
    uint64_t sent, confirmed; /* serials of ReadIndex requests */
    uint64_t confirmed_ms;    /* when the newest confirmed one was sent */
    uint64_t due_ms;          /* of the next; 0 for at once */
};

const struct tracker_progress *tracker_progress(const struct tracker *tracker);
/* Whether the newest confirmed ReadIndex was sent within that time. */
bool tracker_is_fresh(const struct tracker *tracker, uint64_t within_ms);
enum service_mode tracker_mode(const struct tracker *tracker);

/* One connection's session, from before it has one. */

struct tracked *tracked_new(struct tracker *tracker, struct endpoint *endpoint);
void tracked_free(struct tracked *tracked);
/* Its handshake is accepted. */
void tracked_begin(struct tracked *tracked);
/* The connection now has this session. */
void tracked_attach(struct tracked *tracked, const struct state_session *session);
/* The client has shown that it is alive. */
void tracked_touch(struct tracked *tracked);
/* If not, the endpoint is flushed again or closed in a later turn. */
bool tracked_allows_output(struct tracked *tracked);
