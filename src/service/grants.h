/* When each lock's holder got it, which no node records: that was when the last node that blocked it went.
 *
 * It is learned by following the changes to the tree, at a constant cost for most. So it is known only for
 * contenders that this server saw being made, and not for those that it found in a snapshot. */
#pragma once

#include "base/table.h"
#include "state/state.h"
#include "wire/lock_name.h"

/* A zeroed one is empty and ready. */
struct grants {
    struct table queues, places;
    uint64_t places_made;
};

void grants_note(struct grants *grants, const struct state_change *change);
/* For when changes were missed, as when a snapshot is installed. It also releases the memory. */
void grants_forget(struct grants *grants);

/* `granted_ms` means nothing unless that node holds its lock. */
struct grant grants_find(const struct grants *grants, struct slice path);
/* Visits the path of one contender in each folder, until the visitor returns false. */
void grants_each_queue(const struct grants *grants, bool (*visit)(void *arg, struct slice path), void *arg);
