/* Single operations and multis, by the rules of ZooKeeper's protocol. */
#include "state/import.h"
#include "support/expect.h"
#include "support/state_rig.h"

#include <stdlib.h>

#define NOBODY SLICE_LITERAL("\0\0\0\1\0\0\0\0\0\0\0\5world\0\0\0\6anyone")
#define NO_ACL SLICE_LITERAL("\0\0\0\0")
#define PART(code, at, ...)                                                                                  \
    {                                                                                                        \
        .opcode = (code), .path = TEXT(at), __VA_ARGS__                                                      \
    }
#define CALL(...) state_rig_call(rig, (struct wire_request)PART(__VA_ARGS__))
#define MULTI(opcode, ...) state_rig_multi(rig, opcode, (struct wire_request[]){__VA_ARGS__, {0}})

static void a_fresh_state_has_the_system_nodes(void **unused)
{
    (void)unused;
    static const struct {
        const char *path;
        int32_t cversion, child_count, aversion;
    } cases[] = {{"/", -1, 1, 0},
                 {"/zookeeper", -2, 2, 0},
                 {"/zookeeper/quota", 0, 0, 0},
                 {"/zookeeper/config", 0, 0, -1}};
    struct state_rig *rig = state_rig_new();
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct wire_stat stat = state_rig_node(rig, cases[i].path).stat;
        expect_in_case(cases[i].path, stat.cversion, cases[i].cversion);
        expect_in_case(cases[i].path, stat.child_count, cases[i].child_count);
        expect_in_case(cases[i].path, stat.aversion, cases[i].aversion);
        expect_in_case(cases[i].path, CALL(WIRE_DELETE, cases[i].path, .version = -1), WIRE_BAD_ARGUMENTS);
    }
    state_rig_free(rig);
}

