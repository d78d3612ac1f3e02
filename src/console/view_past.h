/* The past as the page shows it. */
#pragma once

#include "console/views.h"
#include "wire/past.h"

/* A list leaves out data or an ACL that is larger. */
#define VIEW_LISTED_BYTES_MAX (16 * KIB)

/* {bytes, czxid, version, aversion}, with the `data` and the `acl` that have at most `bytes_max`. */
json_t *view_value(struct slice data, struct slice acl, const struct wire_stat *stat, size_t bytes_max);
/* Appends those past_rows to an array. */
void view_add_changes(json_t *changes, struct slice rows);
json_t *view_history(json_t *changes, const struct past_span *span);
