/* States that nobody needs any more. A large one takes too long to free in one turn of the loop. */
#pragma once

#include "state/state.h"

/* A zeroed one is empty. */
struct state_trash {
    struct state *first;
};

/* It takes `state`, which may be NULL. A NULL `trash` frees that at once. */
void state_trash_add(struct state_trash *trash, struct state *state);
/* Frees about that many nodes, or with SIZE_MAX all. */
void state_trash_free_some(struct state_trash *trash, size_t nodes);
uint64_t state_trash_bytes(const struct state_trash *trash);
