#include "state/turns.h"

#include "state/ticket.h"
#include "state/tree.h"

static struct state_ticket describe(const struct node *node)
{
    struct branch *above = node_above(node);
    bool is_first = tickets_first(above)->czxid == node->czxid;
    return (struct state_ticket){node,
                                 node_stat(node),
                                 above->node->acl,
                                 is_first,
                                 .is_held_up = is_first && ticket_is_held_up(node),
                                 .is_regular = above->irregular_count == 0};
}

bool state_queue_has_passed(const struct state *state, struct slice lock, int64_t czxid)
{
    const struct node *node = tree_find(state, lock);
    const struct node *first = node && node->has_branch ? tickets_first(node->branch) : NULL;
    return first == NULL || first->czxid > czxid;
}

bool state_find_ticket(const struct state *state, struct slice path, struct state_ticket *ticket)
{
    const struct node *node = path.data ? tree_find(state, path) : NULL;
    if (node && node->is_ticket) {
        *ticket = describe(node);
    }
    return node && node->is_ticket;
}

bool state_next_place(struct state_ticket *ticket, struct buf *path)
{
    const struct node *next = ticket->itself;
    while (next && next->czxid == ticket->stat.czxid) {
        next = ticket_next(next);
    }
    if (next) {
        *ticket = describe(next);
        (void)node_path(next, path);
    }
    return next != NULL;
}

bool state_has_places_behind(const struct state_ticket *ticket, size_t count)
{
    for (const struct node *node = ticket->itself, *next; count > 0 && (next = ticket_next(node));
         node = next) {
        count -= next->czxid != node->czxid;
    }
    return count == 0;
}

void state_each_of_place(const struct state_ticket *ticket, void (*visit)(void *arg, struct slice path),
                         void *arg)
{
    struct buf path = {0};
    for (const struct node *node = ticket_first_of_place(ticket->itself);
         node && node->czxid == ticket->stat.czxid; node = ticket_next(node)) {
        visit(arg, node_path(node, &path));
    }
    buf_free(&path);
}