static void the_first_failing_check_wins_and_changes_nothing(void **unused)
{
    (void)unused;
    const struct {
        const char *name;
        struct wire_request request;
        enum wire_error error;
    } cases[] = {
        {"create: flags before the path", PART(WIRE_CREATE, NULL, .flags = 7), WIRE_BAD_ARGUMENTS},
        {"create: a TTL mode with no TTL", PART(WIRE_CREATE, "/n", .flags = WIRE_TTL), WIRE_BAD_ARGUMENTS},
        {"create: a TTL with no TTL mode", PART(WIRE_CREATE_TTL, "/n", .ttl_ms = 1), WIRE_BAD_ARGUMENTS},
        {"create: too long a TTL",
         PART(WIRE_CREATE_TTL, "/n", .flags = WIRE_TTL, .ttl_ms = WIRE_TTL_MS_MAX + 1), WIRE_BAD_ARGUMENTS},
        {"create: a null path", PART(WIRE_CREATE, NULL, ), WIRE_MARSHALLING_ERROR},
        {"create: no slash before the ACL", PART(WIRE_CREATE, "a", .acl = NO_ACL), WIRE_BAD_ARGUMENTS},
        {"create: the ACL before the parent", PART(WIRE_CREATE, "/no/n", .acl = NO_ACL), WIRE_INVALID_ACL},
        {"create: a relative parent", PART(WIRE_CREATE, "a/b", ), WIRE_NO_NODE},
        {"create: an empty name above", PART(WIRE_CREATE, "/a//b", ), WIRE_NO_NODE},
        {"create: the parent before the name", PART(WIRE_CREATE, "/no/.", ), WIRE_NO_NODE},
        {"create: permission before the name", PART(WIRE_CREATE, "/shut/.", ), WIRE_NO_AUTH},
        {"create: a trailing slash", PART(WIRE_CREATE, "/a/", ), WIRE_BAD_ARGUMENTS},
        {"create: two slashes first", PART(WIRE_CREATE, "//a", ), WIRE_BAD_ARGUMENTS},
        {"create: the root", PART(WIRE_CREATE, "/", ), WIRE_NODE_EXISTS},
        {"create: again", PART(WIRE_CREATE, "/a/b", ), WIRE_NODE_EXISTS},
        {"create: under an ephemeral", PART(WIRE_CREATE, "/a/b/c", ), WIRE_NO_CHILDREN_FOR_EPHEMERALS},
        {"delete: no slash", PART(WIRE_DELETE, "", ), WIRE_BAD_ARGUMENTS},
        {"delete: permission before the node", PART(WIRE_DELETE, "/shut/no", ), WIRE_NO_AUTH},
        {"delete: a path that is not valid", PART(WIRE_DELETE, "//a", ), WIRE_NO_NODE},
        {"delete: the version before children", PART(WIRE_DELETE, "/a", .version = 1), WIRE_BAD_VERSION},
        {"delete: children", PART(WIRE_DELETE, "/a", ), WIRE_NOT_EMPTY},
        {"setData: a null path", PART(WIRE_SET_DATA, NULL, ), WIRE_BAD_ARGUMENTS},
        {"setData: no node", PART(WIRE_SET_DATA, "/no", ), WIRE_NO_NODE},
        {"setData: permission before the version", PART(WIRE_SET_DATA, "/shut", .version = 1), WIRE_NO_AUTH},
        {"setData: the version", PART(WIRE_SET_DATA, "/a", .version = -2), WIRE_BAD_VERSION},
        {"setACL: the path before the list", PART(WIRE_SET_ACL, "/a/", .acl = NO_ACL), WIRE_BAD_ARGUMENTS},
        {"setACL: the list before the node", PART(WIRE_SET_ACL, "/no", .acl = NO_ACL), WIRE_INVALID_ACL},
        {"setACL: permission before the version", PART(WIRE_SET_ACL, "/shut", .version = 1), WIRE_NO_AUTH},
        {"setACL: the version", PART(WIRE_SET_ACL, "/a", .version = 1), WIRE_BAD_VERSION},
        {"check: alone", PART(WIRE_CHECK, "/a", ), WIRE_UNIMPLEMENTED},
        {"exists: a NUL", {.opcode = WIRE_EXISTS, .path = SLICE_LITERAL("/a\0")}, WIRE_BAD_ARGUMENTS},
        {"exists: permission", PART(WIRE_EXISTS, "/shut", ), WIRE_NO_AUTH},
        {"getData: a null path", PART(WIRE_GET_DATA, NULL, ), WIRE_MARSHALLING_ERROR},
        {"getData: a trailing slash", PART(WIRE_GET_DATA, "/a/", ), WIRE_NO_NODE},
        {"getData: no leading slash", PART(WIRE_GET_DATA, "xa", ), WIRE_NO_NODE},
        {"getData: the empty path is the root", PART(WIRE_GET_DATA, "", ), WIRE_OK},
        {"getChildren: permission", PART(WIRE_GET_CHILDREN, "/shut", ), WIRE_NO_AUTH},
        {"getACL: permission", PART(WIRE_GET_ACL, "/shut", ), WIRE_NO_AUTH},
        {"getAllChildrenNumber: permission", PART(WIRE_GET_ALL_CHILDREN_NUMBER, "/shut", ), WIRE_NO_AUTH},
    };
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/b", "", WIRE_EPHEMERAL);
    CALL(WIRE_CREATE, "/shut", .acl = NOBODY);
    uint64_t digest = state_digest(rig->state);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        expect_in_case(cases[i].name, state_rig_call(rig, cases[i].request), cases[i].error);
        expect_in_case(cases[i].name, state_digest(rig->state), digest);
        expect_in_case(cases[i].name, rig->events.len + (cases[i].error ? rig->reply.len : 0), 0);
    }
    assert_int_equal(state_write(rig->state, &rig->context, &rig->caller, WIRE_DELETE,
                                 SLICE_LITERAL("\0\0\0\2/a\0\0"), NULL),
                     WIRE_MARSHALLING_ERROR);
    rig->context.rules = 0;
    assert_int_equal(state_rig_create(rig, "/n", "", WIRE_TTL), WIRE_UNIMPLEMENTED);
    state_rig_free(rig);
}

