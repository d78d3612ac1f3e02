#include "scenario.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void lost_replies(pdk_client *client)
{
    int64_t session_id = pdk_session_id(client);
    ask("proxy.cut_reply(Op.create2)");
    GIVES(PDK_OUTCOME_UNKNOWN, pdk_create(client, "/once-", "", 0, PDK_SEQUENTIAL, SOON, NULL));
    SAYS("create /once-: the connection was lost");
    ask("proxy.cut_reply(Op.getChildren2)");
    CHECK(result_of(client, pdk_op_of(PDK_OP_CHILDREN, "/"))->name_count == 1);
    ask("sent(Op.create2) == 1 and sent(Op.getChildren2) == 2");

    ask("proxy.cut_reply(Op.createContainer)");
    make(client, "/parent/child", PDK_CONTAINER_PARENTS);
    CHECK(pdk_session_id(client) == session_id);
}

static void deadlines(pdk_client *client)
{
    struct diary *events = diary_listen(client, "connected");
    GIVES(PDK_TIMEOUT, pdk_create(client, "/late", "", 0, 0, pdk_after_ms(0), NULL));
    ask("proxy.silence()");
    pdk_deadline deadline = pdk_after_ms(50);
    GIVES(PDK_TIMEOUT, pdk_get(client, "/", events->watcher, deadline, NULL));
    CHECK(pdk_after_ms(0) >= deadline);
    pdk_status status;
    do { /* On a busy machine the deadline can pass before the write is sent. */
        status = pdk_set(client, "/", "", 0, PDK_ANY_VERSION, pdk_after_ms(50), NULL);
    } while (status == PDK_TIMEOUT);
    GIVES(PDK_OUTCOME_UNKNOWN, status);

    ask("proxy.refuse()");
    HEARS(events, "suspended");
    CHECK(pdk_current_server(client) == NULL);
    GIVES(PDK_UNREACHABLE, pdk_create(client, "/late", "", 0, 0, pdk_after_ms(50), NULL));
    SAYS("create /late: no server reachable: 127.0.0.1:");
    pdk_op waiting = pdk_op_of(PDK_OP_CREATE, "/waited");
    OK(pdk_submit(client, &waiting, SOON, diary_note_result, events));
    ask("proxy.resume()");
    do { /* The proxy may cut one more connection as it resumes. */
    } while (strcmp(diary_next(events), "Ok") != 0);
    GIVES(PDK_NO_NODE, pdk_exists(client, "/late", NULL, SOON, NULL));
    diary_free(events);
}

static void session_is_lost(pdk_client *client)
{
    pdk_options options = proxied_options();
    options.session_timeout_ms = 2400;
    pdk_client *doomed = connect_with(options);
    pdk_client *other = connect_with(direct_options());
    CHECK(pdk_session_timeout_ms(doomed) == 2400);
    struct diary *events = diary_listen(doomed, "connected"), *seen = diary_watch(other);
    int64_t session_id = pdk_session_id(doomed);
    make(doomed, "/e", PDK_EPHEMERAL);
    OK(pdk_children(doomed, "/", events->watcher, SOON, NULL));
    OK(pdk_exists(other, "/e", seen->watcher, SOON, NULL));

    ask("proxy.silence()");
    HEARS(events, "suspended");
    pdk_deadline alive_until = pdk_session_alive_until(doomed, session_id);
    HEARS(seen, "deleted /e");
    CHECK(pdk_after_ms(0) >= alive_until);
    ask("proxy.resume()");
    HEARS(events, "lost");
    HEARS(events, "removed /");
    HEARS(events, "reconnected");
    CHECK(pdk_session_id(doomed) != session_id && pdk_session_alive_until(doomed, session_id) == 0);
    pdk_op pinned = pdk_op_of(PDK_OP_SET, "/");
    pinned.session_id = session_id;
    GIVES(PDK_SESSION_LOST, run_op(doomed, pinned));
    OK(pdk_exists(client, "/", NULL, SOON, NULL));
    diary_free(events);
    diary_free(seen);
    pdk_close(doomed);
    pdk_close(other);
}

static void closing_ends_the_session(pdk_client *client)
{
    pdk_client *leaver = connect_with(direct_options());
    struct diary *events = diary_listen(leaver, "connected");
    make(leaver, "/e", PDK_EPHEMERAL);
    pdk_op last = pdk_op_of(PDK_OP_CREATE, "/last");
    OK(pdk_submit(leaver, &last, SOON, diary_note_result, events));
    pdk_shutdown(leaver);
    HEARS(events, "Ok");
    HEARS(events, "closed");
    GIVES(PDK_CLOSED, pdk_exists(leaver, "/", NULL, SOON, NULL));
    diary_free(events);
    pdk_close(leaver);
    const pdk_result *left = result_of(client, pdk_op_of(PDK_OP_CHILDREN, "/"));
    CHECK(left->name_count == 1 && strcmp(left->names[0], "last") == 0);
}

static void kill_current_server(pdk_client *client)
{
    char request[128];
    (void)snprintf(request, sizeof request, "kill('%s')", pdk_current_server(client));
    ask(request);
}

