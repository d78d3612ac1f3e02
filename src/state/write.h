/* The writes that clients ask for, alone or as the parts of a multi. */
#pragma once

#include "state/quota.h"

/* With no checks. The node must have no children. */
void write_delete_node(struct state *state, struct node *node);
/* The same for one of many. */
void write_remove_node(struct state *state, struct node *node, struct quota_bill *bill);
/* All the checks of a delete, but whether the node has children. */
enum wire_error write_find_deletable(const struct state *state, unsigned rules,
                                     const struct state_caller *caller, const struct wire_request *request,
                                     struct node **node);