static void each_write_moves_its_own_fields_of_the_stat(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", NULL, WIRE_PERSISTENT);
    rig->context.time_ms = 2000;
    CALL(WIRE_SET_DATA, "/a", .data = TEXT("abc"));
    assert_string_equal(rig->events.data, "~/a ");
    rig->context.time_ms = 3000;
    state_rig_create(rig, "/a/b", "", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/c", "", WIRE_PERSISTENT);
    CALL(WIRE_DELETE, "/a/b", );
    assert_string_equal(rig->events.data, "-/a/b ");
    CALL(WIRE_SET_ACL, "/a", );
    assert_string_equal(rig->events.data, "");

    struct buf expected = {0};
    buf_put_sized(&expected, TEXT("abc"));
    wire_put_stat(&expected, &(struct wire_stat){.czxid = 2,
                                                 .mzxid = 3,
                                                 .ctime_ms = 1000,
                                                 .mtime_ms = 2000,
                                                 .version = 1,
                                                 .cversion = 3,
                                                 .aversion = 1,
                                                 .data_length = 3,
                                                 .child_count = 1,
                                                 .pzxid = 6});
    assert_int_equal(CALL(WIRE_GET_DATA, "/a", ), WIRE_OK);
    assert_true(slice_equal(buf_slice(&rig->reply), buf_slice(&expected)));
    assert_int_equal(state_zxid(rig->state), 7);
    buf_free(&expected);
    state_rig_free(rig);
}

static void data_of_any_size_and_null_reads_back(void **unused)
{
    (void)unused;
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", NULL, WIRE_PERSISTENT);
    state_rig_create(rig, "/a/b", "", WIRE_EPHEMERAL);
    assert_null(state_rig_node(rig, "/a").data.data);
    assert_non_null(state_rig_node(rig, "/a/b").data.data);
    for (size_t step = 0; step < 4 * sizeof letters; step++) {
        const char *path = step % 2 ? "/a" : "/a/b", *data = letters + step / 2 % sizeof letters;
        assert_int_equal(CALL(WIRE_SET_DATA, path, .data = TEXT(data), .version = (int32_t)step / 2),
                         WIRE_OK);
        expect_slice(state_rig_node(rig, path).data, data);
    }
    CALL(WIRE_SET_DATA, "/a/b", .version = -1);
    assert_null(state_rig_node(rig, "/a/b").data.data);
    state_rig_free(rig);
}

static void expect_created(const struct state_rig *rig, const char *path)
{
    expect_slice(slice_from(buf_slice(&rig->reply), WIRE_LENGTH_BYTES), path);
}

static void sequence_numbers_count_children_ever_created_and_never_repeat(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/plain", "", WIRE_PERSISTENT);
    CALL(WIRE_DELETE, "/a/plain", );
    state_rig_create(rig, "/a/", "", WIRE_PERSISTENT_SEQUENTIAL);
    expect_created(rig, "/a/0000000001");

    state_import_child_history(rig->state, TEXT("/a"), 1, INT32_MAX - 1);
    state_rig_create(rig, "/a/x-", "", WIRE_EPHEMERAL_SEQUENTIAL);
    expect_created(rig, "/a/x-2147483646");
    assert_int_equal(state_rig_create(rig, "/a/plain", "", WIRE_PERSISTENT), WIRE_OK);
    assert_int_equal(state_rig_create(rig, "/a/y-", "", WIRE_EPHEMERAL_SEQUENTIAL), WIRE_BAD_ARGUMENTS);
    state_import_child_history(rig->state, TEXT("/a"), 1, INT32_MIN);
    assert_int_equal(state_rig_create(rig, "/a/y-", "", WIRE_EPHEMERAL_SEQUENTIAL), WIRE_BAD_ARGUMENTS);
    state_rig_free(rig);
}

static void a_version_wraps_and_passes_over_any(void **unused)
{
    (void)unused;
    static const int32_t steps[][2] = {{INT32_MAX, INT32_MIN}, {-2, 0}};
    struct state_rig *rig = state_rig_new();
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++) {
        struct state_node node = {.path = TEXT("/a"), .acl = STATE_OPEN_ACL, .stored.version = steps[i][0]};
        assert_int_equal(state_import_node(rig->state, NULL, &node, &(struct error){0}), 0);
        assert_int_equal(CALL(WIRE_SET_DATA, "/a", .version = steps[i][0]), WIRE_OK);
        assert_int_equal(state_rig_node(rig, "/a").stat.version, steps[i][1]);
    }
    state_rig_free(rig);
}

