/* A copy of a subtree that follows the servers, and the changes to it that its owner has yet to take.
 *
 * One recursive watch says what to read again. Answers and events come in the server's order, so each can be
 * applied as it comes. The watch misses what happens between connections: after each one, every known node is
 * read again and every parent listed.
 *
 * The watch tells nothing of a node that we may not read. A mirror that seeks those also watches each
 * parent's children, and lists them again at most once a second.
 *
 * A node waits in the list of changes at most once, however often it changes, so a slow owner costs no more
 * than a second copy of the tree. A mirror is an agent and lives under its mutex. */
#pragma once

#include "base/table.h"
#include "recipes/agent.h"
#include "recipes/block.h"

#include <paddock/cache.h>

extern const struct block_shape mirror_node_shape;

struct mirror {
    struct agent agent;
    char *path;
    int depth;
    bool seeks_unreadable;
    struct table entries;
    struct list unread, untaken;
    struct list outdated;   /* parents whose children have changed, until the timer */
    struct table forbidden; /* the entries that are unreadable now, by their parent's path */
    size_t requests;        /* for entries, in flight */
    size_t unwalked;        /* entries that must be read and listed before the copy is complete */
    size_t unreadable;    /* entries that are there but may not be read, as far as the owner has been told */
    bool stale;           /* a new walk is needed */
    bool subscribing;     /* the watch and the sync that start a walk are in flight */
    bool resting;         /* after a failure, until the timer */
    bool online;          /* there is a server to read from */
    bool short_of_memory; /* for the owner's callback, until the next event */
    bool opened;
    struct failure failure; /* the first that retrying will not mend */
};

/* Starts the agent, whose class must have mirror_hear and call mirror_step and mirror_destroy, and waits for
 * the first complete copy. It returns with the mutex after PDK_OK. After a failure the agent is gone. */
pdk_status mirror_open(struct mirror *mirror, const struct agent_class *class, pdk_client *client,
                       const char *path, int depth, bool seeks_unreadable, pdk_deadline deadline);
void mirror_hear(struct agent *agent, const pdk_event *event);
void mirror_step(struct mirror *mirror);
/* Has the next step list the parents whose children have changed, without waiting for the timer. */
void mirror_relist(struct mirror *mirror);
/* Takes the mutex itself. */
void mirror_close(struct mirror *mirror);
/* Frees the owner too, which is from malloc and has the mirror as its first member. */
void mirror_destroy(struct agent *agent);

bool mirror_is_current(const struct mirror *mirror);
/* Lent while the mutex is held. NULL if there is no such node. */
const pdk_node *mirror_find(const struct mirror *mirror, const char *path);
/* The caller frees it. NULL if memory ran out. */
pdk_nodes *mirror_copy(const struct mirror *mirror);
bool mirror_any_unreadable(const struct mirror *mirror, bool (*matches)(const char *path, const void *arg),
                           const void *arg);

struct mirror_change {
    pdk_node *before;
    const pdk_node *after;
    const char *unreadable; /* the path, if it may not be read; `after` is then NULL, and `before` may be */
};

/* Shows the oldest change, if there is one. It is all NULL if an unreadable node has gone. */
bool mirror_peek(struct mirror *mirror, struct mirror_change *change);
/* Takes the change just shown. Its `before` is now the caller's to free, and the rest is lent until the next
 * take, with or without the mutex. */
void mirror_take(struct mirror *mirror);
