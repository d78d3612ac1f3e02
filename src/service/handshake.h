/* A connection's first request, which opens or resumes its session. */
#pragma once

#include "service/tracker.h"

/* Set the first three, and zero the rest. */
struct handshake {
    struct endpoint *endpoint;
    struct tracker *tracker;
    struct tracked *tracked;
    bool has_read_only_flag; /* old clients leave it out, and expect the same */
    uint64_t read_index;     /* the serial of the one that it waits for, or 0 */
};

/* False if it must wait. */
bool handshake_take(struct handshake *handshake, struct slice payload);
void handshake_applied(struct handshake *handshake, const struct outcome *outcome);
