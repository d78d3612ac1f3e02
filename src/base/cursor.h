/* A place in a list that may change between the steps of a walk. The walk goes from the last element to the
 * first, so it ends even if elements are appended meanwhile. The list's owner keeps a list of the cursors. */
#pragma once

#include "base/base.h"
#include "base/list.h"

struct list_cursor {
    struct list_link link;
    struct list *among;     /* NULL while it is closed, as a zeroed one is */
    struct list_link *next; /* to visit; NULL at the end */
};

static inline void list_cursor_close(struct list_cursor *cursor)
{
    if (cursor->among) {
        list_remove(cursor->among, &cursor->link);
    }
    *cursor = (struct list_cursor){0};
}

static inline void list_cursor_open(struct list_cursor *cursor, struct list *among, const struct list *list)
{
    list_cursor_close(cursor);
    *cursor = (struct list_cursor){.among = among, .next = list->last};
    list_append(among, &cursor->link);
}

/* NULL at the end. */
static inline struct list_link *list_cursor_take(struct list_cursor *cursor)
{
    struct list_link *taken = cursor->next;
    cursor->next = taken ? taken->previous : NULL;
    return taken;
}

/* As list_remove, for a list that any of these cursors may be in. */
static inline void list_remove_past(struct list *cursors, struct list *list, struct list_link *link)
{
    LIST_EACH (each, cursors) {
        struct list_cursor *cursor = CONTAINER_OF(each, struct list_cursor, link);
        cursor->next = cursor->next == link ? link->previous : cursor->next;
    }
    list_remove(list, link);
}
