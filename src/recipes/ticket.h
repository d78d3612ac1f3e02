/* One contender's node, from its creation to its deletion: the mechanism under every lock and election.
 *
 *     IDLE -> CREATE -> LOOK <-> WATCH -> WAIT        LOOK lists the queue, WATCH reads the node ahead
 *               ^|        |                |
 *               |v        v                |          VERIFY reads our own node, and watches it
 *              SEARCH   VERIFY <-----------+
 *                ^|      ^|                           SEARCH finds out what a lost reply would have said
 *                |v      |v
 *     IDLE <-  DELETE <- HOLD                         any phase may lead to DELETE
 *
 * Where the server has turns, TURN takes the place of LOOK, WATCH and VERIFY: CREATE -> TURN -> WAIT -> HOLD.
 *
 * A ticket is part of an agent and lives under its mutex. It never starts again by itself: after losing its
 * node it clears up and goes idle, and its owner decides. */
#pragma once

#include "recipes/block.h"
#include "recipes/claim.h"
#include "recipes/guard.h"
#include "recipes/queue.h"

enum ticket_phase {
    TICKET_IDLE,
    TICKET_CREATE,
    TICKET_SYNC, /* the three steps of a search */
    TICKET_SEARCH,
    TICKET_ADOPT,
    TICKET_TURN,
    TICKET_LOOK,
    TICKET_WATCH,
    TICKET_WAIT,
    TICKET_VERIFY,
    TICKET_HOLD,
    TICKET_DELETE
};

/* See ticket_acl.c. */
struct acl_guess {
    struct block_list *acl; /* of pdk_acl, or NULL */
    pdk_deadline good_until;
};

struct ticket {
    /* The owner sets these, and keeps the texts alive. */
    struct agent *agent;
    const char *base; /* the parent of the queue, or the simple lock's node */
    const char *label;
    pdk_role role;
    size_t leases;
    bool only_try, has_twins, may_take_turns;
    pdk_deadline deadline; /* for sending the create */
    /* A writer's node, for a read node that takes over its place and is granted at once. */
    const char *heir_of;

    /* The server gives no more numbers under `base`. A guess, which the ticket checks and mends. */
    bool counter_ended;
    /* The server has turns. A guess too, which saves a round trip. */
    bool by_turn;
    /* The ACL of `base`. Another such guess, which the ticket owns. */
    struct acl_guess guess;

    /* The owner reads these. `path` stays until the next start. */
    enum ticket_phase phase;
    char *path;
    int64_t token, session_id;
    bool queued;  /* since the start, it has had a node */
    bool granted; /* since the start, it has held the lock */
    bool leaving;
    struct failure failure; /* why it left unasked: PDK_LOCK_LOST, PDK_TAKEN or an error */

    struct mark mark;
    char *nodes[1 + TWINS]; /* in a queue: our node and its twins, in any order */
    size_t node_count;
    struct survey *survey;
    int64_t doubted_parent; /* czxid of a `base` whose stat showed no end of the counter */

    /* For the simple lock. */
    struct claim claim;
    char *marked_label;
    int32_t version;

    /* When a waiter makes way for a reader of kazoo's, or a holder starts to watch its twins; or 0. */
    pdk_deadline due_at;
    bool twins_watched;
    bool by_mark;     /* it has asked for its turn by its mark, and counts on that; see ticket_turn.c */
    bool steps_aside; /* it has no node until `ahead` is gone */
    int64_t aside_since, aside_ms;

    bool watches_base; /* since the node ahead may not be read */
    char *ahead;       /* the node whose change is awaited */
    bool ahead_is_all; /* nothing else can block us once it is gone */
    bool sure;
    bool stalled; /* this phase's request is to be sent again on the timer */
};

/* It must be idle. */
void ticket_start(struct ticket *ticket);
/* Gives up the place or the lock. The ticket goes idle once its node is known to be gone. */
void ticket_leave(struct ticket *ticket);
/* Waits for that, and says how it went. The owner's `step` must wake the agent once the ticket is idle. */
pdk_status ticket_await_idle(struct ticket *ticket, pdk_deadline deadline);
void ticket_hear(struct ticket *ticket, const pdk_event *event);
void ticket_free(struct ticket *ticket);
/* It must hold. The guard has copies, and goes to guard_multi. */
void ticket_guard(const struct ticket *ticket, struct guard *guard);

static inline bool ticket_holds(const struct ticket *ticket)
{
    return ticket->granted && !ticket->leaving;
}

/* Whether it failed in a way that starting again would not mend. */
static inline bool ticket_failed(const struct ticket *ticket)
{
    return ticket->failure.status != PDK_OK && ticket->failure.status != PDK_LOCK_LOST;
}

pdk_hold ticket_hold(const struct ticket *ticket);
/* The same, but by the clock too: after a freeze, the timer that raises the doubt has yet to run. */
pdk_hold ticket_hold_now(const struct ticket *ticket);
pdk_deadline ticket_safe_until(const struct ticket *ticket);
