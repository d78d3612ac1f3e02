#include "scenario.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void run_threads(size_t count, void *(*body)(void *), void *arg, void (*meanwhile)(void *))
{
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    CHECK(threads && pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 * 1024) == 0);
    for (size_t i = 0; i < count; i++) {
        CHECK(pthread_create(&threads[i], &small, body, arg) == 0);
    }
    meanwhile(arg);
    for (size_t i = 0; i < count; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    free(threads);
}

struct pipeline {
    int32_t next_version;
    sem_t done;
};

enum { PIPELINED = 2000 };

static void expect_next_version(void *arg, const pdk_result *result)
{
    struct pipeline *pipeline = arg;
    CHECK(result->status == PDK_OK && result->stat.version == 1 + pipeline->next_version++ / 2);
    if (pipeline->next_version == 2 * PIPELINED) {
        sem_post(&pipeline->done);
    }
}

static void pipelining_keeps_order(pdk_client *client)
{
    struct pipeline pipeline = {0};
    sem_init(&pipeline.done, 0, 0);
    pdk_op set = pdk_op_of(PDK_OP_SET, "/"), get = pdk_op_of(PDK_OP_GET, "/");
    for (set.version = 0; set.version < PIPELINED; set.version++) {
        OK(pdk_submit(client, &set, SOON, expect_next_version, &pipeline));
        OK(pdk_submit(client, &get, SOON, expect_next_version, &pipeline));
    }
    sem_wait(&pipeline.done);
}

struct crowd {
    pdk_client *client;
    atomic_int applied, unknown;
    sem_t ready;
};

enum { WRITERS = 16, WRITES_EACH = 40, WAITERS = 200 };

static void *write_and_read(void *arg)
{
    struct crowd *crowd = arg;
    for (int i = 0; i < WRITES_EACH; i++) {
        pdk_stat written, seen;
        pdk_status status = pdk_set(crowd->client, "/", "", 0, PDK_ANY_VERSION, SOON, &written);
        CHECK(status == PDK_OK || status == PDK_OUTCOME_UNKNOWN);
        atomic_fetch_add(status == PDK_OK ? &crowd->applied : &crowd->unknown, 1);
        OK(pdk_exists(crowd->client, "/", NULL, SOON, &seen));
        CHECK(seen.version >= written.version);
    }
    return NULL;
}

static void do_nothing(void *arg)
{
    (void)arg;
}

static void threads_share_a_client(pdk_client *client)
{
    struct crowd crowd = {.client = client};
    ask("[proxy.cut_reply(Op.setData, skip=skip) for skip in (50, 50, 50)]");
    run_threads(WRITERS, write_and_read, &crowd, do_nothing);
    OK(run_op(client, pdk_op_of(PDK_OP_SYNC, "/")));
    int32_t version = result_of(client, pdk_op_of(PDK_OP_EXISTS, "/"))->stat.version;
    CHECK(crowd.unknown >= 3 && version >= crowd.applied + 3 && version <= crowd.applied + crowd.unknown);
}

static void post(void *semaphore, const pdk_event *event)
{
    (void)event;
    sem_post(semaphore);
}

static void *wait_for_node(void *arg)
{
    struct crowd *crowd = arg;
    sem_t woken;
    pdk_watcher *watcher;
    sem_init(&woken, 0, 0);
    OK(pdk_watcher_new(crowd->client, post, &woken, &watcher));
    GIVES(PDK_NO_NODE, pdk_exists(crowd->client, "/go", watcher, SOON, NULL));
    sem_post(&crowd->ready);
    sem_wait(&woken);
    pdk_watcher_free(watcher);
    CHECK(sem_trywait(&woken) != 0);
    return NULL;
}

static void release_waiters(void *arg)
{
    struct crowd *crowd = arg;
    for (int i = 0; i < WAITERS; i++) {
        sem_wait(&crowd->ready);
    }
    make(crowd->client, "/go", 0);
}

static void one_event_wakes_every_waiter(pdk_client *client)
{
    struct crowd crowd = {.client = client};
    sem_init(&crowd.ready, 0, 0);
    run_threads(WAITERS, wait_for_node, &crowd, release_waiters);
    ask("len(proxy.events) == 1");
}

static void *call_until_closed(void *arg)
{
    struct crowd *crowd = arg;
    sem_post(&crowd->ready);
    GIVES(PDK_CLOSED, pdk_get(crowd->client, "/", NULL, PDK_FOREVER, NULL));
    GIVES(PDK_CLOSED, pdk_wait_connected(crowd->client, PDK_FOREVER));
    return NULL;
}

static void shut_down(void *arg)
{
    struct crowd *crowd = arg;
    for (int i = 0; i < WRITERS; i++) {
        sem_wait(&crowd->ready);
    }
    pdk_shutdown(crowd->client);
}

