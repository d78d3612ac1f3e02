/* An intrusive doubly linked list. It owns nothing. Zeroed lists and links are valid: empty, and unlinked. */
#pragma once

#include "base/base.h"

struct list_link {
    struct list_link *next, *previous;
};

struct list {
    struct list_link *first, *last;
};

/* The body may remove and free `link`, but no other element. */
#define LIST_EACH(link, list)                                                                                \
    for (struct list_link *link = (list)->first, *link##_next = link ? link->next : NULL; link;              \
         link = link##_next, link##_next = link ? link->next : NULL)

static inline bool list_empty(const struct list *list)
{
    return list->first == NULL;
}

/* `link` must be in this list or in none. */
static inline bool list_holds(const struct list *list, const struct list_link *link)
{
    return link->previous != NULL || list->first == link;
}

static inline void list_append(struct list *list, struct list_link *link)
{
    *link = (struct list_link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void list_prepend(struct list *list, struct list_link *link)
{
    *link = (struct list_link){.next = list->first};
    *(list->first ? &list->first->previous : &list->last) = link;
    list->first = link;
}

/* With a NULL `previous` it goes first. */
static inline void list_insert_after(struct list *list, struct list_link *previous, struct list_link *link)
{
    *link = (struct list_link){.next = previous ? previous->next : list->first, .previous = previous};
    *(previous ? &previous->next : &list->first) = link;
    *(link->next ? &link->next->previous : &list->last) = link;
}

static inline void list_remove(struct list *list, struct list_link *link)
{
    if (list->first == link) {
        list->first = link->next;
    } else {
        link->previous->next = link->next;
    }
    if (list->last == link) {
        list->last = link->previous;
    } else {
        ASSERT(link->next);
        link->next->previous = link->previous;
    }
    *link = (struct list_link){0};
}

/* Removes and returns the first element, or NULL. */
static inline struct list_link *list_pop(struct list *list)
{
    struct list_link *link = list->first;
    if (link) {
        list_remove(list, link);
    }
    return link;
}