static void the_opcode_makes_a_container_alone_and_the_flags_do_in_a_multi(void **unused)
{
    (void)unused;
    static const struct {
        const char *name;
        int32_t opcode, flags;
        bool in_multi;
        enum state_node_kind kind;
    } cases[] = {
        {"create with the flag", WIRE_CREATE, WIRE_CONTAINER, false, STATE_PERSISTENT},
        {"createContainer, ephemeral", WIRE_CREATE_CONTAINER, WIRE_EPHEMERAL, false, STATE_CONTAINER},
        {"create with the flag, in a multi", WIRE_CREATE, WIRE_CONTAINER, true, STATE_CONTAINER},
        {"createContainer, ephemeral, in a multi", WIRE_CREATE_CONTAINER, WIRE_EPHEMERAL, true,
         STATE_EPHEMERAL},
        {"createTTL, persistent, in a multi", WIRE_CREATE_TTL, WIRE_PERSISTENT, true, STATE_PERSISTENT},
        {"createTTL in a multi", WIRE_CREATE_TTL, WIRE_TTL, true, STATE_TTL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_rig *rig = state_rig_new();
        struct wire_request request = PART(cases[i].opcode, "/a", .flags = cases[i].flags, .ttl_ms = 5);
        expect_in_case(cases[i].name,
                       cases[i].in_multi ? MULTI(WIRE_MULTI, request) : state_rig_call(rig, request),
                       WIRE_OK);
        struct state_node node = state_rig_node(rig, "/a");
        expect_in_case(cases[i].name, node.stored.kind, cases[i].kind);
        expect_in_case(cases[i].name, node.stat.ephemeral_owner != 0, cases[i].kind == STATE_EPHEMERAL);
        state_rig_free(rig);
    }
}

static void expect_part(struct reader *reply, int32_t opcode, enum wire_error error)
{
    struct wire_multi_header header = wire_read_multi_header(reply);
    assert_true(header.opcode == opcode && !header.done && header.error == error);
    if (opcode == WIRE_ERROR) {
        assert_int_equal(reader_i32(reply), error);
    }
}

static void expect_end(struct reader *reply)
{
    assert_true(wire_read_multi_header(reply).done && reader_done(reply));
}

static void a_multi_is_one_write_whose_parts_build_on_each_other(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    assert_int_equal(MULTI(WIRE_MULTI, PART(WIRE_CREATE, "/a", .flags = WIRE_CONTAINER),
                           PART(WIRE_CREATE, "/a/b", ), PART(WIRE_SET_DATA, "/a", .data = TEXT("x")),
                           PART(WIRE_CHECK, "/a", .version = 1), PART(WIRE_DELETE, "/a/b", )),
                     WIRE_OK);
    assert_string_equal(rig->events.data, "+/a +/a/b ~/a -/a/b ");
    assert_int_equal(state_zxid(rig->state), 2);
    struct reader reply = reader_of(buf_slice(&rig->reply));
    expect_part(&reply, WIRE_CREATE2, WIRE_OK);
    assert_true(slice_is(reader_sized(&reply), "/a") && wire_read_stat(&reply).czxid == 2);
    expect_part(&reply, WIRE_CREATE, WIRE_OK);
    assert_true(slice_is(reader_sized(&reply), "/a/b"));
    expect_part(&reply, WIRE_SET_DATA, WIRE_OK);
    assert_int_equal(wire_read_stat(&reply).child_count, 1);
    expect_part(&reply, WIRE_CHECK, WIRE_OK);
    expect_part(&reply, WIRE_DELETE, WIRE_OK);
    expect_end(&reply);
    state_rig_free(rig);
}

static void a_failed_multi_leaves_no_trace(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "old", WIRE_PERSISTENT);
    state_rig_create(rig, "/e", "", WIRE_EPHEMERAL);
    char *before = describe_state(rig->state, true);
    struct wire_request parts[] = {PART(WIRE_CREATE, "/a/s", .flags = WIRE_PERSISTENT_SEQUENTIAL),
                                   PART(WIRE_SET_DATA, "/a", .data = TEXT("new")),
                                   PART(WIRE_DELETE, "/e", ),
                                   PART(WIRE_CREATE, "/e", ),
                                   PART(WIRE_CHECK, "/a", ),
                                   PART(WIRE_DELETE, "/no", ),
                                   {0}};
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI, parts), WIRE_OK);
    assert_string_equal(rig->events.data, "");
    struct reader reply = reader_of(buf_slice(&rig->reply));
    for (int i = 0; i < 4; i++) {
        expect_part(&reply, WIRE_ERROR, WIRE_OK);
    }
    expect_part(&reply, WIRE_ERROR, WIRE_BAD_VERSION);
    expect_part(&reply, WIRE_ERROR, WIRE_RUNTIME_INCONSISTENCY);
    expect_end(&reply);

    const struct wire_request misfits[] = {
        PART(WIRE_SET_ACL, "/a", ), PART(WIRE_GET_DATA, "/a", ), PART(WIRE_CREATE, "/n", .flags = 9),
        PART(WIRE_CREATE, "/n", .acl = SLICE_LITERAL("\xff\xff\xff\xff")), PART(WIRE_CREATE, NULL, )};
    for (size_t i = 0; i < ARRAY_COUNT(misfits); i++) {
        parts[4] = misfits[i];
        assert_int_equal(state_rig_multi(rig, WIRE_MULTI, parts), WIRE_MARSHALLING_ERROR);
        assert_int_equal(rig->reply.len + rig->events.len, 0);
    }
    char *after = describe_state(rig->state, true);
    assert_string_equal(after, before);
    free(before);
    free(after);
    state_rig_free(rig);
}

