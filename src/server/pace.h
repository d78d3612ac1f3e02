/* When the loop polls instead of sleeping, and when it lets other threads have its core. It only decides: the
 * times are arguments, in microseconds. Set `poll_us_max` and zero the rest. */
#pragma once

#include "base/base.h"

struct pace {
    uint32_t poll_us_max; /* for one commit; 0 never polls */
    bool waiting;
    uint64_t commits, waiting_since_us;
    uint64_t typical_wait_us;
    uint64_t rest_until_us;
};

/* Call at the end of each turn, with the number of entries applied so far. */
void pace_note_turn(struct pace *pace, uint64_t now_us, bool awaits_commit, uint64_t commits);
bool pace_may_yield(const struct pace *pace, uint64_t now_us);
void pace_note_yield(struct pace *pace, uint64_t began_us, uint64_t ended_us);
/* Whether the next turn should follow at once. */
bool pace_polls(const struct pace *pace, uint64_t now_us);
