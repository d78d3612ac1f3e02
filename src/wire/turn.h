/* The two paths below a lock's ticket that stand for no node. docs/turns.md says what each call does on them.
 */
#pragma once

#include "wire/lock_name.h"

#define TURN_SUFFIX "/turn"
#define QUEUED_SUFFIX "/queued"

/* Whether an ephemeral node of that name, or at that path, is a ticket. */
static inline bool turn_name_is_ticket(struct slice name)
{
    return lock_name_number(name) >= 0;
}

/* What comes before the suffix, or null if the path does not end in it. */
static inline struct slice turn_ticket_of(struct slice path, const char *suffix)
{
    bool ends_so = path.len > strlen(suffix) && slice_is(slice_from(path, path.len - strlen(suffix)), suffix);
    return ends_so ? slice_of(path.data, path.len - strlen(suffix)) : SLICE_NULL;
}
