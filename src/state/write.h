/* The writes that clients ask for, alone or as the parts of a multi. */
#pragma once

#include "state/core.h"

/* With no checks. The node must have no children. */
void write_delete_node(struct state *state, struct node *node);
