/* Wide and deep trees: pages of sorted children, and deleteSubtree. */
#include "base/random.h"
#include "support/expect.h"
#include "support/state_rig.h"

#include <stdio.h>
#include <stdlib.h>

#define ONLY(perms) SLICE_LITERAL("\0\0\0\1\0\0\0" perms "\0\0\0\5world\0\0\0\6anyone")

enum { WIDE = 6000, PAGE = 50 };

static void create_all(struct state_rig *rig, const char *const *paths)
{
    for (; *paths; paths++) {
        assert_int_equal(state_rig_create(rig, *paths, "12", WIRE_PERSISTENT), WIRE_OK);
    }
}

static enum wire_error delete_subtree(struct state_rig *rig, const char *path, int32_t version, int64_t czxid)
{
    return state_rig_call(
        rig, (struct wire_request){WIRE_DELETE_SUBTREE, TEXT(path), .version = version, .czxid = czxid});
}

static void change_child(struct state_rig *rig, size_t number, int32_t opcode, bool is_undone)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/a/%04zu", number);
    struct wire_request parts[] = {{opcode, TEXT(path), TEXT(path), .version = WIRE_ANY_VERSION},
                                   {is_undone ? WIRE_CHECK : 0, .path = TEXT("/never")},
                                   {0}};
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI, parts), WIRE_OK);
}

static bool sort_some(const struct state_rig *rig, size_t budget)
{
    return state_sort_children(rig->state, 0, SLICE_NULL, TEXT("/a"), &budget);
}

/* The twin never sorts, so its pages come from a look at every child. */
static void sorted_pages_equal_picked_ones_while_children_come_and_go(void **unused)
{
    (void)unused;
    static const int32_t opcodes[] = {WIRE_CREATE, WIRE_CREATE, WIRE_DELETE, WIRE_SET_DATA};
    struct state_rig *rigs[] = {state_rig_new(), state_rig_new()};
    uint64_t seed = 1;
    size_t whole_count = 0;
    for (size_t i = 0; i < 2; i++) {
        create_all(rigs[i], (const char *[]){"/a", NULL});
    }
    for (size_t step = 0; step < 12 * WIDE; step++) {
        /* It grows, is emptied from one end, and grows again. */
        bool empties = step / WIDE == 8;
        size_t number = empties ? step % WIDE : random_below(&seed, WIDE);
        int32_t opcode = empties ? WIRE_DELETE : opcodes[random_below(&seed, ARRAY_COUNT(opcodes))];
        for (size_t i = 0; i < 2; i++) {
            change_child(rigs[i], number, opcode, step % 7 == 0 && !empties);
        }
        if (step % 200 != 0) {
            continue;
        }
        whole_count += sort_some(rigs[0], random_below(&seed, 200));
        struct error err;
        assert_int_equal(state_check(rigs[0]->state, &err), 0);
        char anchor[8], prefix[8];
        (void)snprintf(anchor, sizeof anchor, "%04d", (int)random_below(&seed, WIDE));
        (void)snprintf(prefix, sizeof prefix, "%04d", (int)random_below(&seed, WIDE));
        struct state_page_request request = {slice_of(step % 3 ? anchor : prefix, random_below(&seed, 4)),
                                             slice_of(anchor, random_below(&seed, 5)), random_below(&seed, 2),
                                             PAGE};
        struct slice names[2][PAGE];
        struct state_page sorted = state_children_page(rigs[0]->state, TEXT("/a"), &request, names[0]);
        struct state_page picked = state_children_page(rigs[1]->state, TEXT("/a"), &request, names[1]);
        assert_memory_equal(&sorted, &picked, sizeof sorted);
        for (size_t i = 0; i < sorted.count; i++) {
            assert_true(slice_equal(names[0][i], names[1][i]));
        }
    }
    assert_true(whole_count > 100);
    assert_int_equal(state_digest(rigs[0]->state), state_digest(rigs[1]->state));
    state_rig_free(rigs[0]);
    state_rig_free(rigs[1]);
}

static void sorting_keeps_to_its_budget_and_needs_the_right_to_list(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    create_all(rig, (const char *[]){"/a", NULL});
    for (size_t i = 0; i < WIDE; i++) {
        change_child(rig, i, WIRE_CREATE, false);
    }
    assert_false(sort_some(rig, WIDE - 2));
    assert_false(sort_some(rig, 1));
    assert_true(sort_some(rig, 1));
    change_child(rig, WIDE, WIRE_CREATE, false);
    assert_false(sort_some(rig, 0));
    state_rig_call(rig, (struct wire_request){WIRE_SET_ACL, TEXT("/a"), .acl = ONLY("\2")});
    assert_true(sort_some(rig, 0));
    state_rig_free(rig);
}

static void a_subtree_goes_with_one_zxid_and_an_event_for_each_node(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    create_all(rig, (const char *[]){"/q", "/q/a", "/q/a/b", "/q/a/b/c", "/q/a/d", "/q/ab",
                                     "/zookeeper/quota/q", "/zookeeper/quota/q/zookeeper_limits",
                                     "/zookeeper/quota/q/zookeeper_stats", NULL});
    state_rig_create(rig, "/q/a/e", "", WIRE_EPHEMERAL);
    int64_t zxid = state_zxid(rig->state);
    assert_int_equal(delete_subtree(rig, "/q/a", 0, state_rig_node(rig, "/q/a").stat.czxid), WIRE_OK);
    assert_string_equal(rig->events.data, "-/q/a/e -/q/a/d -/q/a/b/c -/q/a/b -/q/a ");
    assert_int_equal(state_zxid(rig->state), zxid + 1);
    assert_int_equal(state_rig_node(rig, "/q").stat.pzxid, zxid + 1);
    assert_true(slice_is(state_rig_node(rig, "/zookeeper/quota/q/zookeeper_stats").data, "count=2,bytes=4"));
    assert_int_equal(state_totals(rig->state).ephemerals, 0);
    state_rig_free(rig);
}

