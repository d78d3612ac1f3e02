/* Sessions, reaping, quotas and the config node. */
#include "support/expect.h"
#include "support/state_rig.h"

#include <stdlib.h>

static enum wire_error call(struct state_rig *rig, int32_t opcode, const char *path, const char *data)
{
    return state_rig_call(
        rig, (struct wire_request){.opcode = opcode, .path = TEXT(path), .data = TEXT(data), .version = -1});
}

static void a_session_has_one_owner_and_needs_its_password(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    struct state_session session = *state_find_session(rig->state, rig->caller.session_id);
    uint64_t digest = state_digest(rig->state);
    assert_null(state_resume_session(rig->state, session.id, 1, SLICE_LITERAL("0123456789abcdef")));
    assert_null(state_resume_session(rig->state, session.id, 1, slice_of(session.password, 15)));
    assert_null(state_resume_session(rig->state, session.id, 1, SLICE_NULL));
    assert_null(state_resume_session(rig->state, session.id + 1, 1, slice_of(session.password, 16)));
    assert_int_equal(state_digest(rig->state), digest);

    assert_int_equal(
        state_resume_session(rig->state, session.id, 9000, slice_of(session.password, 16))->timeout_ms, 9000);
    assert_int_equal(call(rig, WIRE_CREATE, "/a", ""), WIRE_SESSION_MOVED);
    assert_int_equal(call(rig, WIRE_CLOSE_SESSION, NULL, NULL), WIRE_SESSION_MOVED);
    assert_false(state_expire_session(rig->state, &rig->context, session.id, 0));
    rig->caller.resume_count = 1;
    assert_int_equal(call(rig, WIRE_CREATE, "/a", ""), WIRE_OK);
    assert_true(state_expire_session(rig->state, &rig->context, session.id, 1));
    assert_false(state_expire_session(rig->state, &rig->context, session.id, 1));
    assert_int_equal(call(rig, WIRE_CREATE, "/b", ""), WIRE_SESSION_EXPIRED);
    state_rig_free(rig);
}

static void session_ids_never_repeat_though_the_clock_goes_back(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    int64_t first = rig->caller.session_id;
    call(rig, WIRE_CLOSE_SESSION, NULL, NULL);
    rig->context.time_ms = 0;
    state_rig_open_session(rig);
    assert_int_equal(rig->caller.session_id, first + 1);
    int64_t id =
        state_open_session(rig->state, &rig->context, 0x1c8, 1, (uint8_t[WIRE_PASSWORD_BYTES]){0})->id;
    assert_int_equal((uint64_t)id >> 56, 0xc8);
    state_rig_free(rig);
}

static bool count_node(void *arg, const struct state_node *node)
{
    *(size_t *)arg += slice_starts_with(node->path, TEXT("/a"));
    return true;
}

static void ephemerals_are_listed_by_prefix_and_go_under_one_zxid(void **unused)
{
    (void)unused;
    static const struct {
        const char *prefix;
        int32_t count;
    } cases[] = {{NULL, 3}, {" ", 3}, {" / ", 3}, {"/a", 2}, {"/ab", 1}, {"/other", 0}, {"//", 0}};
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/other", "", WIRE_EPHEMERAL);
    state_rig_open_session(rig);
    state_rig_create(rig, "/a", "", WIRE_EPHEMERAL);
    state_rig_create(rig, "/ab", "", WIRE_EPHEMERAL);
    state_rig_create(rig, "/zookeeper/c", "", WIRE_EPHEMERAL);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        call(rig, WIRE_GET_EPHEMERALS, cases[i].prefix, NULL);
        struct reader reply = reader_of(buf_slice(&rig->reply));
        expect_in_case(cases[i].prefix ? cases[i].prefix : "null", reader_i32(&reply), cases[i].count);
    }
    size_t visited = 0;
    assert_true(state_each_ephemeral(rig->state, rig->caller.session_id, count_node, &visited));
    assert_int_equal(visited, 2);

    int64_t zxid = state_zxid(rig->state) + 1;
    assert_int_equal(call(rig, WIRE_CLOSE_SESSION, NULL, NULL), WIRE_OK);
    assert_string_equal(rig->events.data, "-/a -/ab -/zookeeper/c ");
    assert_int_equal(state_rig_node(rig, "/").stat.pzxid, zxid);
    assert_int_equal(state_rig_node(rig, "/zookeeper").stat.pzxid, zxid);
    struct state_totals totals = state_totals(rig->state);
    assert_true(totals.nodes == 5 && totals.ephemerals == 1 && totals.sessions == 1);
    state_rig_free(rig);
}

static void note_path(void *arg, struct slice path)
{
    buf_printf(arg, "%.*s ", SLICE_ARGS(path));
}

static void expect_due(struct state_rig *rig, int64_t time_ms, const char *paths)
{
    struct buf due = {0};
    while (!state_find_reapable(rig->state, time_ms, 1, note_path, &due)) {
    }
    expect_slice(buf_slice(&due), paths);
    buf_free(&due);
}

