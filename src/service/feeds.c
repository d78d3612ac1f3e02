/* An event goes straight into a connection's output while the turn has work to spare and the client keeps up.
 * Otherwise it is added to the feed, once for all its subscriptions, and each of those keeps only its place:
 *
 *     feed of /a, recursive     [e5]──[e6]──[e8]        connection 1 is at e5, and connection 2 at e8
 *     connection 1's own feed   [e7]──[reply]           one-time watches, and the replies that follow
 *
 * So a change costs the same however many watchers are behind, and a session's end with a million events
 * holds one copy of each. An inbox merges its subscriptions by the events' numbers, in a skew heap. */
#include "service/feeds.h"

#include "state/acl.h"

/* What one inbox gets at a time, and no more until its transport has sent that. */
#define PORTION_BYTES (16 * KIB)
#define DIRECT_BYTES_MAX (64 * KIB)
/* With this much in all feeds, applying slows to the pace of delivery. */
#define THROTTLE_BYTES (64 * MIB)
/* With this much, the client that is furthest behind is closed if it is the one that we wait for. */
#define FEEDS_BYTES_MAX (256 * MIB)
enum { SLOW_MS = 10, STUCK_MS = 1000, LINGER_MS = 2000 };

struct feed_item {
    struct feed_item *next;
    size_t references; /* from the item before it, the subscriptions at it, and the feed if it is the last */
    uint64_t number;
    uint64_t position; /* the bytes before it in its feed */
    struct acl *acl;   /* NULL if anyone may read the node */
    size_t size;
    bool is_reply;
    uint8_t bytes[];
};

struct subscription {
    struct feed *feed; /* NULL once it has ended */
    struct inbox *inbox;
    struct list_link link;  /* among the feed's current ones, or else the inbox's that are behind */
    struct feed_item *next; /* NULL unless it is behind */
    struct subscription *left, *right;
    uint64_t last_number; /* once it has ended */
};

struct inbox {
    struct feeds *all;
    struct endpoint *endpoint;
    struct feed own_feed;
    struct subscription *own; /* NULL until it is needed */
    struct subscription *heap;
    struct list behind;
    struct list *among; /* while it is behind: `due` or `sending` */
    struct list_link link;
    uint64_t last_number, served_ms;
};

struct feeds {
    struct service_context *context;
    struct list due, sending;
    struct acls acls; /* copies, since a node's may be gone before its event is sent */
    size_t bytes;
    size_t debt; /* the work of delivery that must be done before more is applied */
    uint64_t last_number;
    /* The event being published. */
    const struct state_change *event;
    struct buf encoded;
    uint64_t told;
};

struct feeds *feeds_new(struct service_context *context)
{
    return MUST_NEW(struct feeds, .context = context);
}

void feeds_free(struct feeds *all)
{
    ASSERT(all->bytes == 0);
    table_free(&all->acls.table);
    buf_free(&all->encoded);
    free(all);
}

static void release(struct feeds *all, struct feed_item *item)
{
    while (item && --item->references == 0) {
        struct feed_item *next = item->next;
        if (item->acl) {
            acl_release(&all->acls, item->acl);
        }
        all->bytes -= sizeof *item + item->size;
        free(item);
        item = next;
    }
}

static struct subscription *meld(struct subscription *a, struct subscription *b)
{
    struct subscription *top = NULL;
    struct subscription **at = &top;
    while (a && b) {
        struct subscription *first = a->next->number <= b->next->number ? a : b;
        b = first == a ? b : a;
        a = first->right;
        first->right = first->left;
        *at = first;
        at = &first->left;
    }
    *at = a ? a : b;
    return top;
}

/* `among` may be NULL. */
static void list_inbox(struct inbox *inbox, struct list *among)
{
    if (inbox->among) {
        list_remove(inbox->among, &inbox->link);
    }
    inbox->among = among;
    if (among) {
        list_append(among, &inbox->link);
    }
}

/* Publishing. */

static bool may_read(const struct inbox *inbox, const struct acl *acl)
{
    const struct endpoint *endpoint = inbox->endpoint;
    return acl == NULL ||
           acl_allows(acl, endpoint->context->rules, endpoint->caller.identities, WIRE_PERM_READ);
}

/* Returns whether it did. */
static bool write_event(struct inbox *inbox, uint64_t number, const struct acl *acl, struct slice bytes)
{
    struct endpoint *endpoint = inbox->endpoint;
    bool writes = number != inbox->last_number && endpoint->state != ENDPOINT_CLOSED && may_read(inbox, acl);
    inbox->last_number = number;
    endpoint->context->work += WORK_EVENT + bytes.len + (writes && endpoint->output.len == 0 ? WORK_SEND : 0);
    if (writes) {
        buf_put_slice(&endpoint->output, bytes);
        endpoint_count_packet_sent(endpoint);
        endpoint->context->metrics.event_bytes += bytes.len;
    }
    return writes;
}