static void a_refused_subtree_is_left_whole(void **unused)
{
    (void)unused;
    const struct {
        const char *path, *guarded;
        struct slice acl;
        int64_t czxid;
        int32_t version;
        enum wire_error error;
    } cases[] = {
        {"/", .error = WIRE_BAD_ARGUMENTS},
        {"/zookeeper", .error = WIRE_BAD_ARGUMENTS},
        {"/no", .error = WIRE_NO_NODE},
        {"/a", .version = 1, .error = WIRE_BAD_VERSION},
        {"/a", .czxid = 99, .error = WIRE_BAD_VERSION},
        {"/a/b", "/a", ONLY("\27"), .error = WIRE_NO_AUTH},
        {"/a", "/a", ONLY("\27"), .error = WIRE_NO_AUTH},
        {"/a", "/a/d/e", ONLY("\27"), .error = WIRE_NO_AUTH},
        {"/a", "/a/b", ONLY("\36"), .error = WIRE_NO_AUTH},
        {"/a", "/a/b/c", ONLY("\0"), .error = WIRE_OK}, /* A leaf's own ACL does not count. */
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_rig *rig = state_rig_new();
        create_all(rig, (const char *[]){"/a", "/a/b", "/a/b/c", "/a/d", "/a/d/e", "/a/d/e/f", NULL});
        state_rig_call(rig, (struct wire_request){WIRE_SET_ACL, TEXT(cases[i].guarded), .acl = cases[i].acl});
        uint64_t digest = state_digest(rig->state);
        assert_int_equal(delete_subtree(rig, cases[i].path, cases[i].version, cases[i].czxid),
                         cases[i].error);
        assert_int_equal(state_digest(rig->state) == digest, cases[i].error != WIRE_OK);
        state_rig_free(rig);
    }
}

static void a_subtree_past_either_limit_is_refused(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    create_all(rig, (const char *[]){"/a", NULL});
    for (size_t i = 0; i < WIRE_SUBTREE_NODES_MAX; i++) {
        state_rig_create(rig, "/a/", "", WIRE_PERSISTENT_SEQUENTIAL);
    }
    assert_int_equal(delete_subtree(rig, "/a", 0, 0), WIRE_TOO_LARGE);
    assert_int_equal(delete_subtree(rig, "/a/0000000000", 0, 0), WIRE_OK);
    assert_int_equal(delete_subtree(rig, "/a", 0, 0), WIRE_OK);

    char *path = must_format("/%0*d/", WIRE_SUBTREE_PATH_BYTES_MAX / 100, 0);
    char *top = must_format("%.*s", (int)strlen(path) - 1, path);
    create_all(rig, (const char *[]){top, NULL});
    for (size_t i = 0; i < 100; i++) {
        state_rig_create(rig, path, "", WIRE_PERSISTENT_SEQUENTIAL);
    }
    assert_int_equal(delete_subtree(rig, top, 0, 0), WIRE_TOO_LARGE);
    free(top);
    free(path);
    state_rig_free(rig);
}

static void count_turn(void *rig, struct slice ticket)
{
    buf_printf(&((struct state_rig *)rig)->events, "turn:%.*s ", SLICE_ARGS(ticket));
}

static void between_the_parts_only_reads_elsewhere_are_answered_and_no_turn_comes(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    rig->context.turn_came = count_turn;
    create_all(rig, (const char *[]){"/a", "/a/first", "/ab", NULL});
    state_rig_create(rig, "/a/", "", WIRE_EPHEMERAL_SEQUENTIAL);
    state_rig_create(rig, "/a/", "", WIRE_EPHEMERAL_SEQUENTIAL);
    /* The waiter takes this one's position, so that the holder goes first. */
    assert_int_equal(delete_subtree(rig, "/a/first", 0, 0), WIRE_OK);
    struct buf body = {0};
    wire_put_request(&body, &(struct wire_request){WIRE_DELETE_SUBTREE, .path = TEXT("/a")});
    enum wire_error error;
    assert_false(state_delete_subtree(rig->state, &rig->context, &rig->caller, buf_slice(&body), &(size_t){1},
                                      &error));
    assert_string_equal(rig->events.data, "-/a/first -/a/0000000001 ");
    static const char *const waiting[] = {"/", "", "/a", "/a/0000000001", "/a/0000000002/turn"};
    for (size_t i = 0; i < ARRAY_COUNT(waiting); i++) {
        assert_false(state_read_outlasts(rig->state, 0,
                                         &(struct wire_request){WIRE_EXISTS, .path = TEXT(waiting[i])}));
    }
    assert_true(state_read_outlasts(rig->state, 0, &(struct wire_request){WIRE_EXISTS, .path = TEXT("/ab")}));
    assert_int_equal(state_rig_write(rig, WIRE_DELETE_SUBTREE, buf_slice(&body), NULL), WIRE_OK);
    buf_free(&body);
    state_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorted_pages_equal_picked_ones_while_children_come_and_go),
        cmocka_unit_test(sorting_keeps_to_its_budget_and_needs_the_right_to_list),
        cmocka_unit_test(a_subtree_goes_with_one_zxid_and_an_event_for_each_node),
        cmocka_unit_test(a_refused_subtree_is_left_whole),
        cmocka_unit_test(a_subtree_past_either_limit_is_refused),
        cmocka_unit_test(between_the_parts_only_reads_elsewhere_are_answered_and_no_turn_comes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