static void used_containers_and_old_ttl_nodes_go_once_empty(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/unused", "", WIRE_CONTAINER);
    state_rig_create(rig, "/box", "", WIRE_CONTAINER);
    state_rig_create(rig, "/box/ttl", "", WIRE_TTL);
    state_rig_create(rig, "/box/ttl/a", "", WIRE_PERSISTENT);
    expect_due(rig, INT64_MAX, "");
    rig->context.time_ms = 1050;
    call(rig, WIRE_DELETE, "/box/ttl/a", NULL);
    expect_due(rig, 1100, "");
    expect_due(rig, 1101, "/box/ttl ");

    call(rig, WIRE_SET_DATA, "/box/ttl", "renewed after it was found");
    rig->context.time_ms = 1101;
    assert_false(state_reap(rig->state, &rig->context, TEXT("/box/ttl")));
    rig->context.time_ms = 1151;
    assert_true(state_reap(rig->state, &rig->context, TEXT("/box/ttl")));
    expect_words((char *)rig->events.data, "-/box/ttl ");
    expect_due(rig, 0, "/box ");
    assert_true(state_reap(rig->state, &rig->context, TEXT("/box")));
    assert_false(state_reap(rig->state, &rig->context, TEXT("/box")));
    assert_false(state_reap(rig->state, &rig->context, TEXT("/zookeeper/quota")));
    state_rig_free(rig);
}

static void a_pass_of_reaping_ends_though_nodes_come_and_go(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    struct buf due = {0};
    state_rig_create(rig, "/a", "", WIRE_TTL);
    state_rig_create(rig, "/b", "", WIRE_TTL);
    state_rig_create(rig, "/c", "", WIRE_TTL);
    assert_false(state_find_reapable(rig->state, 2000, 1, note_path, &due));
    call(rig, WIRE_DELETE, "/b", NULL);
    for (int i = 0; i < 10; i++) {
        state_rig_create(rig, "/new", "", WIRE_TTL_SEQUENTIAL);
    }
    assert_true(state_find_reapable(rig->state, 2000, 2, note_path, &due));
    expect_slice(buf_slice(&due), "/a /c /new0000000003 ");
    buf_free(&due);
    state_rig_free(rig);
}

static void set_quota(struct state_rig *rig, const char *path, const char *limits, int32_t limits_mode)
{
    char *mirror = must_format("/zookeeper/quota%s", path);
    char *limits_path = must_format("%s/zookeeper_limits", mirror),
         *usage_path = must_format("%s/zookeeper_stats", mirror);
    state_rig_create(rig, mirror, NULL, WIRE_PERSISTENT);
    assert_int_equal(state_rig_create(rig, limits_path, limits, limits_mode), WIRE_OK);
    assert_int_equal(state_rig_create(rig, usage_path, "count=0,bytes=0", WIRE_PERSISTENT), WIRE_OK);
    free(mirror);
    free(limits_path);
    free(usage_path);
}

#define USAGE_OF(path) state_rig_node(rig, "/zookeeper/quota" path "/zookeeper_stats")

static void usage_is_charged_quietly_to_the_nearest_quota(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "12", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/old", "345", WIRE_PERSISTENT);
    set_quota(rig, "/a", "count=9,bytes=-1", WIRE_PERSISTENT);
    set_quota(rig, "/a/b", "count=9,bytes=-1", WIRE_PERSISTENT);
    expect_slice(USAGE_OF("/a").data, "count=2,bytes=5");

    state_rig_create(rig, "/ab", "not below", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/b", "1234567", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/e", "1234567890", WIRE_EPHEMERAL);
    assert_string_equal(rig->events.data, "+/a/e ");
    call(rig, WIRE_SET_DATA, "/a", NULL);
    expect_slice(USAGE_OF("/a").data, "count=3,bytes=13");
    expect_slice(USAGE_OF("/a/b").data, "count=1,bytes=7");
    call(rig, WIRE_CLOSE_SESSION, NULL, NULL);
    expect_slice(USAGE_OF("/a").data, "count=2,bytes=3");
    assert_int_equal(USAGE_OF("/a").stat.version, 0);
    state_rig_free(rig);
}

