/* Making a subtree's changes on a server. */
#pragma once

#include "shell/site.h"
#include "subtree/plan.h"

/* Plans the writes, and finds out all that it can of whether the server will take them: their sizes, ACLs and
 * TTLs. It changes nothing. The caller frees the plan either way. */
bool apply_prepare(const struct site *site, const struct subtree_changes *changes, bool is_undo,
                   struct subtree_plan *plan);
/* In pipelined multis. After a failure it says what that has left. */
bool apply_run(const struct site *site, const struct subtree_plan *plan);
