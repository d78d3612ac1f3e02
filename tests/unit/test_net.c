#include "net/stream.h"
#include "support/net_rig.h"

#include <dlfcn.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Wraps the system's resolver to give a name several addresses: it spells them, joined by "+". */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req, struct addrinfo **pai)
{
    __typeof__(getaddrinfo) *resolve = dlsym(RTLD_NEXT, "getaddrinfo");
    const char *plus = name ? strchr(name, '+') : NULL;
    if (plus == NULL) {
        return resolve(name, service, req, pai);
    }
    char *first = must_format("%.*s", (int)(plus - name), name);
    assert_int_equal(resolve(first, service, req, pai), 0);
    free(first);
    return getaddrinfo(plus + 1, service, req, &(*pai)->ai_next);
}

/* Writes numbered bytes until the socket takes no more and a megabyte waits. Returns how many. */
static size_t flood(struct rig_end *end, size_t written)
{
    uint8_t bytes[251 * 400];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i % 251);
    }
    for (; net_backlog(end->stream) < MIB; written += sizeof bytes) {
        net_write(end->stream, slice_of(bytes, sizeof bytes));
        assert_int_equal(end->stream->failure, 0);
    }
    return written;
}

static void expect_flood(const struct rig_end *end, size_t count)
{
    assert_int_equal(end->received.len, count);
    size_t good = 0;
    while (good < count && end->received.data[good] == good % 251) {
        good++;
    }
    assert_int_equal(good, count);
}

static void finish(struct rig_end *end)
{
    net_finish(end->stream);
    end->stream = NULL;
}

