/* When the loop polls instead of sleeping, and when it lets other threads have its core. It only decides: the
 * times are arguments, in microseconds. Set `poll_us_max` and zero the rest. */
#pragma once

#include "base/base.h"

/* Waits for one kind of thing. */
struct pace_wait {
    bool is_on;
    uint64_t count, since_us;
    uint64_t typical_us;
};

struct pace {
    uint64_t poll_us_max; /* for one commit; 0 never polls */
    struct pace_wait commit, hand_over;
    uint64_t rest_until_us;
};

/* Call at the end of each turn, with the number of entries applied so far. */
void pace_note_turn(struct pace *pace, uint64_t now_us, bool awaits_commit, uint64_t commits);
/* Likewise, with how often a lock has passed to a waiting client of this server. */
void pace_note_hand_overs(struct pace *pace, uint64_t now_us, uint64_t hand_overs);
bool pace_may_yield(const struct pace *pace, uint64_t now_us);
void pace_note_yield(struct pace *pace, uint64_t began_us, uint64_t ended_us);
/* Whether the next turn should follow at once. */
bool pace_polls(const struct pace *pace, uint64_t now_us);
