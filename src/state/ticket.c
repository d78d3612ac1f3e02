#include "state/ticket.h"

#include "wire/turn.h"

#include <stdlib.h>

static struct list_link *link_of(const struct node *ticket)
{
    return &node_lifetime(ticket)->in_queue;
}

static struct node *ticket_at(const struct list_link *link)
{
    return link ? node_of_lifetime(&CONTAINER_OF(link, struct lifetime, in_queue)->link) : NULL;
}

static bool is_irregular(const struct node *node)
{
    /* Such names start with Curator's mark, or have a marker that ends in "_". Few others get past this. */
    struct slice text = node_name(node);
    if (text.len <= LOCK_SEQUENCE_DIGITS ||
        (text.data[text.len - LOCK_SEQUENCE_DIGITS - 1] != '_' && (node->is_ticket || text.data[0] != '_'))) {
        return false;
    }
    struct lock_name name = lock_name_parse(text);
    return node->is_ticket ? name.role == LOCK_READER : lock_name_contends(name, false);
}

static uint64_t number_of(const struct node *node)
{
    return lock_name_parse(node_name(node)).number;
}

void tickets_add(struct branch *above, struct node *node)
{
    above->irregular_count += is_irregular(node);
    if (!node->is_ticket) {
        return;
    }
    /* One that an undo puts back still points to the one that was before it. A snapshot has them in any
     * order. */
    struct list_link *link = link_of(node);
    const struct node *last = ticket_at(above->tickets.last);
    list_insert_after(&above->tickets,
                      last && last->czxid > node->czxid ? link->previous : above->tickets.last, link);
    above->tickets_unsorted |= (link->previous && ticket_at(link->previous)->czxid > node->czxid) ||
                               (link->next && ticket_at(link->next)->czxid < node->czxid);
}

void tickets_remove(struct branch *above, struct node *node)
{
    above->irregular_count -= is_irregular(node);
    if (node->is_ticket) {
        struct list_link *previous = link_of(node)->previous;
        list_remove(&above->tickets, link_of(node));
        link_of(node)->previous = previous;
    }
}

void tickets_swap(struct branch *above, struct node *node, struct node *next)
{
    if (next->is_ticket) {
        link_of(next)->previous = node->is_ticket ? link_of(node) : NULL;
    }
    tickets_add(above, next);
    tickets_remove(above, node);
}

static int compare_czxids(const void *left, const void *right)
{
    int64_t a = (*(struct node *const *)left)->czxid, b = (*(struct node *const *)right)->czxid;
    return (a > b) - (a < b);
}

/* Put off until the order is needed, so that loading sorts once. */
static void sort(struct branch *above)
{
    if (!above->tickets_unsorted) {
        return;
    }
    struct node **tickets = must_alloc((above->child_count + 1) * sizeof(struct node *));
    size_t count = 0;
    for (const struct list_link *link; (link = list_pop(&above->tickets));) {
        tickets[count++] = ticket_at(link);
    }
    qsort(tickets, count, sizeof(struct node *), compare_czxids);
    for (size_t i = 0; i < count; i++) {
        list_append(&above->tickets, link_of(tickets[i]));
    }
    free(tickets);
    above->tickets_unsorted = false;
}

struct node *tickets_first(struct branch *above)
{
    sort(above);
    return ticket_at(above->tickets.first);
}

struct node *ticket_next(const struct node *ticket)
{
    sort(node_above(ticket));
    return ticket_at(link_of(ticket)->next);
}

struct node *ticket_first_of_place(const struct node *ticket)
{
    sort(node_above(ticket));
    const struct list_link *link = link_of(ticket);
    while (link->previous && ticket_at(link->previous)->czxid == ticket->czxid) {
        link = link->previous;
    }
    return ticket_at(link);
}

bool ticket_is_held_up(const struct node *ticket)
{
    const struct branch *above = node_above(ticket);
    for (uint32_t i = 0; above->irregular_count > 0 && i < above->child_count; i++) {
        const struct node *child = above->children[i];
        if (child->czxid != ticket->czxid && is_irregular(child) && number_of(child) < number_of(ticket)) {
            return true;
        }
    }
    return false;
}

bool ticket_has_turn(const struct node *ticket)
{
    return tickets_first(node_above(ticket))->czxid == ticket->czxid && !ticket_is_held_up(ticket);
}

int64_t tickets_turn_after(struct branch *above, const struct node *node, bool added)
{
    bool is_blocker = !added && is_irregular(node);
    const struct node *first = node->is_ticket || is_blocker ? tickets_first(above) : NULL;
    if (first == NULL) {
        return 0;
    }
    bool gives = added
                     ? first == node
                     : (node->is_ticket && node->czxid < first->czxid) ||
                           (is_blocker && node->czxid != first->czxid && number_of(node) < number_of(first));
    return gives ? first->czxid : 0;
}
