#include "support/expect.h"
#include "wire/path.h"
#include "wire/records.h"
#include "wire/tally.h"

static void paths_follow_zookeepers_rules(void **unused)
{
    (void)unused;
    static const struct {
        const char *name, *path;
        enum wire_path_fault fault;
    } cases[] = {
        {"the root", "/", WIRE_PATH_VALID},
        {"three dots are a name", "/a/...", WIRE_PATH_VALID},
        {"a leading dot", "/.a/b c", WIRE_PATH_VALID},
        {"U+00A0, U+D7FF, U+F900 and U+FFEF", "/\xc2\xa0\xed\x9f\xbf\xef\xa4\x80\xef\xbf\xaf",
         WIRE_PATH_VALID},
        {"null", NULL, WIRE_PATH_NOT_ABSOLUTE},
        {"empty", "", WIRE_PATH_NOT_ABSOLUTE},
        {"relative", "a/b", WIRE_PATH_NOT_ABSOLUTE},
        {"a trailing slash", "/a/", WIRE_PATH_TRAILING_SLASH},
        {"an empty name", "/a//b", WIRE_PATH_EMPTY_NAME},
        {"one dot", "/./a", WIRE_PATH_RELATIVE_NAME},
        {"two dots", "/a/..", WIRE_PATH_RELATIVE_NAME},
        {"U+001F", "/\x1f", WIRE_PATH_BAD_CHARACTER},
        {"U+007F", "/\x7f", WIRE_PATH_BAD_CHARACTER},
        {"U+009F", "/\xc2\x9f", WIRE_PATH_BAD_CHARACTER},
        {"U+D800", "/\xed\xa0\x80", WIRE_PATH_BAD_CHARACTER},
        {"U+F8FF", "/\xef\xa3\xbf", WIRE_PATH_BAD_CHARACTER},
        {"U+FFF0", "/\xef\xbf\xb0", WIRE_PATH_BAD_CHARACTER},
        {"above U+FFFF", "/\xf0\x9f\x98\x80", WIRE_PATH_BAD_CHARACTER},
        {"an overlong slash", "/a\xc0\xaf", WIRE_PATH_BAD_CHARACTER},
        {"a character cut short", "/\xe6\x97", WIRE_PATH_BAD_CHARACTER},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        expect_in_case(cases[i].name, wire_path_check(slice_of_text(cases[i].path), &(size_t){0}),
                       cases[i].fault);
    }
    size_t offset;
    assert_int_equal(wire_path_check(SLICE_LITERAL("/ab\0c"), &offset), WIRE_PATH_BAD_CHARACTER);
    assert_int_equal(offset, 3);
}

static void a_path_splits_at_its_last_slash(void **unused)
{
    (void)unused;
    static const struct {
        const char *path, *parent, *name;
    } cases[] = {{"/", "/", ""},    {"/a", "/", "a"},      {"/a/b", "/a", "b"},
                 {"/a/", "/a", ""}, {"/a//b", "/a/", "b"}, {"a", NULL, "a"}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct slice path = slice_of_text(cases[i].path);
        expect_in_case(cases[i].path, slice_is(wire_path_parent(path), cases[i].parent), true);
        expect_in_case(cases[i].path, slice_is(wire_path_name(path), cases[i].name), true);
    }
}

static void a_frame_is_taken_only_when_whole_and_within_the_limit(void **unused)
{
    (void)unused;
    const struct {
        const char *name;
        struct slice input;
        enum wire_framing framing;
        size_t left;
    } cases[] = {
        {"half a length", SLICE_LITERAL("\0\0"), WIRE_FRAME_PARTIAL, 2},
        {"half a payload", SLICE_LITERAL("\0\0\0\2x"), WIRE_FRAME_PARTIAL, 5},
        {"empty", SLICE_LITERAL("\0\0\0\0x"), WIRE_FRAME_WHOLE, 1},
        {"at the limit", SLICE_LITERAL("\0\0\0\3xyz"), WIRE_FRAME_WHOLE, 0},
        {"past the limit", SLICE_LITERAL("\0\0\0\4"), WIRE_FRAME_TOO_LONG, 4},
        {"negative", SLICE_LITERAL("\xff\xff\xff\xff"), WIRE_FRAME_TOO_LONG, 4},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct slice input = cases[i].input, payload;
        expect_in_case(cases[i].name, wire_take_frame(&input, 3, &payload), cases[i].framing);
        expect_in_case(cases[i].name, input.len, cases[i].left);
    }
}

