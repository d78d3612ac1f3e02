/* The past as the page shows it. */
#pragma once

#include "console/views.h"
#include "wire/past.h"

/* What the values of one list may take together, since their JSON is written in one step of the loop. */
#define VIEW_LIST_ROOM (512 * KIB)

/* {bytes, czxid, version, aversion}, with the `data` and the `acl` if they are small and there is room, which
 * they then take. With a NULL `room` they are always there. */
json_t *view_value(struct slice data, struct slice acl, const struct wire_stat *stat, size_t *room);

/* Appends a page of past_rows to `kept`, without the values that are too large for a list. */
void view_keep_changes(struct buf *kept, struct slice page);
json_t *view_history(struct slice kept, const struct past_span *span);
/* How far back history goes. */
json_t *view_reach(const struct past_span *span);

/* Of the node's past_row: its value, its `stat`, and the tree's `zxid`. */
json_t *view_past_node(struct slice row, const struct past_span *span);
/* Merges a page of past_rows into `kept`, which holds the first children by name, from the name `from` on. */
void view_keep_children(struct buf *kept, struct slice page, struct slice parent, struct slice from);
/* {children, next}: with the name at which the next page begins, if there is one. */
json_t *view_past_children(struct slice kept);
