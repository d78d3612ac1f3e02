/* The rule for a cut-over. The simulator's Apache keeps to Zab; these are the files that a real one can
 * leave. */
#include "fsm/followed.h"
#include "support/expect.h"

#define ZXID(epoch, count) ((int64_t)(epoch) << 32 | (count))

static const struct weights three = {3, {{1, 0, 1}, {2, 0, 1}, {3, 0, 1}}};

static void only_the_best_of_a_fenced_quorum_may_cut_over(void **unused)
{
    (void)unused;
    static const struct {
        const char *name;
        int64_t epochs[3], zxids[3]; /* an epoch of -1 is no fence */
        bool may[3];
    } cases[] = {
        {"a minority", {4, -1, -1}, {ZXID(4, 8)}, {false, false, false}},
        {"the longer log", {4, 4, -1}, {ZXID(4, 8), ZXID(4, 9)}, {false, true, false}},
        {"the later epoch", {5, 4, -1}, {ZXID(4, 8), ZXID(4, 9)}, {true, false, false}},
        {"an epoch without its history", {5, 5, -1}, {ZXID(4, 8), ZXID(4, 10)}, {false, true, false}},
        {"an emptied voter", {4, 0, -1}, {ZXID(4, 8), 0}, {false, false, false}},
        {"any majority", {4, 4, 4}, {ZXID(4, 7), ZXID(4, 8), ZXID(4, 9)}, {false, true, true}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct followed followed = {FOLLOW_FOLLOWING, .fence_count = 3};
        for (size_t at = 0; at < 3; at++) {
            followed.fences[at] = (struct fence){at + 1,
                                                 1,
                                                 cases[i].epochs[at] >= 0,
                                                 cases[i].epochs[at],
                                                 5,
                                                 cases[i].zxids[at],
                                                 followed_voters_hash(&three)};
        }
        for (size_t at = 0; at < 3; at++) {
            expect_in_case(cases[i].name, followed_may_cut_over(&followed, &three, at + 1), cases[i].may[at]);
        }
        followed.voters_hash = 1; /* The leader names others. */
        assert_false(followed_may_cut_over(&followed, &three, 2));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_best_of_a_fenced_quorum_may_cut_over)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
