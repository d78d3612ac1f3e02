/* A desk: a line of tickets for each product, and workers that serve the lines in turn.
 *
 * A ticket that is still in its line can be refused at any moment, since nothing has been done for it. So a
 * worker takes tickets out only once it is ready to act, and no wait for the lock holds up a refusal. */
#pragma once

#include "serve/ticket.h"

#include <paddock/types.h>

/* One worker's turn at one line. */
struct turn {
    const struct desk_options *options;
    struct store *store; /* the worker's own */
    int64_t product;
    int64_t started_ns;
    enum lock_kind lock; /* of the first ticket */
    bool in_doubt;       /* the same */
    bool on_sale;        /* for the worker to set; it lasts until the line is empty */
    struct desk *desk;
    struct line *line;
};

struct desk_options {
    /* Serves some tickets and returns true, or tells the log why it cannot. The rest get another turn. */
    bool (*serve)(struct turn *turn, struct problem *problem);
    size_t workers;
    bool shares_lines; /* several workers may serve one product at once */
    const struct settings *settings;
    struct pdk_client *client;
    struct outbox *outbox;
};

/* What `options` points to must outlive the desk. */
struct desk *desk_open(const struct desk_options *options, struct problem *problem);

/* No ticket may be left. Waits for the workers. Takes NULL. */
void desk_close(struct desk *desk);

/* The ticket comes back through the outbox, exactly once. */
void desk_submit(struct desk *desk, struct ticket *ticket);

/* Refuses the tickets whose wait has run out. */
void desk_expire(struct desk *desk);

/* How many tickets are in the lines. */
int64_t desk_waiting(struct desk *desk);

enum selection {
    SELECT_EARLIER, /* those that predate the turn, so any read in it is fresh for them; none in doubt */
    SELECT_BATCH,   /* the first --batch of those that want the turn's kind of lock */
};

/* Moves tickets out of the line, in order, and returns how many. They must be posted or put back. */
size_t turn_take(struct turn *turn, enum selection selection, struct tickets *taken);

/* Returns tickets to the front of the line. */
void turn_put_back(struct turn *turn, struct tickets *tickets);

/* Logs a problem, though not for every retry or every buyer. */
void turn_report(struct turn *turn, const struct problem *problem);

/* When the last wait in the line runs out, or 0 if the line is empty. */
pdk_deadline turn_deadline(struct turn *turn);
