/* What the holder of the lock does with it, and the promises about that. */
#pragma once

#include "recipes/ticket.h"
#include "world.h"

/* Both are for a ticket that holds. `connection` must stay in place, and change with each connection. */
void holder_write(struct world *world, const struct ticket *ticket, const uint64_t *connection,
                  uint64_t granted_on);
/* Its first read. */
void holder_read(struct world *world, const struct ticket *ticket);
