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
    uint64_t number;
    (void)slice_parse_decimal(slice_from(node_name(node), node->name_bytes - LOCK_SEQUENCE_DIGITS),
                              UINT64_MAX, &number);
    return number;
}

/* Either may be NULL. */
static void note_neighbours(struct branch *above, const struct node *ahead, const struct node *behind)
{
    above->tickets_unsorted |= ahead && behind && ahead->czxid > behind->czxid;
    above->numbers_unsorted |= ahead && behind && number_of(ahead) > number_of(behind);
}

void tickets_add(struct branch *above, struct node *node)
{
    bool irregular = is_irregular(node);
    above->irregular_count += irregular;
    above->numbers_unsorted |= irregular && !node->is_ticket;
    if (!node->is_ticket) {
        return;
    }
    /* One that is put back still points to the one that was before it. A snapshot has them in any order. */
    struct list_link *link = link_of(node);
    const struct node *last = ticket_at(above->tickets.last);
    bool is_last = link->previous == NULL && (last == NULL || last->czxid <= node->czxid);
    list_insert_after(&above->tickets, is_last ? above->tickets.last : link->previous, link);
    note_neighbours(above, ticket_at(link->previous), node);
    note_neighbours(above, node, ticket_at(link->next));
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

static int compare_tickets(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    return a->czxid != b->czxid ? (a->czxid > b->czxid) - (a->czxid < b->czxid)
                                : (number_of(a) > number_of(b)) - (number_of(a) < number_of(b));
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
    qsort(tickets, count, sizeof(struct node *), compare_tickets);
    for (size_t i = 0; i < count; i++) {
        list_append(&above->tickets, link_of(tickets[i]));
    }
    free(tickets);
    above->tickets_unsorted = false;
    above->numbers_unsorted = true;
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
    struct branch *above = node_above(ticket);
    if (above->irregular_count == 0 || !above->numbers_unsorted) {
        return false;
    }
    bool is_held_up = false;
    above->numbers_unsorted = false; /* The walk finds out afresh. */
    for (uint32_t i = 0; i < above->child_count; i++) {
        const struct node *child = above->children[i];
        bool irregular = is_irregular(child);
        is_held_up |= irregular && child->czxid != ticket->czxid && number_of(child) < number_of(ticket);
        above->numbers_unsorted |= irregular && !child->is_ticket;
        note_neighbours(above, child->is_ticket ? ticket_at(link_of(child)->previous) : NULL, child);
    }
    return is_held_up;
}

bool ticket_has_turn(const struct node *ticket)
{
    return tickets_first(node_above(ticket))->czxid == ticket->czxid && !ticket_is_held_up(ticket);
}

int64_t tickets_turn_after(struct branch *above, const struct node *node, bool added)
{
    if (added) { /* With no sort, which an import would pay for each node. */
        return node->is_ticket && above->tickets.first == link_of(node) ? node->czxid : 0;
    }
    bool is_blocker = is_irregular(node);
    const struct node *first = node->is_ticket || is_blocker ? tickets_first(above) : NULL;
    bool gives = first && ((node->is_ticket && node->czxid < first->czxid) ||
                           (is_blocker && node->czxid != first->czxid && number_of(node) < number_of(first)));
    return gives ? first->czxid : 0;
}
