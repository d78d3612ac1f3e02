/* The leader's session timers. One is made when this server begins to lead, and freed when it stops. */
#pragma once

#include "service/context.h"

/* Every session of the state starts with its whole timeout. */
struct expiry *expiry_new(struct service_context *context);
/* Proposes the expiry of those that are due. `last_turn_ms` tells it whether this server was stalled. */
void expiry_run(struct expiry *expiry, uint64_t last_turn_ms);

/* The rest take NULL, on a server that does not lead, as one without timers. */

void expiry_free(struct expiry *expiry);
/* A session was opened, resumed, evicted, or with a NULL `session` ended. */
void expiry_session_changed(struct expiry *expiry, int64_t id, const struct state_session *session);
/* Restarts the timers of a server's touched sessions, and appends those that are expiring or have moved to
 * `refused`. Both are pairs of session id and resume count. */
void expiry_touch(struct expiry *expiry, struct slice touches, struct buf *refused);
/* 0 if the session has no timer. */
uint64_t expiry_deadline_ms(const struct expiry *expiry, int64_t id);