static void the_parts_of_a_multi_read_fail_alone_and_its_reply_is_bounded(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    char *large = must_format("%*s", (int)MIB, "");
    state_rig_create(rig, "/zookeeper/quota/a", large, WIRE_PERSISTENT);
    assert_int_equal(
        MULTI(WIRE_MULTI_READ, PART(WIRE_GET_DATA, "/no", ), PART(WIRE_GET_CHILDREN, "/zookeeper/quota", )),
        WIRE_OK);
    struct reader reply = reader_of(buf_slice(&rig->reply));
    expect_part(&reply, WIRE_ERROR, WIRE_NO_NODE);
    expect_part(&reply, WIRE_GET_CHILDREN, WIRE_OK);
    assert_true(reader_i32(&reply) == 1 && slice_is(reader_sized(&reply), "a"));
    expect_end(&reply);
    assert_int_equal(MULTI(WIRE_MULTI_READ, PART(WIRE_DELETE, "/a", )), WIRE_MARSHALLING_ERROR);

    struct wire_request parts[STATE_MULTI_READ_BYTES_MAX / MIB + 1] = {0};
    for (size_t i = 0; i + 1 < ARRAY_COUNT(parts); i++) {
        parts[i] = (struct wire_request)PART(WIRE_GET_DATA, "/zookeeper/quota/a", );
    }
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI_READ, parts + 1), WIRE_OK);
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI_READ, parts), WIRE_MARSHALLING_ERROR);
    assert_int_equal(rig->reply.len, 0);
    free(large);
    state_rig_free(rig);
}

static void the_size_of_a_read_is_known_beforehand(void **unused)
{
    (void)unused;
    static const int32_t opcodes[] = {WIRE_EXISTS, WIRE_GET_DATA, WIRE_GET_CHILDREN2, WIRE_GET_ACL,
                                      WIRE_GET_EPHEMERALS};
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "some data", WIRE_PERSISTENT);
    state_rig_create(rig, "/a/b", "", WIRE_EPHEMERAL_SEQUENTIAL);
    state_rig_create(rig, "/a/c", "", WIRE_EPHEMERAL);
    for (size_t i = 0; i < ARRAY_COUNT(opcodes); i++) {
        struct wire_request request = PART(opcodes[i], "/a", );
        assert_int_equal(state_rig_call(rig, request), WIRE_OK);
        expect_in_case(wire_operation(opcodes[i])->name, state_read_size(rig->state, &rig->caller, &request),
                       rig->reply.len);
    }
    CALL(WIRE_GET_ALL_CHILDREN_NUMBER, "/", );
    assert_true(slice_equal(buf_slice(&rig->reply), SLICE_LITERAL("\0\0\0\6")));
    state_rig_free(rig);
}

