/* The client's timing, bounds and refusals, on a made-up clock. tests/client has it on real servers. */
#include "base/random.h"
#include "client/session.h"
#include "support/client_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SESSION = 7, TIMEOUT_MS = 9000, LEASE_MS = 7500 };

static struct client_rig rig;
static struct buf heard;

static void note_event(void *arg, const pdk_event *event)
{
    (void)arg;
    buf_printf(&heard, "%s;",
               event->type == PDK_EVENT_STATE           ? pdk_state_name(event->state)
               : event->type == PDK_EVENT_TIMER         ? "timer"
               : event->type == PDK_EVENT_WATCH_REMOVED ? "removed"
                                                        : event->path);
}

static void note_result(void *arg, const pdk_result *result)
{
    (void)arg;
    buf_printf(&heard, "%s;", pdk_status_name(result->status));
}

static void expect_heard(const char *text)
{
    assert_string_equal(heard.len ? (const char *)heard.data : "", text);
    heard.len = 0;
}

static pdk_watcher *connect_to(const char *servers)
{
    pdk_options options = pdk_options_of(servers);
    pdk_watcher *listener;
    client_rig_open(&rig, &options);
    assert_int_equal(pdk_listener_new(rig.handle, note_event, NULL, &listener), PDK_OK);
    client_rig_greet(&rig, SESSION, TIMEOUT_MS);
    expect_heard("connected;");
    return listener;
}

static int close_rig(void **state)
{
    (void)state;
    client_rig_close(&rig);
    buf_free(&heard);
    return 0;
}

static void submit(pdk_op op)
{
    assert_int_equal(pdk_submit(rig.handle, &op, PDK_FOREVER, note_result, NULL), PDK_OK);
    client_rig_turn(&rig, 0);
}

/* Takes the next request that the client wrote, and returns its xid. */
static int32_t expect_sent(int32_t opcode)
{
    struct slice input = buf_slice(&rig.sent), payload;
    assert_int_equal(wire_take_frame(&input, MIB, &payload), WIRE_FRAME_WHOLE);
    struct reader in = reader_of(payload);
    int32_t xid = reader_i32(&in);
    assert_int_equal(reader_i32(&in), opcode);
    buf_drop_front(&rig.sent, rig.sent.len - input.len);
    return xid;
}

/* A byte at a time, so that framing is tried at every split. */
static void receive(struct buf *bytes)
{
    for (size_t i = 0; i < bytes->len; i++) {
        client_rig_receive(&rig, slice_of(bytes->data + i, 1));
    }
    buf_free(bytes);
}

static void answer(int32_t xid, int32_t code)
{
    struct buf out = {0};
    buf_end_sized(&out, wire_begin_reply(&out, (struct wire_reply_header){xid, 42, code}));
    receive(&out);
}

static void pings_at_a_third_and_counts_the_session_alive_from_the_ping(void **state)
{
    (void)state;
    connect_to("a");
    assert_int_equal(rig.due_ms, rig.now_ms + TIMEOUT_MS / 3);
    client_rig_turn(&rig, TIMEOUT_MS / 3);
    int64_t pinged_ms = rig.now_ms;
    client_rig_turn(&rig, 500);
    answer(expect_sent(WIRE_PING), WIRE_OK);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), pinged_ms + LEASE_MS);
    assert_int_equal(pdk_last_zxid(rig.handle), 42);
}

static void only_a_sync_promises_the_whole_timeout(void **state)
{
    (void)state;
    connect_to("a");
    client_rig_drop(&rig);
    client_rig_greet(&rig, SESSION, 30000);
    client_rig_turn(&rig, 9000);
    submit(pdk_op_of(PDK_OP_EXISTS, "/a"));
    answer(expect_sent(WIRE_EXISTS), WIRE_NO_NODE);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), rig.now_ms + 21500);
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), rig.now_ms + 30000);
    assert_int_equal(client_sure_until(rig.handle, SESSION), rig.now_ms + 20000);
}

static void pings_go_on_behind_slow_replies(void **state)
{
    (void)state;
    connect_to("a");
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    client_rig_turn(&rig, TIMEOUT_MS / 3);
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    client_rig_turn(&rig, TIMEOUT_MS / 3);
    answer(expect_sent(WIRE_PING), WIRE_OK);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), rig.now_ms - TIMEOUT_MS / 3 + LEASE_MS);
    answer(expect_sent(WIRE_PING), WIRE_OK);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), rig.now_ms + LEASE_MS);
    expect_heard("Ok;");
}

