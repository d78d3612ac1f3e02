/* A connection's first request, which opens or resumes its session. */
#pragma once

#include "service/tracker.h"

/* The caller frees it with free(). */
struct handshake *handshake_new(struct endpoint *endpoint, struct tracker *tracker, struct tracked *tracked);
/* False if it must wait. */
bool handshake_take(struct handshake *handshake, struct slice payload);
/* `session` is NULL if it was refused. */
void handshake_applied(struct handshake *handshake, const struct state_session *session);
