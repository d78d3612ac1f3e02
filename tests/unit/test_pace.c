#include "server/pace.h"
#include "support/expect.h"

enum { POLL_US = 1000, START_US = 5000000 };

/* Returns whether it polled for the last of them. */
static bool commit_each_in(struct pace *pace, uint64_t *now_us, int commits, uint64_t took_us)
{
    bool polled = false;
    for (; commits > 0; commits--) {
        pace_note_turn(pace, *now_us, true, pace->commit.count);
        polled = pace_polls(pace, *now_us);
        *now_us += took_us;
        pace_note_turn(pace, *now_us, false, pace->commit.count + 1);
        assert_false(pace_polls(pace, *now_us));
    }
    return polled;
}

static void one_commit_is_polled_for_no_longer_than_the_limit(void **state)
{
    (void)state;
    struct pace pace = {.poll_us_max = POLL_US};
    pace_note_turn(&pace, START_US, true, 0);
    pace_note_turn(&pace, START_US + POLL_US - 1, true, 0);
    assert_true(pace_polls(&pace, START_US + POLL_US - 1));
    assert_false(pace_polls(&pace, START_US + POLL_US));
    pace_note_turn(&pace, START_US + POLL_US, true, 1);
    assert_true(pace_polls(&pace, START_US + POLL_US));
}

static void polling_follows_the_disks_usual_speed(void **state)
{
    (void)state;
    struct pace pace = {.poll_us_max = POLL_US};
    uint64_t now_us = START_US;
    assert_true(commit_each_in(&pace, &now_us, 100, 200));
    (void)commit_each_in(&pace, &now_us, 1, 1000000);
    assert_true(commit_each_in(&pace, &now_us, 1, 200));
    assert_false(commit_each_in(&pace, &now_us, 20, 5000));
    assert_true(commit_each_in(&pace, &now_us, 20, 200));
}

static bool hand_over_each_in(struct pace *pace, uint64_t *now_us, int hand_overs, uint64_t took_us)
{
    for (; hand_overs > 0; hand_overs--) {
        *now_us += took_us;
        pace_note_hand_overs(pace, *now_us, pace->hand_over.count + 1);
    }
    return pace_polls(pace, *now_us);
}

static void a_lock_is_polled_for_only_while_it_changes_hands_quickly(void **state)
{
    (void)state;
    struct pace pace = {.poll_us_max = POLL_US};
    uint64_t now_us = START_US;
    pace_note_hand_overs(&pace, now_us, 0);
    assert_false(pace_polls(&pace, now_us));
    assert_true(hand_over_each_in(&pace, &now_us, 100, 200));
    assert_true(pace_polls(&pace, now_us + 3999));
    assert_false(pace_polls(&pace, now_us + 4000));
    assert_false(hand_over_each_in(&pace, &now_us, 20, 10000));
    assert_true(hand_over_each_in(&pace, &now_us, 20, 200));
}

static void a_limit_of_zero_never_polls(void **state)
{
    (void)state;
    struct pace pace = {0};
    uint64_t now_us = START_US;
    assert_false(commit_each_in(&pace, &now_us, 1, 0));
}

static void a_long_yield_is_followed_by_a_rest(void **state)
{
    (void)state;
    static const struct {
        uint64_t yield_us, rest_us;
    } cases[] = {{1999, 0}, {3000, 30000}, {60000000, 100000}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct pace pace = {.poll_us_max = POLL_US};
        uint64_t now_us = START_US + cases[i].yield_us;
        pace_note_yield(&pace, START_US, now_us);
        pace_note_turn(&pace, now_us, true, 0);
        assert_int_equal(pace_polls(&pace, now_us), cases[i].rest_us == 0);
        assert_int_equal(pace_may_yield(&pace, now_us + cases[i].rest_us - 1), cases[i].rest_us == 0);
        assert_true(pace_may_yield(&pace, now_us + cases[i].rest_us));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_commit_is_polled_for_no_longer_than_the_limit),
        cmocka_unit_test(polling_follows_the_disks_usual_speed),
        cmocka_unit_test(a_lock_is_polled_for_only_while_it_changes_hands_quickly),
        cmocka_unit_test(a_limit_of_zero_never_polls),
        cmocka_unit_test(a_long_yield_is_followed_by_a_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