/* The second ping's time is only known to be a third of the timeout after the first's. */
static void alive_until_moves_back_only_with_a_shorter_timeout(void **state)
{
    (void)state;
    connect_to("a");
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    client_rig_turn(&rig, TIMEOUT_MS / 3);
    client_rig_turn(&rig, TIMEOUT_MS / 4);
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    client_rig_turn(&rig, TIMEOUT_MS / 4);
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    int64_t last_request_ms = rig.now_ms;
    client_rig_turn(&rig, TIMEOUT_MS / 3);
    answer(expect_sent(WIRE_PING), WIRE_OK);
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    answer(expect_sent(WIRE_PING), WIRE_OK);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), last_request_ms + TIMEOUT_MS);

    client_rig_drop(&rig);
    client_rig_greet(&rig, SESSION, TIMEOUT_MS / 9);
    assert_int_equal(pdk_session_alive_until(rig.handle, SESSION), rig.now_ms + TIMEOUT_MS / 9);
}

static void silence_suspends_and_then_loses_the_session(void **state)
{
    (void)state;
    connect_to("a");
    client_rig_turn(&rig, 2 * TIMEOUT_MS / 3 - 1);
    struct buf event = {0}; /* It does not show that the server hears us. */
    wire_put_event(&event, 1, WIRE_NODE_CREATED, SLICE_LITERAL("/x"));
    receive(&event);
    expect_heard("");
    client_rig_turn(&rig, 1);
    expect_heard("suspended;");

    submit(pdk_op_of(PDK_OP_SET, "/for-the-old-session"));
    submit(pdk_op_of(PDK_OP_SYNC, "/"));
    client_rig_turn(&rig, TIMEOUT_MS - 1);
    expect_heard("");
    client_rig_turn(&rig, 1);
    expect_heard("lost;SessionLost;");
    client_rig_greet(&rig, SESSION + 1, TIMEOUT_MS);
    answer(expect_sent(WIRE_SYNC), WIRE_OK);
    expect_heard("reconnected;Ok;");
}

static void reads_are_sent_again_in_order_and_writes_are_not(void **state)
{
    (void)state;
    connect_to("a");
    submit(pdk_op_of(PDK_OP_GET, "/a"));
    submit(pdk_op_of(PDK_OP_DELETE, "/a"));
    submit(pdk_op_of(PDK_OP_EXISTS, "/a"));
    client_rig_drop(&rig);
    expect_heard("suspended;OutcomeUnknown;");
    submit(pdk_op_of(PDK_OP_SET, "/a"));
    client_rig_greet(&rig, SESSION, TIMEOUT_MS);
    expect_sent(WIRE_GET_DATA);
    expect_sent(WIRE_EXISTS);
    expect_sent(WIRE_SET_DATA);
    assert_int_equal(rig.sent.len, 0);
}

static void every_server_is_tried_before_backing_off(void **state)
{
    (void)state;
    connect_to("a,b,c");
    client_rig_turn(&rig, 2000);
    size_t server = rig.client->link.server;
    client_rig_drop(&rig);
    for (int64_t most_ms = 20; most_ms < 3000; most_ms *= 2) {
        for (int i = 0; i < 3; i++) {
            assert_int_equal(rig.client->link.phase, LINK_DIALING);
            assert_int_equal(rig.client->link.server, ++server % 3);
            client_rig_drop(&rig);
        }
        assert_in_range(rig.due_ms - rig.now_ms, MIN(most_ms, 1000) / 2, MIN(most_ms, 1000));
        client_rig_turn(&rig, rig.due_ms - rig.now_ms);
    }
}

static void a_late_reply_sets_no_watch(void **state)
{
    (void)state;
    pdk_op op = pdk_op_of(PDK_OP_EXISTS, "/a");
    op.watcher = connect_to("a");
    assert_int_equal(pdk_submit(rig.handle, &op, rig.now_ms + 10, note_result, NULL), PDK_OK);
    client_rig_turn(&rig, 0);
    client_rig_turn(&rig, 10);
    answer(expect_sent(WIRE_EXISTS), WIRE_NO_NODE);
    expect_sent(WIRE_REMOVE_WATCHES);
    struct buf event = {0};
    wire_put_event(&event, 1, WIRE_NODE_CREATED, SLICE_LITERAL("/a"));
    receive(&event);
    expect_heard("Timeout;");
}

static void a_server_that_wants_auth_is_reported(void **state)
{
    (void)state;
    connect_to("a");
    submit(pdk_op_of(PDK_OP_GET, "/a"));
    answer(expect_sent(WIRE_GET_DATA), WIRE_SESSION_CLOSED_REQUIRE_AUTH);
    expect_heard("auth failed;AuthRequired;suspended;");
}

static void a_timer_replaces_the_one_before(void **state)
{
    (void)state;
    pdk_watcher *watcher = connect_to("a");
    pdk_watcher_set_timer(watcher, rig.now_ms + 10);
    pdk_watcher_set_timer(watcher, rig.now_ms + 20);
    client_rig_turn(&rig, 19);
    expect_heard("");
    client_rig_turn(&rig, 1);
    expect_heard("timer;");
    pdk_watcher_set_timer(watcher, rig.now_ms + 10);
    pdk_watcher_set_timer(watcher, PDK_FOREVER);
    client_rig_turn(&rig, 100);
    expect_heard("");
}