static void a_czxid_check_tells_two_nodes_of_one_path_apart(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "", WIRE_PERSISTENT);
    struct wire_request parts[] = {PART(WIRE_CHECK_CZXID, "/a", .czxid = state_zxid(rig->state)),
                                   PART(WIRE_SET_DATA, "/a", .version = 0),
                                   {0}};
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI, parts), WIRE_OK);
    assert_int_equal(state_rig_node(rig, "/a").stat.version, 1);
    CALL(WIRE_DELETE, "/a", .version = 1);
    state_rig_create(rig, "/a", "", WIRE_EPHEMERAL);
    assert_int_equal(state_rig_multi(rig, WIRE_MULTI, parts), WIRE_OK);
    struct reader reply = reader_of(buf_slice(&rig->reply));
    assert_int_equal(wire_read_multi_header(&reply).error, WIRE_BAD_VERSION);
    assert_int_equal(state_rig_node(rig, "/a").stat.version, 0);
    state_rig_free(rig);
}

static void pages_of_children_are_in_order_and_leave_none_out(void **unused)
{
    (void)unused;
    enum { CHILDREN = 101, PAGE = 7 };
    struct state_rig *rig = state_rig_new();
    state_rig_create(rig, "/a", "", WIRE_PERSISTENT);
    for (int i = 0; i < CHILDREN; i++) {
        char *path = must_format("/a/%03d", i * 37 % CHILDREN);
        state_rig_create(rig, path, "", WIRE_PERSISTENT);
        free(path);
    }
    static const struct {
        const char *prefix;
        bool backwards;
        size_t first, total;
    } cases[] = {
        {"", false, 0, CHILDREN}, {"", true, 0, CHILDREN}, {"04", false, 40, 10}, {"04", true, 40, 10}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_page_request request = {slice_of_text(cases[i].prefix), SLICE_NULL, cases[i].backwards,
                                             PAGE};
        struct slice names[PAGE];
        size_t seen = 0;
        for (struct state_page page;
             (page = state_children_page(rig->state, TEXT("/a"), &request, names)).count;) {
            assert_int_equal(page.total, cases[i].total);
            assert_int_equal(page.offset, request.backwards ? page.total - seen - page.count : seen);
            for (size_t at = 0; at < page.count; at++) {
                char *name = must_format("%03zu", cases[i].first + page.offset + at);
                expect_slice(names[at], name);
                free(name);
            }
            seen += page.count;
            request.anchor = names[request.backwards ? 0 : page.count - 1];
        }
        assert_int_equal(seen, cases[i].total);
    }
    state_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_state_has_the_system_nodes),
        cmocka_unit_test(the_first_failing_check_wins_and_changes_nothing),
        cmocka_unit_test(each_write_moves_its_own_fields_of_the_stat),
        cmocka_unit_test(data_of_any_size_and_null_reads_back),
        cmocka_unit_test(sequence_numbers_count_children_ever_created_and_never_repeat),
        cmocka_unit_test(a_version_wraps_and_passes_over_any),
        cmocka_unit_test(the_opcode_makes_a_container_alone_and_the_flags_do_in_a_multi),
        cmocka_unit_test(a_multi_is_one_write_whose_parts_build_on_each_other),
        cmocka_unit_test(a_failed_multi_leaves_no_trace),
        cmocka_unit_test(the_parts_of_a_multi_read_fail_alone_and_its_reply_is_bounded),
        cmocka_unit_test(the_size_of_a_read_is_known_beforehand),
        cmocka_unit_test(a_czxid_check_tells_two_nodes_of_one_path_apart),
        cmocka_unit_test(pages_of_children_are_in_order_and_leave_none_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
