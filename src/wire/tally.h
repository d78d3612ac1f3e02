/* Making lists that people read out of the replies to `manage`. */
#pragma once

#include "wire/manage.h"

/* A zeroed one is empty and ready. */
struct session_list {
    struct session_row *rows;
    size_t count;
    uint64_t hidden;
    struct buf pages; /* pointers to the copies that the rows point into */
};

/* Copies a page. */
void session_list_add(struct session_list *list, const struct manage_reply *page);
void session_list_free(struct session_list *list);
/* Makes each row's `recent` that of the time since `before`, which was made about `interval_ms` earlier. It
 * sorts `before`. */
void session_list_since(struct session_list *list, struct session_list *before, uint64_t interval_ms);
/* Whether its id in hex, its address or one of its users holds the text, whatever the case. */
bool session_row_matches(const struct session_row *row, const char *text);
/* Whether the server has kept that figure from the viewer. Every request has bytes, so it then shows as 0. */
static inline bool session_row_hides(const struct session_row *row, enum figure figure)
{
    return figure != FIGURE_REQUESTS && row->total.requests > 0 && row->total.bytes_in == 0;
}

/* Of all members together. */
struct path_rate {
    struct slice path; /* points into the reply */
    bool is_below;
    double per_second[FIGURES];
};

/* Of the paths at or below `top`, with the highest `by` first. One that lies more than `depth` names below
 * `top` counts as below its ancestor there. The caller frees the array. */
struct path_rate *path_rates_of(const struct manage_reply *reply, struct slice top, size_t depth,
                                enum figure by, size_t *count);
