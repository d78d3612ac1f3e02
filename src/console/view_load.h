/* Who asks for what, and what takes the room: views of the replies to `manage`. */
#pragma once

#include "console/views.h"
#include "wire/tally.h"

/* {text, sort}: those that match, by id or with the highest of that figure first. */
json_t *view_sessions(const struct viewer *viewer, const json_t *arguments, const struct session_list *list);

/* The busiest paths at or below `top`. */
json_t *view_paths(const struct manage_reply *reply, struct slice top);

/* Merges a page of size_rows into `kept`, which is empty at first. */
void view_keep_largest(struct buf *kept, struct slice page);
json_t *view_sizes(struct slice kept, bool complete);