static void the_read_only_byte_of_a_handshake_is_optional(void **unused)
{
    (void)unused;
    for (unsigned present = 0; present <= 1; present++) {
        struct wire_handshake sent = {
            77, 4000, -5, SLICE_LITERAL("0123456789abcdef"), present, .read_only = true};
        struct buf out = {0};
        wire_put_connect_reply(&out, &sent);
        assert_int_equal(out.len, WIRE_LENGTH_BYTES + 36 + present);
        wire_put_connect_request(&out, &sent);
        struct reader frames = reader_of(buf_slice(&out));
        struct reader reply = reader_of(reader_sized(&frames)), request = reader_of(reader_sized(&frames));
        assert_int_equal(wire_read_connect_reply(&reply).session_id, -5);
        struct wire_handshake got = wire_read_connect_request(&request);
        assert_true(reader_done(&reply) && reader_done(&request) && slice_equal(got.password, sent.password));
        assert_true(got.last_zxid == 77 && got.timeout_ms == 4000);
        assert_true(got.has_read_only == present && got.read_only == present);
        buf_free(&out);
    }
}

static void requests_have_the_protocols_layout_and_fail_when_cut(void **unused)
{
    (void)unused;
#define PATH "\0\0\0\2/a"
#define DATA "\0\0\0\1z"
#define ACL "\0\0\0\1\0\0\0\37\0\0\0\1s\xff\xff\xff\xff"
    const struct {
        int32_t opcode;
        struct slice body;
    } cases[] = {
        {WIRE_CREATE, SLICE_LITERAL(PATH DATA ACL "\0\0\0\3")},
        {WIRE_CREATE_TTL, SLICE_LITERAL(PATH DATA ACL "\0\0\0\3\0\0\0\0\0\0\0\6")},
        {WIRE_DELETE, SLICE_LITERAL(PATH "\0\0\0\4")},
        {WIRE_GET_DATA, SLICE_LITERAL(PATH "\1")},
        {WIRE_SET_DATA, SLICE_LITERAL(PATH DATA "\0\0\0\4")},
        {WIRE_SET_ACL, SLICE_LITERAL(PATH ACL "\0\0\0\4")},
        {WIRE_ADD_WATCH, SLICE_LITERAL(PATH "\0\0\0\5")},
        {WIRE_AUTH, SLICE_LITERAL("\0\0\0\0\0\0\0\2ip" DATA)},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        const char *name = wire_operation(cases[i].opcode)->name;
        struct wire_request request = {cases[i].opcode,
                                       SLICE_LITERAL("/a"),
                                       SLICE_LITERAL("z"),
                                       SLICE_LITERAL(ACL),
                                       SLICE_LITERAL("ip"),
                                       3,
                                       4,
                                       5,
                                       6,
                                       7,
                                       true,
                                       SLICE_NULL};
        struct buf out = {0};
        wire_put_request(&out, &request);
        expect_in_case(name, slice_equal(buf_slice(&out), cases[i].body), true);
        for (size_t length = 0; length <= cases[i].body.len; length++) {
            struct reader in = reader_of(slice_of(cases[i].body.data, length));
            wire_read_request(&in, cases[i].opcode, &request);
            expect_in_case(name, in.failed, length < cases[i].body.len);
        }
        out.len = 0;
        wire_put_request(&out, &request);
        expect_in_case(name, slice_equal(buf_slice(&out), cases[i].body), true);
        buf_free(&out);
    }
}