static void hard_limits_refuse_and_soft_limits_warn(void **unused)
{
    (void)unused;
    enum { ON = STATE_ENFORCE_QUOTA };
    static const struct {
        const char *limits;
        unsigned rules;
        enum wire_error error;
        unsigned warnings;
    } cases[] = {
        {"count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2", ON, WIRE_OK, 0},
        {"count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=1", ON, WIRE_QUOTA_EXCEEDED, 0},
        {"count=-1,bytes=-1=;byteHardLimit=5;countHardLimit=-1", ON, WIRE_OK, 0},
        {"count=-1,bytes=-1=;byteHardLimit=4;countHardLimit=-1", ON, WIRE_QUOTA_EXCEEDED, 0},
        {"count=0,bytes=0=;byteHardLimit=0;countHardLimit=0", 0, WIRE_OK, 0},
        {"count=1,bytes=-1", ON, WIRE_OK, 1},
        {"count=-1,bytes=4", ON, WIRE_OK, 1},
        {"countHardLimit=x", ON, WIRE_OK, 0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_rig *rig = state_rig_new();
        rig->context.rules = cases[i].rules;
        state_rig_create(rig, "/a", "12", WIRE_PERSISTENT);
        set_quota(rig, "/a", cases[i].limits, WIRE_PERSISTENT);
        expect_in_case(cases[i].limits, call(rig, WIRE_CREATE, "/a/b", "345"), cases[i].error);
        expect_in_case(cases[i].limits, rig->soft_quota_warnings, cases[i].warnings);
        state_rig_free(rig);
    }
}

static void a_quota_comes_before_the_version_and_a_multi_cannot_overshoot_it(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "", WIRE_PERSISTENT);
    set_quota(rig, "/a", "count=-1,bytes=-1=;byteHardLimit=1;countHardLimit=2", WIRE_PERSISTENT);
    struct wire_request too_much = {
        .opcode = WIRE_SET_DATA, .path = TEXT("/a"), .data = TEXT("12"), .version = 7};
    assert_int_equal(state_rig_call(rig, too_much), WIRE_QUOTA_EXCEEDED);
    struct wire_request create = {
        .opcode = WIRE_CREATE, .path = TEXT("/a/"), .flags = WIRE_PERSISTENT_SEQUENTIAL};
    state_rig_multi(rig, WIRE_MULTI, (struct wire_request[]){create, create, {0}});
    assert_int_equal(state_rig_node(rig, "/a").stat.child_count, 0);
    expect_slice(USAGE_OF("/a").data, "count=1,bytes=0");
    state_rig_free(rig);
}

static void ephemeral_limits_are_no_quota(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    set_quota(rig, "/a", "countHardLimit=0", WIRE_EPHEMERAL);
    assert_int_equal(state_rig_create(rig, "/a", "", WIRE_EPHEMERAL), WIRE_OK);
    expect_slice(USAGE_OF("/a").data, "count=0,bytes=0");
    state_rig_free(rig);
}

static void expect_config(struct state_rig *rig, const char *text)
{
    call(rig, WIRE_GET_DATA, "/zookeeper/config", NULL);
    struct reader reply = reader_of(buf_slice(&rig->reply));
    assert_true(slice_is(reader_sized(&reply), text));
    struct wire_stat stat = wire_read_stat(&reply);
    assert_true(stat.version == -1 && (size_t)stat.data_length == strlen(text));
}

static void the_config_node_is_local_until_a_reconfig(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    uint64_t digest = state_digest(rig->state);
    state_show_local_config(rig->state, TEXT("local"));
    expect_config(rig, "local");
    assert_int_equal(state_digest(rig->state), digest);
    assert_null(state_stored_config(rig->state).data);

    assert_int_equal(state_may_reconfig(rig->state, 0, &rig->caller), WIRE_NO_AUTH);
    state_rig_add_identity(rig, "super", "");
    assert_int_equal(state_may_reconfig(rig->state, 0, &rig->caller), WIRE_OK);
    state_bootstrap(rig->state, 0x1f);
    state_set_config(rig->state, &rig->context, TEXT("server.1=x\n"));
    assert_string_equal(rig->events.data, "~/zookeeper/config ");
    expect_config(rig, "server.1=x\nversion=20");
    call(rig, WIRE_SET_DATA, "/zookeeper/config", "scribbled");
    expect_slice(state_stored_config(rig->state), "server.1=x\nversion=20");

    state_bootstrap(rig->state, 1);
    assert_int_equal(state_zxid(rig->state), 0x21);
    assert_null(state_stored_config(rig->state).data);
    expect_config(rig, "local");
    state_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_has_one_owner_and_needs_its_password),
        cmocka_unit_test(session_ids_never_repeat_though_the_clock_goes_back),
        cmocka_unit_test(ephemerals_are_listed_by_prefix_and_go_under_one_zxid),
        cmocka_unit_test(used_containers_and_old_ttl_nodes_go_once_empty),
        cmocka_unit_test(a_pass_of_reaping_ends_though_nodes_come_and_go),
        cmocka_unit_test(usage_is_charged_quietly_to_the_nearest_quota),
        cmocka_unit_test(hard_limits_refuse_and_soft_limits_warn),
        cmocka_unit_test(a_quota_comes_before_the_version_and_a_multi_cannot_overshoot_it),
        cmocka_unit_test(ephemeral_limits_are_no_quota),
        cmocka_unit_test(the_config_node_is_local_until_a_reconfig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
