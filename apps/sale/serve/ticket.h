/* A request on its way from the HTTP thread to a worker and, through the outbox, back. */
#pragma once

#include "settings.h"

#include <sys/queue.h>

enum outcome {
    OUTCOME_FOUND, /* a look-up's */
    OUTCOME_ORDERED,
    OUTCOME_SOLD_OUT,
    OUTCOME_NO_PRODUCT,
    OUTCOME_BAD_INPUT,
    OUTCOME_UNAVAILABLE, /* nothing was bought */
    OUTCOME_STOPPED,     /* the same, until the operator acts */
    OUTCOME_UNKNOWN,     /* the order may be stored, and could not be confirmed */
    OUTCOME_COUNT
};

/* The HTTP thread owns the memory, and leaves it alone until the outbox gives the ticket back. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    int64_t product;
    enum lock_kind lock;
    struct purchase purchase;
    int64_t arrived_ns;

    enum outcome outcome;
    struct product found; /* with OUTCOME_FOUND */
    struct problem cause; /* with a refusal. The buyer reads it, so it names no server and no node. */
};

TAILQ_HEAD(tickets, ticket);

struct outbox *outbox_new(struct problem *problem);
void outbox_free(struct outbox *outbox);

/* Readable while there is something to collect. */
int outbox_fd(const struct outbox *outbox);

/* Moves tickets that have their outcome into the outbox. Any thread may call it. */
void outbox_post(struct outbox *outbox, struct tickets *tickets);

/* Gives all `tickets` one refusal and posts them. Any whose order is in doubt get OUTCOME_UNKNOWN instead, so
 * no refusal is ever given for an order that may exist. */
void outbox_refuse(struct outbox *outbox, struct tickets *tickets, enum outcome outcome, const char *cause);

void outbox_collect(struct outbox *outbox, struct tickets *tickets);

static inline void ticket_move(struct tickets *from, struct ticket *ticket, struct tickets *to)
{
    TAILQ_REMOVE(from, ticket, link);
    TAILQ_INSERT_TAIL(to, ticket, link);
}
