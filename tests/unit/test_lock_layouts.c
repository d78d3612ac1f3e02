/* Who holds, and since when, in the cases that real clients make hard to stage. */
#include "service/grants.h"
#include "wire/contention.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define MARK(digit) "_c_" digit "0000000-0000-4000-8000-000000000000-"

/* Children of /l, in the order in which they were made. Each one's label is its index as a letter. */
struct children {
    const char *names[6];
};

static bool list_children(void *arg, const char *path, struct wire_stat *stat, struct buf *names)
{
    const struct children *children = arg;
    assert_string_equal(path, "/l");
    *stat = (struct wire_stat){.cversion = 100};
    for (size_t i = ARRAY_COUNT(children->names); i-- > 0;) {
        buf_put(names, children->names[i], children->names[i] ? strlen(children->names[i]) + 1 : 0);
    }
    return true;
}

static bool read_nodes(void *arg, struct contender *contenders, size_t count)
{
    const struct children *children = arg;
    for (struct contender *node = contenders; node < contenders + count; node++) {
        char label = 'a';
        while (strcmp(children->names[label - 'a'], node->path + strlen("/l/")) != 0) {
            label++;
        }
        assert_true(contender_fill(node, &(struct wire_stat){.czxid = label, .ephemeral_owner = 1},
                                   slice_of(&label, 1)));
    }
    return true;
}

static void holders_follow_from_names(void **state)
{
    (void)state;
    static const struct {
        const char *expected; /* holders in capitals, and then a mark if it is mixed */
        struct children children;
    } cases[] = {
        {"Abc", {{MARK("9") "lock-2147483647", MARK("1") "lock-2147483647", MARK("5") "lock-2147483647"}}},
        {"ABc",
         {{MARK("1") "__READ__2147483647", MARK("2") "__READ__2147483647", MARK("3") "__WRIT__2147483647"}}},
        {"Ab", {{MARK("1") "__WRIT__2147483647", MARK("2") "__READ__2147483647"}}},
        {"Ab", {{MARK("1") "__READ__2147483646", MARK("2") "__WRIT__2147483647"}}},
        {"CAb",
         {{MARK("1") "__WRIT__2147483647", MARK("2") "__WRIT__2147483647", MARK("3") "__READ__2147483646"}}},
        {"ACb",
         {{MARK("1") "__WRIT__0000000001", MARK("2") "__READ__0000000002", MARK("3") "__READ__0000000001"}}},
        {"Ad",
         {{MARK("1") "lock-0000000001", MARK("1") "twin-__WRIT__0000000002",
           MARK("1") "twin-__lock__0000000003", "ab__lock__0000000004"}}},
        {"ABEd",
         {{"ab__rlock__0000000000", MARK("1") "__READ__0000000001", MARK("1") "twin-__lock__0000000003",
           "cd__rlock__0000000004", MARK("2") "__READ__0000000005", MARK("2") "twin-__lock__0000000007"}}},
        {"Ab!", {{MARK("1") "lock-0000000001", "ab__lock__0000000004"}}},
        {"Ab!", {{MARK("1") "lock-0000000001", MARK("2") "__WRIT__0000000004"}}},
        {"Ac", {{"x-0000000001", "web-1767067900", "lock-0000000002"}}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct children children = cases[i].children;
        struct contention lock;
        assert_true(
            contention_read(&(struct node_source){&children, list_children, read_nodes}, "/l", &lock));
        char shown[8] = "";
        for (size_t at = 0; at < lock.count; at++) {
            shown[at] = (char)(lock.all[at].holds ? toupper(lock.all[at].label[0]) : lock.all[at].label[0]);
        }
        shown[lock.count] = lock.mixed ? '!' : '\0';
        assert_string_equal(shown, cases[i].expected);
        contention_free(&lock);
    }
}

#define W1 "/l/__WRIT__0000000001"
#define R1 "/l/__READ__0000000001"
#define R2 "/l/__READ__0000000002"
#define R3 "/l/__READ__0000000003"
#define W4 "/l/__WRIT__0000000004"
#define W5 "/l/__WRIT__0000000005"
#define GATE(digit) "/s/locks/lock-000000000" digit
#define LEASE(digit) "/s/leases/lease-000000000" digit

static void a_grant_dates_from_when_the_last_blocker_went(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        const char *changes[11]; /* the first is at time 1 */
        const char *holder;
        struct grant expected;
    } cases[] = {
        {"a waiter behind gives up", {"+" W1, "+" W4, "+" W5, "-" W1, "-" W5}, W4, {2, 4}},
        {"a waiter ahead gives up", {"+" W1, "+" W4, "+" W5, "-" W4, "-" W1}, W5, {3, 5}},
        {"readers are let in together", {"+" W1, "+" R2, "+" R3, "-" W1, "-" R2}, R3, {3, 4}},
        {"a writer waits for every reader", {"+" R2, "+" R3, "+" W4, "-" R3, "-" R2}, W4, {3, 5}},
        {"a writer reads at once", {"+" W1, "+" W4, "+" R1, "-" W1}, R1, {3, 3}},
        {"and the next waits for that", {"+" W1, "+" W4, "+" R1, "-" W1, "-" R1}, W4, {2, 5}},
        {"the one ahead was in a snapshot", {"+" W4, "-" W1}, W4, {1, 2}},
        {"the holder was in a snapshot", {"+" W5, "-" W1}, W4, {0, 0}},
        {"a lease is granted as its owner leaves the gate",
         {"+" GATE("1"), "+" LEASE("1"), "-" GATE("1"), "+" GATE("2"), "+" LEASE("2"), "+" GATE("3"),
          "-" GATE("3"), "-" LEASE("1"), "-" GATE("2")},
         LEASE("2"),
         {4, 9}},
        {"a waiter gives up at the gate",
         {"+" GATE("1"), "+" LEASE("1"), "-" GATE("1"), "+" GATE("2"), "+" LEASE("2"), "-" LEASE("2"),
          "-" GATE("2")},
         LEASE("1"),
         {1, 3}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct grants grants = {0};
        for (int64_t at = 0; cases[i].changes[at]; at++) {
            const char *change = cases[i].changes[at];
            grants_note(&grants, &(struct state_change){
                                     *change == '+' ? WIRE_NODE_CREATED : WIRE_NODE_DELETED,
                                     slice_of_text(change + 1), .time_ms = at + 1, .ephemeral = true});
        }
        struct grant grant = grants_find(&grants, slice_of_text(cases[i].holder));
        if (grant.asked_ms != cases[i].expected.asked_ms ||
            grant.granted_ms != cases[i].expected.granted_ms) {
            fail_msg("%s: asked at %d, granted at %d", cases[i].name, (int)grant.asked_ms,
                     (int)grant.granted_ms);
        }
        grants_forget(&grants);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holders_follow_from_names),
        cmocka_unit_test(a_grant_dates_from_when_the_last_blocker_went),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
