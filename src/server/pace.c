/* A write is a chain of about eight hand-offs between threads, and on a quick disk, waking a core that has
 * halted costs more than the step itself. So while a commit is near, the loop polls. Where commits take
 * longer there is little to gain, and it sleeps. The same goes for a lock that keeps changing hands.
 *
 * The loop yields after each turn, so polling takes only time that nobody wants. That also keeps a loop which
 * always has input from holding its core until the kernel's next tick, with a neighbour's clients waiting. */
#include "server/pace.h"

/* A yield this long went to a program that keeps the core, which a sleeper would have been woken ahead of.
 * Resting for a multiple of the loss bounds its share of our time. */
enum { LONG_YIELD_US = 2000, REST_FACTOR = 10, REST_US_MAX = 100000 };

enum { WAITS_AVERAGED = 16 };
/* A server sees only its own clients' share of a lock's hand-overs, so it may wait longer for the next. */
enum { HAND_OVER_FACTOR = 4 };

static void note(struct pace_wait *wait, uint64_t poll_us_max, uint64_t now_us, bool awaits, uint64_t count)
{
    if (wait->is_on && (!awaits || count != wait->count)) {
        /* Capped, so that one stall of the disk does not end polling. */
        uint64_t wait_us = MIN(now_us - wait->since_us, 2 * poll_us_max);
        wait->typical_us = (wait->typical_us * (WAITS_AVERAGED - 1) + wait_us) / WAITS_AVERAGED;
        wait->is_on = false;
    }
    if (awaits && !wait->is_on) {
        wait->is_on = true;
        wait->since_us = now_us;
        wait->count = count;
    }
}

void pace_note_turn(struct pace *pace, uint64_t now_us, bool awaits_commit, uint64_t commits)
{
    note(&pace->commit, pace->poll_us_max, now_us, awaits_commit, commits);
}

void pace_note_hand_overs(struct pace *pace, uint64_t now_us, uint64_t hand_overs)
{
    note(&pace->hand_over, HAND_OVER_FACTOR * pace->poll_us_max, now_us, hand_overs > 0, hand_overs);
}

bool pace_may_yield(const struct pace *pace, uint64_t now_us)
{
    return now_us >= pace->rest_until_us;
}

void pace_note_yield(struct pace *pace, uint64_t began_us, uint64_t ended_us)
{
    if (ended_us - began_us >= LONG_YIELD_US) {
        pace->rest_until_us = ended_us + MIN(REST_FACTOR * (ended_us - began_us), REST_US_MAX);
    }
}

static bool ends_soon(const struct pace_wait *wait, uint64_t poll_us_max, uint64_t now_us)
{
    return wait->is_on && wait->typical_us < poll_us_max && now_us - wait->since_us < poll_us_max;
}

bool pace_polls(const struct pace *pace, uint64_t now_us)
{
    return pace_may_yield(pace, now_us) &&
           (ends_soon(&pace->commit, pace->poll_us_max, now_us) ||
            ends_soon(&pace->hand_over, HAND_OVER_FACTOR * pace->poll_us_max, now_us));
}
