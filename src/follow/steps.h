/* Proposing the steps of fsm/followed.h. They go to the log as a client's commands do: once, and in order. */
#pragma once

#include "cluster/relay.h"

static inline void steps_propose(const struct relay_parts *parts, enum follow_step step, struct slice body)
{
    forwarder_add(parts->forwarder, &(struct client_command){COMMAND_FOLLOW, .opcode = (int32_t)step, body});
}

/* The same for a body that it frees. */
static inline void steps_propose_and_free(const struct relay_parts *parts, enum follow_step step,
                                          struct buf *body)
{
    steps_propose(parts, step, buf_slice(body));
    buf_free(body);
}

static inline bool steps_have_room(const struct relay_parts *parts)
{
    return forwarder_unapplied_bytes(parts->forwarder) < 2 * MIB;
}

static inline bool steps_are_applied(const struct relay_parts *parts)
{
    return forwarder_unapplied_bytes(parts->forwarder) == 0;
}