static void a_count_that_cannot_follow_fails(void **unused)
{
    (void)unused;
    struct reader in = reader_of(SLICE_LITERAL("\xff\xff\xff\xff\0\0\0\2xxxx\0\0\0\2xxx"));
    assert_int_equal(wire_read_count(&in, 4), -1);
    assert_int_equal(wire_read_count(&in, 4), 2);
    reader_take(&in, 4);
    assert_false(in.failed);
    assert_int_equal(wire_read_count(&in, 2), 0);
    assert_true(in.failed);
}

static void a_stat_and_an_event_have_the_protocols_layout(void **unused)
{
    (void)unused;
    struct buf out = {0};
    wire_put_stat(&out, &(struct wire_stat){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    assert_int_equal(out.len, WIRE_STAT_BYTES);
    static const size_t ends[] = {8, 16, 24, 32, 36, 40, 44, 52, 56, 60, 68};
    for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
        assert_int_equal(out.data[ends[i] - 1], i + 1);
    }
    struct reader in = reader_of(buf_slice(&out));
    struct wire_stat stat = wire_read_stat(&in);
    wire_put_stat(&out, &stat);
    assert_memory_equal(out.data, out.data + WIRE_STAT_BYTES, WIRE_STAT_BYTES);

    out.len = 0;
    wire_put_event(&out, 9, WIRE_NODE_DELETED, SLICE_LITERAL("/a"));
    assert_true(slice_equal(
        buf_slice(&out),
        SLICE_LITERAL("\0\0\0\36\xff\xff\xff\xff\0\0\0\0\0\0\0\11\0\0\0\0\0\0\0\2\0\0\0\3" PATH)));
    buf_free(&out);
}

static void internal_and_unknown_numbers_have_no_entry(void **unused)
{
    (void)unused;
    static const int32_t opcodes[] = {
        0, 10, WIRE_DELETE_CONTAINER, 108, WIRE_ERROR, WIRE_CREATE_SESSION, INT32_MIN};
    for (size_t i = 0; i < ARRAY_COUNT(opcodes); i++) {
        assert_null(wire_operation(opcodes[i]));
    }
    assert_int_equal(wire_operation(WIRE_CLOSE_SESSION)->route, WIRE_ROUTE_WRITE);
    assert_string_equal(wire_error_name(WIRE_NO_NODE), "NoNode");
    assert_string_equal(wire_error_name(1), "UnknownError");
    assert_string_equal(wire_error_name(INT32_MIN), "UnknownError");
}

static void bytes_hidden_at_either_end_of_an_interval_stay_hidden(void **unused)
{
    (void)unused;
    for (uint64_t shown_before = 0; shown_before <= 1; shown_before++) {
        for (uint64_t shown_after = 0; shown_after <= 1; shown_after++) {
            struct session_row then = {
                .id = 1, .age_ms = 9000, .total = {90, .bytes_in = shown_before * 900}};
            struct session_row now = {
                .id = 1, .age_ms = 10000, .total = {100, .bytes_in = shown_after * 1000}};
            session_list_since(&(struct session_list){&now, .count = 1},
                               &(struct session_list){&then, .count = 1}, 1000);
            assert_int_equal(now.recent.usage.requests, 10);
            assert_int_equal(now.recent.usage.bytes_in, shown_before * shown_after * 100);
            assert_int_equal(session_row_hides(&now, FIGURE_BYTES_IN), !(shown_before && shown_after));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_follow_zookeepers_rules),
        cmocka_unit_test(a_path_splits_at_its_last_slash),
        cmocka_unit_test(a_frame_is_taken_only_when_whole_and_within_the_limit),
        cmocka_unit_test(the_read_only_byte_of_a_handshake_is_optional),
        cmocka_unit_test(requests_have_the_protocols_layout_and_fail_when_cut),
        cmocka_unit_test(a_count_that_cannot_follow_fails),
        cmocka_unit_test(a_stat_and_an_event_have_the_protocols_layout),
        cmocka_unit_test(internal_and_unknown_numbers_have_no_entry),
        cmocka_unit_test(bytes_hidden_at_either_end_of_an_interval_stay_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