static void abort_connection(struct rig_end *end)
{
    setsockopt(end->stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    rig_reset(end);
}

static void small_writes_go_out_at_once(void **state)
{
    struct rig *rig = *state;
    rig_connect(rig);
    net_write(rig->client.stream, SLICE_LITERAL("x"));
    assert_null(rig->client.stream->backlog.buf.data);
    RIG_RUN_UNTIL(rig, rig->server.reads == 1);
    rig_pass(rig, &rig->server, &rig->client);
    assert_int_equal(rig->client.drains + rig->server.drains, 0);

    const struct net_stream *streams[] = {rig->client.stream, rig->server.stream};
    for (size_t i = 0; i < ARRAY_COUNT(streams); i++) {
        int on = 0;
        getsockopt(streams[i]->fd, IPPROTO_TCP, TCP_NODELAY, &on, &(socklen_t){sizeof on});
        assert_true(on);
        assert_string_equal(net_remote_address(streams[i]), "127.0.0.1");
    }
    assert_int_equal(net_remote_port(rig->client.stream), net_listener_port(rig->listener));
    rig_expect_rest(rig);
}

static void a_backlog_keeps_order_and_is_released(void **state)
{
    struct rig *rig = *state;
    rig->server.pause_when_opened = true;
    rig_connect(rig);
    size_t written = flood(&rig->client, 0);
    rig_expect_rest(rig);
    assert_int_equal(rig->server.reads, 0);

    net_set_reading(rig->server.stream, true);
    while (written < 16 * MIB) {
        written = flood(&rig->client, written);
        size_t before = rig->server.received.len;
        unsigned reads = rig->server.reads;
        rig_turn(rig, "the flood");
        assert_in_range(rig->server.reads - reads, 0, 1);
        assert_in_range(rig->server.received.len - before, 0, NET_READ_BYTES + TLS_CARRY_BYTES);
    }
    written = flood(&rig->client, written);
    rig->client.drains = 0;
    RIG_RUN_UNTIL(rig, rig->client.drains && rig->server.received.len >= written);
    expect_flood(&rig->server, written);
    assert_int_equal(rig->client.drains, 1);
    assert_null(rig->client.stream->backlog.buf.data);
}

static void writes_before_opening_wait(void **state)
{
    struct rig *rig = *state;
    rig->server.pause_when_opened = true;
    rig_listen(rig, "127.0.0.1");
    rig_dial(rig, "127.0.0.1");
    net_write(rig->client.stream, SLICE_LITERAL("early"));
    assert_int_equal(net_backlog(rig->client.stream), 5);
    RIG_RUN_UNTIL(rig, rig->server.opens && rig->client.drains);
    rig_expect_rest(rig);
    assert_int_equal(rig->server.reads, 0);
    net_set_reading(rig->server.stream, true);
    RIG_RUN_UNTIL(rig, slice_is(buf_slice(&rig->server.received), "early"));
}

static void a_half_closed_stream_can_still_answer(void **state)
{
    struct rig *rig = *state;
    rig_connect(rig);
    net_write(rig->client.stream, SLICE_LITERAL("ruok"));
    shutdown(rig->client.stream->fd, SHUT_WR);
    RIG_RUN_UNTIL(rig, rig->server.finishes);
    assert_true(slice_is(buf_slice(&rig->server.received), "ruok"));
    rig_expect_rest(rig);
    size_t written = flood(&rig->server, 0);
    finish(&rig->server);
    RIG_RUN_UNTIL(rig, rig->client.finishes);
    expect_flood(&rig->client, written);
    assert_true(list_empty(&rig->net->lingering));
}

static void unread_input_does_not_destroy_the_last_reply(void **state)
{
    struct rig *rig = *state;
    rig->server.pause_when_opened = true;
    rig_connect(rig);
    flood(&rig->client, 0);
    size_t written = flood(&rig->server, 0);
    finish(&rig->server);
    RIG_RUN_UNTIL(rig, rig->client.finishes && rig->client.drains);
    expect_flood(&rig->client, written);
    finish(&rig->client);
    RIG_RUN_UNTIL(rig, list_empty(&rig->net->lingering));
}

static void a_reset_is_noticed_while_paused(void **state)
{
    struct rig *rig = *state;
    rig->server.pause_when_opened = true;
    rig_connect(rig);
    net_write(rig->client.stream, SLICE_LITERAL("unread"));
    assert_int_equal(send(rig->client.stream->fd, "!", 1, MSG_OOB), 1);
    rig_expect_rest(rig);
    assert_int_equal(rig->server.failures, 0);
    abort_connection(&rig->client);
    RIG_RUN_UNTIL(rig, rig->server.failures);
    expect_contains(rig->server.why, "reset");
    assert_int_equal(rig->server.reads, 0);
    rig_expect_rest(rig);
}

static void an_orderly_close_waits_while_paused(void **state)
{
    struct rig *rig = *state;
    rig->server.pause_when_opened = true;
    rig_connect(rig);
    net_write(rig->client.stream, SLICE_LITERAL("last"));
    finish(&rig->client);
    rig_expect_rest(rig);
    assert_int_equal(rig->server.reads + rig->server.finishes + rig->server.failures, 0);
    net_set_reading(rig->server.stream, true);
    RIG_RUN_UNTIL(rig, rig->server.finishes);
    assert_true(slice_is(buf_slice(&rig->server.received), "last"));
}

/* SIGPIPE is not ignored here, so it would end the program. */
static void writing_to_a_dead_stream_fails_later_and_loses_no_input(void **state)
{
    struct rig *rig = *state;
    rig_connect(rig);
    net_write(rig->server.stream, SLICE_LITERAL("goodbye"));
    abort_connection(&rig->server);
    while (rig->client.stream->failure == 0) {
        net_write(rig->client.stream, SLICE_LITERAL("hello"));
    }
    assert_int_equal(rig->client.failures, 0);
    RIG_RUN_UNTIL(rig, rig->client.failures);
    assert_true(slice_is(buf_slice(&rig->client.received), "goodbye"));
    assert_int_equal(net_backlog(rig->client.stream), 0);
}

static void a_write_after_the_other_side_closed_raises_no_signal(void **state)
{
    struct rig *rig = *state;
    rig_connect(rig);
    rig_reset(&rig->server);
    RIG_RUN_UNTIL(rig, rig->client.finishes);
    while (rig->client.stream->failure == 0) {
        net_write(rig->client.stream, SLICE_LITERAL("hello"));
    }
    RIG_RUN_UNTIL(rig, rig->client.failures);
    expect_contains(rig->client.why, "broken pipe");
}

static void a_handler_may_close_its_stream(void **state)
{
    struct rig *rig = *state;
    rig->server.close_when_received = true;
    rig_connect(rig);
    net_write(rig->client.stream, SLICE_LITERAL("one"));
    finish(&rig->client);
    RIG_RUN_UNTIL(rig, rig->server.reads && list_empty(&rig->net->lingering));
    assert_int_equal(rig->server.finishes + rig->server.failures, 0);
}

static void a_deaf_reader_is_given_up(void **state)
{
    struct rig *rig = *state;
    rig->client.pause_when_opened = true;
    rig_connect(rig);
    flood(&rig->server, 0);
    uint64_t start_ms = uv_now(&rig->loop);
    finish(&rig->server);
    RIG_RUN_UNTIL(rig, list_empty(&rig->net->lingering));
    assert_true(uv_now(&rig->loop) - start_ms >= 2000);
}

static void shutdown_does_not_wait_for_lingerers(void **state)
{
    struct rig *rig = *state;
    rig_connect(rig);
    finish(&rig->server);
    assert_false(list_empty(&rig->net->lingering));
    net_close_lingering(rig->net);
    assert_true(list_empty(&rig->net->lingering));
}

static void every_interface_and_every_address_are_tried(void **state)
{
    static const struct {
        const char *listen, *dial;
    } cases[] = {
        {NULL, "127.0.0.1"},
        {"127.0.0.1", "localhost"},
        {"127.0.0.1", "::1+127.0.0.2+127.0.0.1+127.0.0.3"},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        rig_listen(rig, cases[i].listen);
        rig_dial(rig, cases[i].dial);
        RIG_RUN_UNTIL(rig, rig->server.opens && rig->client.opens);
        assert_string_equal(net_remote_address(rig->server.stream), "127.0.0.1");
        rig_reset(&rig->server);
        rig_reset(&rig->client);
    }
}

static void failures_to_connect_come_from_the_loop(void **state)
{
    /* The resolver refuses an empty label without asking anyone. */
    static const char *const cases[][2] = {{"127.0.0.2", "refused"}, {"no..name", "does not resolve"}};
    struct rig *rig = *state;
    rig_listen(rig, "127.0.0.1");
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        rig_dial(rig, cases[i][0]);
        assert_int_equal(!list_empty(&rig->net->queries), i); /* a number needs no resolver thread */
        assert_int_equal(rig->client.failures, 0);
        RIG_RUN_UNTIL(rig, rig->client.failures);
        expect_contains(rig->client.why, cases[i][1]);
        rig_reset(&rig->client);
    }
}

