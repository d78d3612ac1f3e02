/* Reading a lock's queue of tickets, with no ACL check. What these give is lent until the state changes. */
#pragma once

#include "state/state.h"

struct state_ticket {
    const struct node *itself;
    struct wire_stat stat;
    const struct acl *parent_acl;
    bool is_first;   /* its place is */
    bool is_held_up; /* though first, by a contender that does not fit the queue's order */
    bool is_regular; /* its lock has no such contender, ahead or behind */
};

/* Whether the place with that czxid is gone, and all ahead of it. */
bool state_queue_has_passed(const struct state *state, struct slice lock, int64_t czxid);
/* False if that path is null, or is no ticket's. */
bool state_find_ticket(const struct state *state, struct slice path, struct state_ticket *ticket);
/* Moves it on to a ticket in the next place, whose path replaces what `path` holds. False if there is none.
 */
bool state_next_place(struct state_ticket *ticket, struct buf *path);
bool state_has_places_behind(const struct state_ticket *ticket, size_t count);
/* The path of each ticket that shares its place, its own too. */
void state_each_of_place(const struct state_ticket *ticket, void (*visit)(void *arg, struct slice path),
                         void *arg);
