/* Views that also need what the other members know. Each is begun from this server's state, and finished
 * once the members have answered. */
#pragma once

#include "console/views.h"
#include "wire/facts.h"

/* Adds what the members have said to the view. */
typedef void (*view_finisher)(const struct viewer *viewer, const struct findings *findings, json_t *view);

/* Takes `view` over, and replies to the viewer's request with it, now or within a second. It adds `missing`,
 * the members that gave no full answer. It gives NULL, for the view to return. */
json_t *view_ask_members(const struct viewer *viewer, const struct question *question, json_t *view,
                         view_finisher finish);

/* Where a session is connected. The question must have covered it. */
json_t *view_whereabouts(const struct viewer *viewer, const struct findings *findings, int64_t session_id);