static void closing_while_resolving_is_safe(void **state)
{
    struct rig *rig = *state;
    rig_listen(rig, "127.0.0.1");
    for (int i = 0; i < 50; i++) {
        rig_dial(rig, "localhost");
        rig_reset(&rig->client);
    }
    rig_dial(rig, "localhost");
    RIG_RUN_UNTIL(rig, rig->server.opens && rig->client.opens);
    assert_int_equal(rig->accepts, 1);
    assert_int_equal(rig->client.opens + rig->client.failures, 1);
}

static void a_port_is_refused_while_taken_and_free_right_after(void **state)
{
    struct rig *rig = *state;
    struct error err;
    rig_connect(rig);
    uint16_t port = net_listener_port(rig->listener);
    assert_null(net_listen(rig->net, "127.0.0.1", port, NULL, NULL, NULL, &err));
    assert_int_equal(err.code, EADDRINUSE);
    expect_contains(err.text, "of 127.0.0.1");
    rig_reset(&rig->server);
    net_listener_close(rig->listener);
    rig->listener = net_listen(rig->net, "127.0.0.1", port, NULL, NULL, NULL, &err);
    assert_non_null(rig->listener);
}

static void count_starvation(void *arg)
{
    ((struct rig *)arg)->starvations++;
}

/* Leaves a connection waiting to be accepted, and `spare` descriptors to do it with. */
static struct rlimit starve(struct rig *rig, struct rig_end *late, unsigned reserve, int spare)
{
    rig_connect(rig);
    net_listener_set_admission(rig->listener,
                               (struct net_admission){.reserve = reserve, .starved = count_starvation});
    late->stream =
        net_connect(rig->net, "127.0.0.1", net_listener_port(rig->listener), NULL, &rig_handlers, late);
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    struct rlimit tight = {(rlim_t)(late->stream->fd + 1 + spare), before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &tight), 0);
    RIG_RUN_UNTIL(rig, rig->starvations);
    rig_expect_rest(rig);
    rig_pass(rig, &rig->client, &rig->server);
    assert_int_equal(rig->accepts, 1);
    return before;
}

