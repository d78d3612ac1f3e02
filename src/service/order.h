/* One connection's requests after the handshake, which take effect and are answered in the order sent. */
#pragma once

#include "service/responder.h"
#include "service/tracker.h"

struct order *order_new(struct endpoint *endpoint, const struct auth *auth, struct responder *responder,
                        struct inbox *inbox, struct tracker *tracker, struct tracked *tracked,
                        struct turns *turns);
void order_free(struct order *order);
/* False if it must wait. */
bool order_take(struct order *order, struct slice payload);
/* Answers the oldest write. True if reads waited for it: order_drain must then run before the next command is
 * applied. */
bool order_write_applied(struct order *order, enum wire_error error, struct slice body);
/* Answers the waiting reads and syncs whose turn has come. */
void order_drain(struct order *order);
/* Sends the output, if the session allows it. */
void order_flush(struct order *order);
