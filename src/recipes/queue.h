/* Who is ahead of a contender in a lock's queue.
 *
 * Names mostly tell, in one pass and with no sort. Two things take a survey of the nodes' stats: whether a
 * name that no known recipe makes is ephemeral, and the order at the end of the sequence counter. Those who
 * come later are behind us either way, so only those in the listing can block us. */
#pragma once

#include "recipes/agent.h"
#include "recipes/name.h"

/* Its pointers are lent until the callback returns. */
struct view {
    const pdk_result *failure; /* or NULL */
    bool outdated;             /* it takes a new listing to tell */
    const char *nearest;       /* the name of the last that blocks us, or NULL if none does */
    bool nearest_is_all;       /* nothing else can block us once that is gone */
    const char *kazoo_reader;  /* the name of the last one ahead, or NULL */
};

struct viewer {
    struct agent *agent;
    const char *base, *own_name;
    struct lock_name own;
    int64_t token, session_id;
    void (*viewed)(void *arg, const struct view *view);
    void *arg;
};

struct survey;

/* Calls `viewed` once, maybe inside this call. If it starts a survey, it first sets `*survey`, which the
 * callback must set to NULL. */
void queue_view(const struct viewer *viewer, const pdk_result *listing, struct survey **survey);
/* There will be no callback. Sets `*survey`, which may be NULL already, to NULL. */
void queue_cancel(struct survey **survey);