static void count_event(void *arg, const pdk_event *event)
{
    ((size_t *)arg)[event->type == PDK_EVENT_WATCH_REMOVED]++;
}

static void a_watcher_that_falls_behind_is_told(void **state)
{
    (void)state;
    connect_to("a");
    size_t counts[2] = {0};
    pdk_op op = pdk_op_of(PDK_OP_ADD_WATCH, "/");
    op.watch = PDK_WATCH_RECURSIVE;
    assert_int_equal(pdk_watcher_new(rig.handle, count_event, counts, &op.watcher), PDK_OK);
    submit(op);
    answer(expect_sent(WIRE_ADD_WATCH), WIRE_OK);
    struct buf path = {0}, event = {0};
    buf_printf(&path, "/%0*d", (int)MIB, 0);
    wire_put_event(&event, 1, WIRE_NODE_CREATED, buf_slice(&path));
    for (int i = 0; i < 70; i++) {
        client_session_received(rig.client, buf_slice(&event), rig.now_ms);
    }
    client_rig_turn(&rig, 0);
    assert_int_equal(counts[0], 63);
    assert_int_equal(counts[1], 1);
    buf_free(&path);
    buf_free(&event);
}

static void the_queue_has_a_bound(void **state)
{
    (void)state;
    connect_to("a");
    client_rig_drop(&rig);
    pdk_op op = pdk_op_of(PDK_OP_SYNC, "/");
    size_t accepted = 0;
    while (pdk_submit(rig.handle, &op, PDK_FOREVER, NULL, NULL) == PDK_OK) {
        accepted++;
    }
    assert_int_equal(accepted, 262144);
    assert_string_equal(pdk_error(), "sync /: too many calls are waiting already");
}