static void server_dies(pdk_client *unused)
{
    (void)unused;
    pdk_client *client = connect_with(direct_options());
    struct diary *states = diary_listen(client, "connected");
    int64_t session_id = pdk_session_id(client);
    const char *first = pdk_current_server(client);
    make(client, "/e", PDK_EPHEMERAL);
    kill_current_server(client);
    HEARS(states, "suspended");
    HEARS(states, "reconnected");
    CHECK(result_of(client, pdk_op_of(PDK_OP_EXISTS, "/e"))->stat.ephemeral_owner == session_id);
    CHECK(pdk_session_id(client) == session_id && pdk_current_server(client) != first);
    diary_free(states);
    pdk_close(client);
}

/* READ_ONLY_SERVERS names a read-only server, and a port where a writable one appears on request. */
static void read_only(pdk_client *client)
{
    pdk_options options = pdk_options_of(getenv("READ_ONLY_SERVERS"));
    options.read_only = true;
    client = connect_with(options);
    CHECK(pdk_session_state(client) == PDK_STATE_READ_ONLY);
    CHECK(pdk_session_alive_until(client, pdk_session_id(client)) == 0);
    OK(pdk_children(client, "/", NULL, SOON, NULL));
    GIVES(PDK_READ_ONLY, pdk_create(client, "/ro-", "", 0, PDK_SEQUENTIAL, SOON, NULL));
    struct diary *states = diary_listen(client, "read-only");
    ask("offer_writable()");
    HEARS(states, "suspended");
    HEARS(states, "lost");
    HEARS(states, "reconnected");
    make(client, "/ro-", PDK_SEQUENTIAL | PDK_EPHEMERAL);
    diary_free(states);
    pdk_close(client);
}

/* The allocation that finds this at 1 fails. */
static atomic_long allocations_left;

static bool is_refused(void)
{
    return atomic_fetch_sub(&allocations_left, 1) == 1;
}

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);

void *__wrap_malloc(size_t size)
{
    return is_refused() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return is_refused() ? NULL : __real_realloc(memory, size);
}

static void ignore_event(void *arg, const pdk_event *event)
{
    (void)arg;
    (void)event;
}

static pdk_status use_much(pdk_client *client)
{
    pdk_client *view;
    pdk_watcher *watcher;
    pdk_status status = pdk_namespace(client, "/ns", &view);
    status = status ? status : pdk_listener_new(view, ignore_event, NULL, &watcher);
    if (status != PDK_OK) {
        return status;
    }
    pdk_op parts[] = {pdk_op_of(PDK_OP_GET, "/a"), pdk_op_of(PDK_OP_CHILDREN, "/a")};
    pdk_op ops[] = {pdk_op_of(PDK_OP_ADD_WATCH, "/"), pdk_op_of(PDK_OP_CREATE, "/a/"),
                    pdk_op_of(PDK_OP_MULTI_READ, NULL), pdk_op_of(PDK_OP_DELETE, "/a")};
    ops[0].watcher = watcher;
    ops[0].watch = PDK_WATCH_RECURSIVE;
    ops[1].flags = PDK_PARENTS | PDK_SEQUENTIAL;
    ops[2].ops = parts;
    ops[2].op_count = 2;
    ops[3].flags = PDK_RECURSIVE;
    for (size_t i = 0; i < 4 && status == PDK_OK; i++) {
        status = pdk_call(view, &ops[i], SOON, NULL);
    }
    return status;
}

/* Refuses the first allocation, then the second, and so on until a whole run goes without a refusal. */
static void memory_runs_out(pdk_client *other)
{
    make(other, "/ns", 0);
    pdk_options options = direct_options();
    options.digest = "ann:secret";
    long failures = 0;
    for (long refused = 1, left = 0; left <= 0; refused++) {
        (void)pdk_delete(other, "/ns/a", PDK_ANY_VERSION, PDK_RECURSIVE, SOON); /* so that runs are alike */
        allocations_left = refused;
        pdk_client *client;
        pdk_status status = pdk_open(&options, &client);
        status = status ? status : use_much(client);
        CHECK(status == PDK_OK || status == PDK_NO_MEMORY || status == PDK_OUTCOME_UNKNOWN);
        failures += status != PDK_OK;
        pdk_close(client);
        left = atomic_exchange(&allocations_left, 0);
    }
    CHECK(failures > 20);
}

/* Each walk starts with requests that succeed, and those must not shorten the next pause. */
static void failing_cache_backs_off(pdk_client *client)
{
    static const char large[2000];
    make(client, "/a", 0);
    pdk_options options = proxied_options();
    options.reply_bytes_max = sizeof large / 2;
    pdk_client *modest = connect_with(options);
    pdk_cache *cache;
    OK(pdk_cache_open(modest, "/a", PDK_DEPTH_NODE, NULL, NULL, SOON, &cache));
    pdk_deadline six_pauses_over = pdk_after_ms(20 + 40 + 80 + 160 + 320 + 640);
    OK(pdk_set(client, "/a", large, sizeof large, PDK_ANY_VERSION, SOON, NULL));
    ask("wait_until(lambda: sent(Op.addWatch) > 6)");
    CHECK(pdk_after_ms(0) >= six_pauses_over && !pdk_cache_is_current(cache));
    pdk_cache_close(cache);
    pdk_close(modest);
}

const struct scenario fault_scenarios[] = {
    {"lost_replies", lost_replies},
    {"deadlines", deadlines},
    {"session_is_lost", session_is_lost},
    {"closing_ends_the_session", closing_ends_the_session},
    {"server_dies", server_dies},
    {"read_only", read_only},
    {"memory_runs_out", memory_runs_out},
    {"failing_cache_backs_off", failing_cache_backs_off},
    {0},
};
