#include "state/trash.h"

#include "state/core.h"

void state_trash_add(struct state_trash *trash, struct state *state)
{
    if (trash && state) {
        state->next_in_trash = trash->first;
        trash->first = state;
    } else {
        state_free(state);
    }
}

void state_trash_free_some(struct state_trash *trash, size_t nodes)
{
    for (struct state *state; (state = trash->first) && state_dismantle(state, nodes);) {
        trash->first = state->next_in_trash;
        state_free(state);
    }
}

uint64_t state_trash_bytes(const struct state_trash *trash)
{
    uint64_t bytes = 0;
    for (const struct state *state = trash->first; state; state = state->next_in_trash) {
        bytes += state_memory_bytes(state);
    }
    return bytes;
}
