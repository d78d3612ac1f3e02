/* Which locks each session holds and waits for. The servers name the nodes that may be a lock's, and those
 * locks are then read as `locks` reads them, so the two commands agree. */
#pragma once

#include "shell/manage.h"

struct locking_session {
    const struct session_row *row;
    struct text_list holds, waits; /* the locks' paths */
    bool is_partial;               /* it may have more, which could not be read */
};

/* The sessions are in the order of their ids. */
bool session_locks_find(struct call *call, struct locking_session *sessions, size_t count);