static void shutdown_frees_blocked_calls(pdk_client *client)
{
    struct crowd crowd = {.client = client};
    sem_init(&crowd.ready, 0, 0);
    struct diary *states = diary_listen(client, "connected");
    ask("proxy.refuse()");
    HEARS(states, "suspended");
    run_threads(WRITERS, call_until_closed, &crowd, shut_down);
    HEARS(states, "closed");
    diary_free(states);
}

static void *call_while_cancelled(void *arg)
{
    struct crowd *crowd = arg;
    pdk_op read = pdk_op_of(PDK_OP_EXISTS, "/");
    CHECK(pthread_cancel(pthread_self()) == 0);
    GIVES(PDK_UNREACHABLE, pdk_wait_connected(crowd->client, pdk_after_ms(50)));
    GIVES(PDK_UNREACHABLE, pdk_call(crowd->client, &read, pdk_after_ms(50), NULL));
    GIVES(PDK_UNREACHABLE, pdk_wait_connected(crowd->client, pdk_after_ms(50)));
    OK(pdk_submit(crowd->client, &read, SOON, NULL, NULL));
    pdk_close(crowd->client);
    crowd->applied++;
    return NULL;
}

/* It would take the client's mutex with it. */
static void cancelled_thread_finishes_its_calls(pdk_client *unused)
{
    (void)unused;
    pdk_options options = proxied_options();
    struct crowd crowd = {0};
    ask("proxy.refuse()");
    OK(pdk_open(&options, &crowd.client));
    run_threads(1, call_while_cancelled, &crowd, do_nothing);
    CHECK(crowd.applied == 1);
}

struct callback_state {
    pdk_client *client;
    pdk_watcher *watcher;
    sem_t signal;
    int steps; /* Not atomic: pdk_watcher_free must order it. */
};

static void block_in_callback(void *arg, const pdk_event *event)
{
    struct callback_state *state = arg;
    sigset_t blocked;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGINT));
    sem_post(&state->signal);
    for (; state->steps < 50; state->steps++) {
        change(state->client, event->path);
    }
    pdk_watcher_set_timer(state->watcher, pdk_after_ms(0));
}

static void free_own_watcher(void *arg, const pdk_event *event)
{
    struct callback_state *state = arg;
    (void)event;
    state->steps++;
    pdk_watcher_free(state->watcher);
}

static void watchers_block_and_are_freed(pdk_client *client)
{
    struct callback_state state = {.client = client};
    sem_init(&state.signal, 0, 0);
    OK(pdk_watcher_new(client, block_in_callback, &state, &state.watcher));
    OK(pdk_get(client, "/", state.watcher, SOON, NULL));
    change(client, "/");
    sem_wait(&state.signal);
    pdk_watcher_free(state.watcher);
    CHECK(state.steps == 50);

    OK(pdk_watcher_new(client, free_own_watcher, &state, &state.watcher));
    add_watch(client, "/", PDK_WATCH_PERSISTENT, state.watcher);
    pdk_op twice = pdk_op_of(PDK_OP_MULTI, NULL);
    twice.ops = (pdk_op[]){pdk_op_of(PDK_OP_SET, "/"), pdk_op_of(PDK_OP_SET, "/")};
    twice.op_count = 2;
    OK(run_op(client, twice));
    struct diary *diary = diary_watch(client);
    CHECK(diary_is_quiet(diary, client) && state.steps == 51);
    diary_free(diary);
}

static pthread_key_t at_thread_exit;

static void post_at_exit(void *semaphore)
{
    sem_post(semaphore);
}

static void close_own_client(void *arg, const pdk_result *result)
{
    struct callback_state *state = arg;
    OK(result->status);
    CHECK(pthread_setspecific(at_thread_exit, &state->signal) == 0);
    pdk_close(state->client);
}

static void callback_closes_its_client(pdk_client *client)
{
    static struct callback_state state;
    sem_init(&state.signal, 0, 0);
    CHECK(pthread_key_create(&at_thread_exit, post_at_exit) == 0);
    state.client = connect_with(direct_options());
    pdk_op op = pdk_op_of(PDK_OP_CREATE, "/e");
    op.flags = PDK_EPHEMERAL;
    OK(pdk_submit(state.client, &op, SOON, close_own_client, &state));
    sem_wait(&state.signal);
    GIVES(PDK_NO_NODE, pdk_exists(client, "/e", NULL, SOON, NULL));
}

const struct scenario thread_scenarios[] = {
    {"pipelining_keeps_order", pipelining_keeps_order},
    {"threads_share_a_client", threads_share_a_client},
    {"one_event_wakes_every_waiter", one_event_wakes_every_waiter},
    {"shutdown_frees_blocked_calls", shutdown_frees_blocked_calls},
    {"cancelled_thread_finishes_its_calls", cancelled_thread_finishes_its_calls},
    {"watchers_block_and_are_freed", watchers_block_and_are_freed},
    {"callback_closes_its_client", callback_closes_its_client},
    {0},
};
