/* The writes that clients ask for, alone or as the parts of a multi. */
#pragma once

#include "state/core.h"

struct write {
    struct state *state;
    const struct state_context *context;
    const struct state_caller *caller;
    struct buf *reply; /* may be NULL */
};

/* Checks and applies one operation, and leaves its steps in the journal. A failure leaves none. */
enum wire_error write_operation(const struct write *write, const struct wire_request *request);
/* Ends the journal itself. */
enum wire_error write_multi(const struct write *write, struct slice body);

/* With no checks. The node must have no children. */
void write_delete_node(struct state *state, struct node *node);