static void without_descriptors_accepting_waits(void **state)
{
    struct rig *rig = *state;
    struct rig_end late = {0};
    struct rlimit before = starve(rig, &late, 0, 0);
    setrlimit(RLIMIT_NOFILE, &before);
    RIG_RUN_UNTIL(rig, rig->accepts == 2);
    rig_reset(&late);
}

static void the_last_descriptors_are_kept_for_others(void **state)
{
    struct rig *rig = *state;
    struct rig_end late = {0};
    struct rlimit before = starve(rig, &late, 2, 2);
    RIG_RUN_UNTIL(rig, late.finishes);
    int spare[] = {dup(STDERR_FILENO), dup(STDERR_FILENO)};
    setrlimit(RLIMIT_NOFILE, &before);
    assert_true(close(spare[0]) == 0 && close(spare[1]) == 0);
    rig_reset(&late);
}

static int set_up_tls(void **state)
{
    rig_set_up(state);
    struct rig *rig = *state;
    rig->server_tls = rig_tls((struct net_tls_options){.key_store.location = "server.pem",
                                                       .trust_store.location = "authority.pem"});
    rig->client_tls = rig_tls((struct net_tls_options){.key_store.location = "client.pem",
                                                       .trust_store.location = "authority.pem"});
    return 0;
}

#define PLAIN(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)
#define WITH_TLS_TOO(test)                                                                                   \
    PLAIN(test), ((struct CMUnitTest){#test "_with_tls", test, set_up_tls, rig_tear_down, NULL})

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TLS_TOO(small_writes_go_out_at_once),
        WITH_TLS_TOO(a_backlog_keeps_order_and_is_released),
        WITH_TLS_TOO(writes_before_opening_wait),
        WITH_TLS_TOO(a_half_closed_stream_can_still_answer),
        WITH_TLS_TOO(unread_input_does_not_destroy_the_last_reply),
        WITH_TLS_TOO(a_reset_is_noticed_while_paused),
        WITH_TLS_TOO(an_orderly_close_waits_while_paused),
        WITH_TLS_TOO(writing_to_a_dead_stream_fails_later_and_loses_no_input),
        WITH_TLS_TOO(a_write_after_the_other_side_closed_raises_no_signal),
        WITH_TLS_TOO(a_handler_may_close_its_stream),
        PLAIN(every_interface_and_every_address_are_tried),
        WITH_TLS_TOO(failures_to_connect_come_from_the_loop),
        WITH_TLS_TOO(closing_while_resolving_is_safe),
        PLAIN(a_deaf_reader_is_given_up),
        PLAIN(shutdown_does_not_wait_for_lingerers),
        PLAIN(a_port_is_refused_while_taken_and_free_right_after),
        PLAIN(without_descriptors_accepting_waits),
        PLAIN(the_last_descriptors_are_kept_for_others),
    };
    rig_enter_folder(SOURCE_DIR "/tests/unit/tls_files.py", "");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
