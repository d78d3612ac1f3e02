/* Getting watch events to their connections, in order, however many there are of either. */
#pragma once

#include "service/endpoint.h"

/* The events of one path for one kind of persistent watch. A zeroed one is empty and ready. */
struct feed {
    struct list current;    /* the subscriptions that have had all of them */
    size_t behind;          /* how many have not */
    struct feed_item *last; /* NULL unless some are behind */
    uint64_t bytes;
};

struct feeds *feeds_new(struct service_context *context);
/* It must have no inboxes. */
void feeds_free(struct feeds *all);

/* Encodes the event that the next calls publish, unless it is begun already. A connection gets it once at
 * most, and only if it may read the node. `event` is lent until feeds_end_event. */
void feeds_begin_event(struct feeds *all, const struct state_change *event);
void feed_publish(struct feeds *all, struct feed *feed);
/* Counts about how many were told. It does nothing if no event was begun. */
void feeds_end_event(struct feeds *all);

/* Goes on with the inboxes that are behind, in turn, until the work is spent. */
void feeds_deliver(struct feeds *all);
/* Whether so much waits that no further entry should be applied for now. */
bool feeds_hold_up_writes(const struct feeds *all);
bool feeds_have_work(const struct feeds *all);
/* Closes the connections that hold on to too many events. */
void feeds_sweep(struct feeds *all);

/* What one connection is yet to be sent. */
struct inbox *inbox_new(struct feeds *all, struct endpoint *endpoint);
/* It must have no subscriptions. */
void inbox_free(struct inbox *inbox);
/* The event, for this connection alone. */
void inbox_publish(struct inbox *inbox);
bool inbox_is_behind(const struct inbox *inbox);
/* If it is behind, moves the output from `start` on to its end. So no reply overtakes an event. */
void inbox_keep_order(struct inbox *inbox, size_t start);
/* After each flush of its endpoint. */
void inbox_note_flush(struct inbox *inbox);

/* A feed must stay in place while it has subscriptions. */
struct subscription *subscription_new(struct inbox *inbox, struct feed *feed);
/* The events so far are still sent. */
void subscription_end(struct subscription *subscription);
