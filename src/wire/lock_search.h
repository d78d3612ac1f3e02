/* Which nodes are locks. Nothing marks one, so it goes by names: those that recipes give their contenders,
 * and failing that, a path that says "lock" or the like. An ephemeral node alone is no evidence, since that
 * is also what a service's instance looks like. */
#pragma once

#include "base/table.h"
#include "wire/contention.h"

struct lock_search {
    struct node_source source;
    /* An ephemeral node at this path needs no other evidence, since someone has asked for it. May be null. */
    struct slice named;
    /* These get the source's `arg`. The first may be NULL, and rules out a path before it is read. */
    bool (*wants)(void *arg, struct slice path);
    void (*found)(void *arg, const struct contention *lock);
    struct table seen; /* zero at first */
};

/* Calls `found` for the lock that this node is, or contends for, unless it has done so before. Whether the
 * node's data starts with a mark may be a guess that errs towards yes. False if the source failed. */
bool lock_search_try(struct lock_search *search, struct slice path, bool ephemeral, bool data_has_mark);
/* Whether that could find anything for this ephemeral node. It reads nothing. */
bool lock_search_has_lead(struct slice path, bool data_has_mark);
void lock_search_free(struct lock_search *search);