static void bad_ops_are_refused_with_the_cause(void **state)
{
    (void)state;
    pdk_watcher *watcher = connect_to("a");
    pdk_op read = pdk_op_of(PDK_OP_GET, "/a");
    const struct {
        pdk_op op;
        const char *error;
    } cases[] = {
        {{.kind = PDK_OP_GET}, "get: the path must start with /"},
        {{.kind = PDK_OP_GET, .path = "a"}, "get a: the path must start with /"},
        {{.kind = PDK_OP_CREATE, .path = "/a/"}, "create /a/: the path must not end with /"},
        {{.kind = PDK_OP_CREATE, .path = "/a//", .flags = PDK_SEQUENTIAL}, "an empty name, at byte 3"},
        {{.kind = PDK_OP_DELETE, .path = "/a/../b"}, ". or .. for a name"},
        {{.kind = PDK_OP_CREATE, .path = "/a", .flags = PDK_CONTAINER | PDK_EPHEMERAL}, "a container cannot"},
        {{.kind = PDK_OP_CREATE, .path = "/a", .flags = PDK_EPHEMERAL, .ttl_ms = 1}, "cannot have a TTL"},
        {{.kind = PDK_OP_CREATE, .path = "/a", .ttl_ms = -1}, "the TTL must be from 1"},
        {{.kind = PDK_OP_CREATE, .path = "/a", .flags = PDK_RECURSIVE}, "flags 0x20 do not apply"},
        {{.kind = PDK_OP_SET, .path = "/a", .data_len = 1}, "the data is NULL"},
        {{.kind = PDK_OP_SET, .path = "/a", .watcher = watcher}, "it takes no watcher"},
        {{.kind = PDK_OP_SET_ACL, .path = "/a"}, "the ACL is empty"},
        {{.kind = PDK_OP_ADD_WATCH, .path = "/a", .watcher = watcher}, "persistent or recursive"},
        {{.kind = PDK_OP_MULTI, .ops = &read, .op_count = 1}, "multi: part 0: get /a: it cannot be a part"},
        {{.kind = PDK_OP_AUTH}, "it needs a scheme"},
        {{.kind = PDK_OP_RECONFIG, .members = "", .leaving = "1"}, "either members"},
        {{.kind = (pdk_op_kind)31}, "op kind 31 is unknown"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        pdk_op op = cases[i].op;
        op.size = sizeof op;
        if (pdk_call(rig.handle, &op, 0, NULL) != PDK_INVALID || !strstr(pdk_error(), cases[i].error)) {
            fail_msg("wanted \"%s\", got \"%s\"", cases[i].error, pdk_error());
        }
    }
    assert_int_equal(pdk_call(rig.handle, NULL, 0, NULL), PDK_INVALID);
    assert_int_equal(pdk_call(NULL, &read, 0, NULL), PDK_INVALID);
    assert_int_equal(pdk_call(rig.handle, &(pdk_op){.kind = PDK_OP_GET, .path = "/"}, 0, NULL), PDK_INVALID);
}

static void ops_from_a_newer_header_work_unless_they_use_it(void **state)
{
    (void)state;
    connect_to("a");
    struct {
        pdk_op op;
        int64_t added;
    } parts[] = {{pdk_op_of(PDK_OP_CHECK, "/a"), 0}, {pdk_op_of(PDK_OP_CHECK, "/b"), 0}};
    parts[0].op.size = parts[1].op.size = sizeof parts[0];
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = &parts[0].op;
    multi.op_count = 2;
    submit(multi);
    assert_non_null(memmem(rig.sent.data, rig.sent.len, "/b", 2));
    parts[1].added = 1;
    assert_int_equal(pdk_submit(rig.handle, &multi, PDK_FOREVER, NULL, NULL), PDK_INVALID);
    assert_non_null(strstr(pdk_error(), "needs a newer libpaddock"));
}

static void connect_strings(void **state)
{
    (void)state;
    static const struct {
        const char *text, *server, *chroot; /* no server: refused */
    } cases[] = {
        {"zk", "zk:2181", ""},
        {"zk:1/", "zk:1", ""},
        {" zk:65535 , /a/b\r\n", "zk:65535", "/a/b"},
        {"[::1]:2182/a", "[::1]:2182", "/a"},
        {"[::1]", "[::1]:2181", ""},
        {.text = ""},
        {.text = "/a"},
        {.text = "zk:0"},
        {.text = "zk:65536"},
        {.text = "zk:"},
        {.text = "zk:21x"},
        {.text = "::1"},
        {.text = "[::1"},
        {.text = "a:1 b:2"},
        {.text = "zk/a/"},
        {.text = "zk://a"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        pdk_options options = pdk_options_of(cases[i].text);
        struct settings settings = {0};
        if (client_settings_read(&settings, &options, &(uint64_t){1}) !=
            (cases[i].server ? PDK_OK : PDK_INVALID)) {
            fail_msg("\"%s\": %s", cases[i].text, pdk_error());
        }
        if (cases[i].server) {
            assert_int_equal(settings.server_count, 1);
            assert_string_equal(settings.servers[0].name, cases[i].server);
            assert_string_equal(settings.chroot, cases[i].chroot);
        }
        client_settings_free(&settings);
    }
}

static void the_first_alarm_is_the_earliest(void **state)
{
    (void)state;
    struct alarms alarms = {0};
    struct alarm each[50] = {0};
    int64_t set_ms[ARRAY_COUNT(each)] = {0};
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        size_t i = alarms.first && step % 3 == 0 ? (size_t)(alarms.first - each)
                                                 : random_below(&random, ARRAY_COUNT(each));
        set_ms[i] = step % 4 ? 1 + (int64_t)random_below(&random, 100) : 0;
        client_alarm_set(&alarms, &each[i], set_ms[i] ? set_ms[i] : INT64_MAX);
        int64_t earliest_ms = INT64_MAX;
        for (size_t j = 0; j < ARRAY_COUNT(each); j++) {
            earliest_ms = set_ms[j] ? MIN(earliest_ms, set_ms[j]) : earliest_ms;
        }
        assert_int_equal(alarms.first ? alarms.first->at_ms : INT64_MAX, earliest_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(pings_at_a_third_and_counts_the_session_alive_from_the_ping, close_rig),
        cmocka_unit_test_teardown(only_a_sync_promises_the_whole_timeout, close_rig),
        cmocka_unit_test_teardown(pings_go_on_behind_slow_replies, close_rig),
        cmocka_unit_test_teardown(alive_until_moves_back_only_with_a_shorter_timeout, close_rig),
        cmocka_unit_test_teardown(silence_suspends_and_then_loses_the_session, close_rig),
        cmocka_unit_test_teardown(reads_are_sent_again_in_order_and_writes_are_not, close_rig),
        cmocka_unit_test_teardown(every_server_is_tried_before_backing_off, close_rig),
        cmocka_unit_test_teardown(a_late_reply_sets_no_watch, close_rig),
        cmocka_unit_test_teardown(a_server_that_wants_auth_is_reported, close_rig),
        cmocka_unit_test_teardown(a_timer_replaces_the_one_before, close_rig),
        cmocka_unit_test_teardown(a_watcher_that_falls_behind_is_told, close_rig),
        cmocka_unit_test_teardown(the_queue_has_a_bound, close_rig),
        cmocka_unit_test_teardown(bad_ops_are_refused_with_the_cause, close_rig),
        cmocka_unit_test_teardown(ops_from_a_newer_header_work_unless_they_use_it, close_rig),
        cmocka_unit_test(connect_strings),
        cmocka_unit_test(the_first_alarm_is_the_earliest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
