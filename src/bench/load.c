/* Running steps: pacing, deadlines, pings, signals and the progress line. */
#include "bench/load.h"

#include "cmdline/output.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TICK_MS = 100, PINGS_A_TIMEOUT = 4, SPARE_DESCRIPTORS = 32 };

#define ERASE_LINE "\r\033[K"

static void fill_depth(struct load_session *session)
{
    struct load *load = session->load;
    load->now_ns = uv_hrtime();
    for (uint64_t i = 0; i < load->step->depth && load_may_begin(load); i++) {
        load_begin(session);
    }
}

static void fill_window(struct load *load)
{
    while (load->begun - load->ended < load->step->window && load_may_begin(load)) {
        load->now_ns = uv_hrtime();
        load_begin(&load->sessions[load->begun]);
    }
    load_flush(load);
}

/* Begins the operations that are due, or waits for input until the next is. False after the last. */
static bool keep_rate(struct load *load)
{
    enum { NS_PER_SECOND = 1000 * NS_PER_MS };
    uint64_t rate = load->step->rate;
    load->now_ns =
        load->started_ns + load->begun / rate * NS_PER_SECOND + load->begun % rate * NS_PER_SECOND / rate;
    if (!load_may_begin(load)) {
        return false;
    }
    struct load_session *session = &load->sessions[load->begun % load->session_count];
    bool is_full = session->sent - session->answered > load->in_flight_mask;
    uint64_t now_ns = uv_hrtime();
    if (now_ns >= load->now_ns && !is_full) {
        load_begin(session);
        load_flush(load);
    } else {
        struct timespec wait = {0, (long)MIN(load->now_ns - now_ns, (uint64_t)TICK_MS * NS_PER_MS)};
        (void)ppoll(&(struct pollfd){uv_backend_fd(&load->loop), POLLIN, 0}, 1, &wait, NULL);
    }
    (void)uv_run(&load->loop, UV_RUN_NOWAIT);
    return true;
}

void load_run(struct load *load, const struct load_step *step)
{
    load->step = step;
    load->begun = load->ended = 0;
    load->now_ns = uv_hrtime();
    load->started_ns = load->progress_ns = load->now_ns + step->quiet_ms * NS_PER_MS;
    load->deadline_ns = step->duration_ms ? load->started_ns + step->duration_ms * NS_PER_MS : UINT64_MAX;
    for (size_t i = 0; i < load->session_count; i++) {
        if (step->only == NULL || step->only == &load->sessions[i]) {
            fill_depth(&load->sessions[i]);
        }
    }
    fill_window(load);
    while (step->rate != 0 && keep_rate(load)) {
    }
    while (load->error.code == 0 && (load->ended < load->begun || load->requests_in_flight > 0)) {
        (void)uv_run(&load->loop, UV_RUN_ONCE);
        fill_window(load);
    }
    uint64_t ended_ns = MIN(load->progress_ns, load->deadline_ns);
    if (step->result && ended_ns > load->started_ns) {
        step->result->elapsed_ns += ended_ns - load->started_ns;
    }
    load->step = NULL;
    if (load->shows_progress) {
        (void)fputs(ERASE_LINE, stderr);
    }
}

void load_pause(struct load *load)
{
    struct pollfd ready[] = {{STDIN_FILENO, POLLIN, 0}, {uv_backend_fd(&load->loop), POLLIN, 0}};
    for (char typed = 0; typed != '\n' && load->signal == 0 && load->error.code == 0;) {
        (void)uv_run(&load->loop, UV_RUN_NOWAIT);
        if (poll(ready, ARRAY_COUNT(ready), TICK_MS) > 0 && ready[0].revents &&
            read(STDIN_FILENO, &typed, 1) != 1) {
            return;
        }
    }
}

static void show_progress(const struct load *load)
{
    const struct load_step *step = load->step;
    double elapsed_ms = (double)(load->now_ns - MIN(load->started_ns, load->now_ns)) / (double)NS_PER_MS;
    double share = step->duration_ms ? elapsed_ms / (double)step->duration_ms
                                     : (double)load->ended / (double)MAX(step->count, 1);
    (void)fprintf(stderr, ERASE_LINE "%s: %s, %.0f%%, %.0f a second", load->title, step->label,
                  MIN(share, 1) * 100, (double)load->ended * 1000 / MAX(elapsed_ms, 1));
}

static void ping_idle_sessions(struct load *load)
{
    for (size_t i = 0; i < load->session_count; i++) {
        struct load_session *session = &load->sessions[i];
        /* One session on each server pings sooner: Apache 3.8.0 can sleep on a commit until the next request
         * comes (ZOOKEEPER-4537). */
        int32_t idle_ms = i < load->settings->server_count ? TICK_MS : session->timeout_ms / PINGS_A_TIMEOUT;
        if (session->stream && session->timeout_ms != 0 && !session->login &&
            load->now_ns - session->active_ns >= (uint64_t)idle_ms * NS_PER_MS) {
            load_ping(session);
        }
    }
    load_flush(load);
}

