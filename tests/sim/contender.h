/* A program that uses libpaddock: the session of src/client and the mutex of src/recipes, as they ship. It
 * takes turns at one lock, and writes and reads a register. */
#pragma once

#include "world.h"

struct contender *contender_new(struct world *world, size_t id);
void contender_free(struct contender *contender);

/* Asks for something, and wants the lock or lets go of it. */
void contender_act(struct contender *contender);
/* Asks for something whose answer comes late, and is not heard from again on that connection. */
void contender_hear_late(struct contender *contender);
/* Falls silent, and asks again once its server is cut off, so that the leader never hears of that. */
void contender_go_unreported(struct contender *contender);
void contender_note_session_end(struct contender *contender, int64_t session_id);

struct endpoint *contender_endpoint(struct contender *contender);
int64_t contender_session_id(const struct contender *contender);
bool contender_holds(const struct contender *contender);
bool contender_is_connected(const struct contender *contender);
/* Whether it has both held the lock and written since the last fault. */
bool contender_has_recovered(const struct contender *contender);
