/* Any bytes as a snapshot: a state that loads must be sound, and must save as one that loads again. */
#include "support/state_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct state *state = state_load(slice_of(data, size), &err);
    if (state) {
        ASSERT(state_check(state, &err) == 0);
        state_assert_reloads(state);
        state_free(state);
    }
    return 0;
}