static void on_tick(uv_timer_t *ticker)
{
    struct load *load = CONTAINER_OF(ticker, struct load, ticker);
    load->now_ns = uv_hrtime();
    ping_idle_sessions(load);
    if (load->step && load->now_ns > load->progress_ns + load->patience_ms * NS_PER_MS) {
        load_fail(load, "no answer for %" PRIu64 " ms while %s", load->patience_ms, load->step->label);
        uv_stop(&load->loop);
    } else if (load->step && load->shows_progress) {
        show_progress(load);
    }
}

/* With the handlers gone, a second signal ends the process. */
static void on_signal(uv_signal_t *handle, int number)
{
    struct load *load = handle->loop->data;
    load->signal = number;
    for (size_t i = 0; i < ARRAY_COUNT(load->signals); i++) {
        (void)uv_signal_stop(&load->signals[i]);
    }
}

static void make_room_for_descriptors(struct load *load, size_t count)
{
    struct rlimit limit;
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
    if (count + SPARE_DESCRIPTORS > limit.rlim_max) {
        load_fail(load, "%zu connections need more than the %ju open files that `ulimit -Hn` allows", count,
                  (uintmax_t)limit.rlim_max);
    }
}

void load_connect(struct load *load, size_t count, uint64_t depth, int32_t timeout_ms,
                  struct load_result *result)
{
    make_room_for_descriptors(load, count);
    uint32_t slots = LOAD_SETUP_DEPTH;
    while (slots < depth) {
        slots *= 2;
    }
    load->in_flight_mask = slots - 1;
    load->timeout_ms = timeout_ms;
    load->session_count = count;
    load->sessions = must_alloc(count * sizeof *load->sessions);
    for (size_t i = 0; i < count; i++) {
        load->sessions[i] =
            (struct load_session){.load = load,
                                  .server = &load->settings->servers[i % load->settings->server_count],
                                  .in_flight = must_alloc(slots * sizeof(struct load_request))};
    }
    /* The window is within the 50 connections that Apache's listener queues. */
    load_run(load, &(struct load_step){"connecting", count, .window = 32, .tidies = true, .result = result,
                                       .begin = load_dial});
}

static void begin_close(struct load_session *session)
{
    if (session->stream) {
        load_send(session, &(struct wire_request){.opcode = WIRE_CLOSE_SESSION});
    } else {
        load_end(session);
    }
}

static void on_closed(struct load_session *session, struct load_reply *reply)
{
    (void)reply;
    load_hang_up(session);
    load_end(session);
}

void load_disconnect(struct load *load)
{
    load_run(load, &(struct load_step){"disconnecting", load->session_count, .window = LOAD_SETUP_DEPTH,
                                       .tidies = true, .begin = begin_close, .answered = on_closed});
    for (struct load_session *session = load->sessions; session < load->sessions + load->session_count;
         session++) {
        /* After a failure: its ephemeral nodes should go, but nobody waits for that. */
        if (session->stream) {
            session->answered = session->sent;
            begin_close(session);
            load_hang_up(session);
        }
        login_attempt_end(session->login);
        buf_free(&session->partial);
        free(session->in_flight);
    }
    free(load->sessions);
    load->sessions = load->writer = NULL;
    load->session_count = load->requests_in_flight = 0;
}

void load_open(struct load *load)
{
    static const int numbers[] = {SIGINT, SIGTERM};
    int failure = uv_loop_init(&load->loop);
    load->net = failure ? NULL : net_new(&load->loop);
    if (load->net == NULL) {
        output_complain("cannot start an event loop: %s", uv_strerror(failure ? failure : UV_ENOMEM));
        exit(EXIT_FAILURE);
    }
    load->loop.data = load;
    load->shows_progress = isatty(STDERR_FILENO);
    (void)uv_timer_init(&load->loop, &load->ticker);
    (void)uv_timer_start(&load->ticker, on_tick, TICK_MS, TICK_MS);
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        (void)uv_signal_init(&load->loop, &load->signals[i]);
        (void)uv_signal_start(&load->signals[i], on_signal, numbers[i]);
    }
}

void load_close(struct load *load)
{
    uv_close((uv_handle_t *)&load->ticker, NULL);
    for (size_t i = 0; i < ARRAY_COUNT(load->signals); i++) {
        uv_close((uv_handle_t *)&load->signals[i], NULL);
    }
    net_close_lingering(load->net);
    (void)uv_run(&load->loop, UV_RUN_DEFAULT);
    net_free(load->net);
    (void)uv_loop_close(&load->loop);
    buf_free(&load->output);
}