/* False if it has to go through a feed. */
static bool write_at_once(struct inbox *inbox)
{
    struct feeds *all = inbox->all;
    if (inbox->heap || context_is_spent(all->context) || unsent_bytes(inbox->endpoint) >= DIRECT_BYTES_MAX) {
        return false;
    }
    if (inbox->endpoint->state == ENDPOINT_OPEN &&
        write_event(inbox, all->last_number, all->event->acl, buf_slice(&all->encoded))) {
        all->told++;
        endpoint_mark(inbox->endpoint);
    }
    return true;
}

static struct feed_item *append(struct feeds *all, struct feed *feed, struct slice bytes)
{
    struct feed_item *item = must_alloc(sizeof *item + bytes.len);
    *item = (struct feed_item){.references = 1, all->last_number, feed->bytes, .size = bytes.len};
    memcpy(item->bytes, bytes.data, bytes.len);
    all->bytes += sizeof *item + bytes.len;
    feed->bytes += bytes.len;
    if (feed->last && feed->last->references > 1) {
        feed->last->references--;
        feed->last->next = item;
        item->references++;
    } else {
        release(all, feed->last);
    }
    return feed->last = item;
}

static void append_event(struct feeds *all, struct feed *feed)
{
    const struct acl *acl = all->event->acl;
    struct feed_item *item = append(all, feed, buf_slice(&all->encoded));
    item->acl = acl->anyone_may & WIRE_PERM_READ ? NULL : acl_intern(&all->acls, acl_encoded(acl));
}

/* At its feed's last item. */
static void fall_behind(struct subscription *subscription)
{
    struct inbox *inbox = subscription->inbox;
    struct feed *feed = subscription->feed;
    list_remove(&feed->current, &subscription->link);
    list_append(&inbox->behind, &subscription->link);
    feed->behind++;
    subscription->next = feed->last;
    subscription->next->references++;
    subscription->left = subscription->right = NULL;
    if (inbox->heap == NULL) {
        inbox->served_ms = inbox->all->context->now_ms;
        list_inbox(inbox, &inbox->all->due);
    }
    inbox->heap = meld(inbox->heap, subscription);
}

void feeds_begin_event(struct feeds *all, const struct state_change *event)
{
    if (all->event == event) {
        return;
    }
    all->last_number++;
    all->event = event;
    all->told = all->encoded.len = 0;
    wire_put_event(&all->encoded, state_zxid(cluster_state(all->context->cluster)), event->type, event->path);
}

void feed_publish(struct feeds *all, struct feed *feed)
{
    bool appended = feed->behind > 0;
    if (appended) {
        append_event(all, feed);
    }
    LIST_EACH (link, &feed->current) {
        struct subscription *subscription = CONTAINER_OF(link, struct subscription, link);
        if (write_at_once(subscription->inbox)) {
            continue;
        }
        if (!appended) {
            append_event(all, feed);
            appended = true;
        }
        fall_behind(subscription);
    }
    all->told += feed->behind;
    if (all->bytes > THROTTLE_BYTES) {
        all->debt += feed->behind * (WORK_EVENT + all->encoded.len);
    }
}

void feeds_end_event(struct feeds *all)
{
    if (all->event && all->told > 0) {
        summary_add(&all->context->metrics.watchers_told[all->event->type], all->told);
    }
    all->event = NULL;
}

/* Its own feed has a new last item. */
static void follow_own_feed(struct inbox *inbox)
{
    inbox->own = inbox->own ? inbox->own : subscription_new(inbox, &inbox->own_feed);
    if (inbox->own->next == NULL) {
        fall_behind(inbox->own);
    }
}

void inbox_publish(struct inbox *inbox)
{
    if (!write_at_once(inbox)) {
        append_event(inbox->all, &inbox->own_feed);
        follow_own_feed(inbox);
        inbox->all->told++;
    }
}

bool inbox_is_behind(const struct inbox *inbox)
{
    return inbox->heap != NULL;
}

void inbox_keep_order(struct inbox *inbox, size_t start)
{
    struct endpoint *endpoint = inbox->endpoint;
    if (inbox->heap && endpoint->output.len > start) {
        inbox->all->last_number++;
        append(inbox->all, &inbox->own_feed, slice_from(buf_slice(&endpoint->output), start))->is_reply =
            true;
        endpoint->held_bytes += endpoint->output.len - start;
        endpoint->output.len = start;
        follow_own_feed(inbox);
    }
}

/* Delivering. */

static void leave_feed(struct subscription *subscription)
{
    struct feed *feed = subscription->feed;
    if (--feed->behind == 0) {
        release(subscription->inbox->all, feed->last);
        feed->last = NULL;
    }
}

/* Moves the subscription at the top of the heap on to `next`, or with NULL past all that it is due. */
static void advance(struct inbox *inbox, struct feed_item *next)
{
    struct subscription *top = inbox->heap;
    inbox->heap = meld(top->left, top->right);
    top->left = top->right = NULL;
    if (next) {
        next->references++;
    }
    release(inbox->all, top->next);
    top->next = next;
    if (next) {
        inbox->heap = meld(inbox->heap, top);
        return;
    }
    list_remove(&inbox->behind, &top->link);
    if (top->feed) {
        leave_feed(top);
        list_append(&top->feed->current, &top->link);
    } else {
        free(top);
    }
}

