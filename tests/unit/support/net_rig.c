#include "support/net_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEADLINE_MS = 60 * 1000, TURN_MS_MAX = 10, REST_MS = 20, REST_TURNS_MAX = 30 };

static void on_opened(void *arg)
{
    struct rig_end *end = arg;
    end->opens++;
    net_set_reading(end->stream, !end->pause_when_opened);
}

static void on_received(void *arg, struct slice bytes)
{
    struct rig_end *end = arg;
    assert_true(end->stream && end->opens == 1 && bytes.len > 0);
    end->reads++;
    buf_put_slice(&end->received, bytes);
    if (end->close_when_received) {
        net_close(end->stream);
        end->stream = NULL;
    }
}

static void on_drained(void *arg)
{
    struct rig_end *end = arg;
    assert_int_equal(net_backlog(end->stream), 0);
    end->drains++;
}

static void on_ended(void *arg, const char *why)
{
    struct rig_end *end = arg;
    assert_true(end->stream && end->failures == 0 && (why || end->finishes == 0));
    ++*(why ? &end->failures : &end->finishes);
    (void)snprintf(end->why, sizeof end->why, "%s", why ? why : "");
}

const struct net_handlers rig_handlers = {on_opened, on_received, on_drained, on_ended};

static void on_accepted(void *arg, struct net_stream *stream)
{
    struct rig *rig = arg;
    rig->accepts++;
    if (rig->server.stream) {
        net_close(stream);
        return;
    }
    rig->server.stream = stream;
    net_adopt(stream, &rig_handlers, &rig->server);
}

static void wake(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

int rig_set_up(void **state)
{
    struct rig *rig = *state = must_zalloc(sizeof *rig);
    assert_int_equal(uv_loop_init(&rig->loop), 0);
    uv_timer_init(&rig->loop, &rig->turn_limit);
    rig->deadline_ms = uv_now(&rig->loop) + DEADLINE_MS;
    rig->net = net_new(&rig->loop);
    return 0;
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;
    rig_reset(&rig->server);
    rig_reset(&rig->client);
    if (rig->listener) {
        net_listener_close(rig->listener);
    }
    net_close_lingering(rig->net);
    uv_close((uv_handle_t *)&rig->turn_limit, NULL);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    int code = uv_loop_close(&rig->loop);
    net_free(rig->net);
    net_tls_free(rig->server_tls);
    net_tls_free(rig->client_tls);
    free(rig);
    return code;
}

static char folder[] = "/tmp/paddock-tls-XXXXXX";

static void run(char *command)
{
    assert_int_equal(system(command), 0);
    free(command);
}

static void remove_folder(void)
{
    run(must_format("rm -r %s", folder));
}

void rig_enter_folder(const char *script, const char *argument)
{
    assert_true(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0);
    run(must_format("/usr/bin/python3 -B '%s' . %s", script, argument));
}

struct net_tls *rig_tls(struct net_tls_options options)
{
    struct error err;
    struct net_tls *tls = net_tls_new(&options, NULL, &err);
    if (tls == NULL) {
        fail_msg("%s", err.text);
    }
    return tls;
}

void rig_listen(struct rig *rig, const char *host)
{
    struct error err;
    if (rig->listener) {
        net_listener_close(rig->listener);
    }
    rig->listener = net_listen(rig->net, host, 0, rig->server_tls, on_accepted, rig, &err);
    if (rig->listener == NULL) {
        fail_msg("%s", err.text);
    }
}

void rig_dial(struct rig *rig, const char *host)
{
    rig->client.stream = net_connect(rig->net, host, net_listener_port(rig->listener), rig->client_tls,
                                     &rig_handlers, &rig->client);
}

void rig_connect(struct rig *rig)
{
    rig_listen(rig, "127.0.0.1");
    rig_dial(rig, "127.0.0.1");
    RIG_RUN_UNTIL(rig, rig->server.opens && rig->client.opens);
}

void rig_reset(struct rig_end *end)
{
    if (end->stream) {
        net_close(end->stream);
    }
    buf_free(&end->received);
    *end = (struct rig_end){0};
}

void rig_pass(struct rig *rig, struct rig_end *from, struct rig_end *to)
{
    buf_free(&to->received);
    net_write(from->stream, SLICE_LITERAL("ping"));
    RIG_RUN_UNTIL(rig, to->received.len >= 4);
    assert_true(slice_is(buf_slice(&to->received), "ping"));
}

void rig_turn(struct rig *rig, const char *awaited)
{
    if (uv_now(&rig->loop) > rig->deadline_ms) {
        fail_msg("never: %s (server: %s; client: %s)", awaited, rig->server.why, rig->client.why);
    }
    /* A timer may bring about what is awaited just before libuv goes to sleep, so each turn is kept short. */
    uv_timer_start(&rig->turn_limit, wake, TURN_MS_MAX, 0);
    uv_run(&rig->loop, UV_RUN_ONCE);
}

void rig_expect_rest(struct rig *rig)
{
    uv_update_time(&rig->loop);
    uint64_t end_ms = uv_now(&rig->loop) + REST_MS;
    for (unsigned turns = 0; uv_now(&rig->loop) < end_ms; turns++) {
        assert_in_range(turns, 0, REST_TURNS_MAX);
        rig_turn(rig, "rest");
    }
}

void expect_contains(const char *text, const char *part)
{
    if (strstr(text, part) == NULL) {
        fail_msg("\"%s\" lacks \"%s\"", text, part);
    }
}