static void deliver_portion(struct inbox *inbox)
{
    struct endpoint *endpoint = inbox->endpoint;
    size_t bytes_max = MIN(PORTION_BYTES, endpoint->context->options.turn_work);
    for (size_t bytes = 0; inbox->heap && bytes < bytes_max;) {
        const struct feed_item *item = inbox->heap->next;
        if (item->is_reply) {
            buf_put(&endpoint->output, item->bytes, item->size);
            endpoint->held_bytes -= item->size;
            endpoint->context->work += item->size;
        } else {
            (void)write_event(inbox, item->number, item->acl, slice_of(item->bytes, item->size));
        }
        bytes += item->size;
        bool goes_on = item->next && item->next->number <= inbox->heap->last_number;
        advance(inbox, goes_on ? item->next : NULL);
    }
    inbox->served_ms = endpoint->context->now_ms;
    endpoint_mark(endpoint);
}

void feeds_deliver(struct feeds *all)
{
    while (!list_empty(&all->due) && !context_is_spent(all->context)) {
        struct inbox *inbox = CONTAINER_OF(all->due.first, struct inbox, link);
        struct endpoint *endpoint = inbox->endpoint;
        if (endpoint->output.len + endpoint->backlog < PORTION_BYTES) {
            deliver_portion(inbox);
        }
        list_inbox(inbox, inbox->heap ? &all->sending : NULL);
        if (endpoint->blocked && endpoint->wait == WAIT_NONE) {
            endpoint_wait(endpoint, WAIT_TURN);
        }
    }
    /* Clients that do not take what they have been sent must not hold writes up. */
    all->debt = all->context->work == 0 ? 0 : all->debt - MIN(all->debt, all->context->work);
}

bool feeds_hold_up_writes(const struct feeds *all)
{
    return all->debt > 0;
}

bool feeds_have_work(const struct feeds *all)
{
    return !list_empty(&all->due);
}

void inbox_note_flush(struct inbox *inbox)
{
    const struct endpoint *endpoint = inbox->endpoint;
    if (inbox->among == &inbox->all->sending && endpoint->output.len + endpoint->backlog < PORTION_BYTES) {
        list_inbox(inbox, &inbox->all->due);
    }
}

static size_t unread_bytes(const struct inbox *inbox)
{
    size_t bytes = inbox->endpoint->output.len + inbox->endpoint->backlog;
    LIST_EACH (link, &inbox->behind) {
        const struct subscription *subscription = CONTAINER_OF(link, struct subscription, link);
        bytes += subscription->feed ? subscription->feed->bytes - subscription->next->position : 0;
    }
    return bytes;
}

static void drop(struct inbox *inbox)
{
    endpoint_drop(inbox->endpoint, "it has left %zu bytes of events and replies unread", unread_bytes(inbox));
}

void feeds_sweep(struct feeds *all)
{
    struct inbox *furthest = NULL;
    LIST_EACH (link, &all->sending) {
        struct inbox *inbox = CONTAINER_OF(link, struct inbox, link);
        bool is_further = furthest == NULL || inbox->heap->next->number < furthest->heap->next->number;
        furthest = is_further ? inbox : furthest;
        uint64_t unserved_ms = all->context->now_ms - inbox->served_ms;
        if (inbox->endpoint->state == ENDPOINT_FINISHING
                ? unserved_ms >= LINGER_MS
                : unserved_ms >= STUCK_MS && all->bytes + inbox->endpoint->backlog >= OUTPUT_BYTES_MAX &&
                      unread_bytes(inbox) >= OUTPUT_BYTES_MAX) {
            drop(inbox);
        }
    }
    if (furthest && all->bytes > FEEDS_BYTES_MAX && furthest->served_ms + SLOW_MS <= all->context->now_ms &&
        furthest->endpoint->backlog > 0) {
        drop(furthest);
    }
}

/* Inboxes and subscriptions. */

struct inbox *inbox_new(struct feeds *all, struct endpoint *endpoint)
{
    return MUST_NEW(struct inbox, all, .endpoint = endpoint);
}

void inbox_free(struct inbox *inbox)
{
    if (inbox->own) {
        subscription_end(inbox->own);
    }
    while (inbox->heap) {
        advance(inbox, NULL);
    }
    inbox->endpoint->held_bytes = 0;
    list_inbox(inbox, NULL);
    free(inbox);
}

struct subscription *subscription_new(struct inbox *inbox, struct feed *feed)
{
    struct subscription *subscription = MUST_NEW(struct subscription, feed, inbox, .last_number = UINT64_MAX);
    list_append(&feed->current, &subscription->link);
    return subscription;
}

void subscription_end(struct subscription *subscription)
{
    if (subscription->next) {
        leave_feed(subscription);
        subscription->last_number = subscription->inbox->all->last_number;
        subscription->feed = NULL;
    } else {
        list_remove(&subscription->feed->current, &subscription->link);
        free(subscription);
    }
}
