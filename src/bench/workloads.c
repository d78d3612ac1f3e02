#include "bench/workloads.h"

#include "base/random.h"
#include "wire/turn.h"

enum { KEYS = 1000, TIMED_MS = 3000, SHORT_SESSION_MS = 4000 };

static struct load_session *extra_session(struct load *load)
{
    return &load->sessions[load->session_count - 1];
}

/* Reads and writes */

static void prepare_keys(struct bench *bench)
{
    bench_make_folders(bench);
    bench_make_nodes(bench, bench->size.count - MIN(bench->size.count, bench->nodes_made), LOAD_SETUP_DEPTH,
                     NULL);
    bench_sync(bench);
}

static void read_or_write(struct load_session *session)
{
    struct bench *bench = bench_of(session);
    struct slice path = bench_node_path(bench, random_below(&bench->random, bench->size.count));
    if (random_below(&bench->random, 100) < bench->size.write_percent) {
        bench_send_set(session, path);
    } else {
        bench_send_read(session, WIRE_GET_DATA, path, false);
    }
}

static void on_key_answered(struct load_session *session, struct load_reply *reply)
{
    if (reply->request.opcode == WIRE_GET_DATA &&
        !slice_equal(reader_sized(&reply->body), buf_slice(&bench_of(session)->value))) {
        load_fail(session->load, "%s returned a value that was never written", session->server->name);
    }
    load_end_timed(session, reply->request.sent_ns);
}

static void measure_keys(struct bench *bench)
{
    load_run(&bench->load,
             &(struct load_step){"measuring", UINT64_MAX, bench->size.duration_ms, .depth = bench->size.depth,
                                 .rate = bench->size.rate, .result = &bench->result, .begin = read_or_write,
                                 .answered = on_key_answered});
}

static void measure_fill(struct bench *bench)
{
    bench_make_nodes(bench, bench->size.count, bench->size.depth, &bench->result);
}

/* A lock, taken step by step as Curator does it, and released at once */

static void join_queue(struct load_session *session)
{
    session->began_ns = session->load->now_ns;
    bench_send_create(session, bench_path(bench_of(session), BENCH_LIVE_PREFIX), WIRE_EPHEMERAL_SEQUENTIAL);
}

static void list_queue(struct load_session *session, struct slice deleted)
{
    (void)deleted;
    bench_send_read(session, WIRE_GET_CHILDREN, bench_path(bench_of(session), BENCH_LIVE_FOLDER), false);
}

static void hold_and_release(struct load_session *session, struct slice to_delete)
{
    struct bench *bench = bench_of(session);
    if (session->ticket <= bench->last_ticket) {
        load_fail(session->load, "%s granted the lock out of turn", session->server->name);
    }
    bench->last_ticket = session->ticket;
    load_record(session->load, session->began_ns);
    bench_send_delete(session, to_delete);
}

static void take_turn_or_wait(struct load_session *session, struct reader *children)
{
    struct bench *bench = bench_of(session);
    int64_t ahead = -1;
    for (int32_t left = wire_read_count(children, WIRE_LENGTH_BYTES); left > 0; left--) {
        int64_t ticket = lock_name_number(reader_sized(children));
        ahead = ticket < session->ticket ? MAX(ahead, ticket) : ahead;
    }
    if (ahead >= 0) {
        bench_send_read(session, WIRE_GET_DATA, bench_live_path(bench, (uint64_t)ahead), true);
        return;
    }
    hold_and_release(session, bench_live_path(bench, (uint64_t)session->ticket));
}

static void on_lock_answered(struct load_session *session, struct load_reply *reply)
{
    int32_t opcode = reply->request.opcode;
    if (opcode == WIRE_GET_DATA) {
        if (reply->error == WIRE_NO_NODE) {
            list_queue(session, SLICE_NULL);
        }
    } else if (reply->error == WIRE_NO_NODE) {
        load_fail(session->load, "a node of the lock has gone from %s", session->server->name);
    } else if (opcode == WIRE_CREATE) {
        session->ticket = lock_name_number(reader_sized(&reply->body));
        list_queue(session, SLICE_NULL);
    } else if (opcode == WIRE_GET_CHILDREN) {
        take_turn_or_wait(session, &reply->body);
    } else {
        load_end(session);
    }
}

static void measure_lock(struct bench *bench)
{
    bench->last_ticket = -1;
    load_run(&bench->load,
             &(struct load_step){"measuring", UINT64_MAX, bench->size.duration_ms, .depth = 1,
                                 .tolerated_error = WIRE_NO_NODE, .result = &bench->result,
                                 .begin = join_queue, .answered = on_lock_answered, .notified = list_queue});
}

/* The same lock, taken by turns */

static struct slice turn_path(const struct load_session *session)
{
    struct bench *bench = bench_of(session);
    (void)bench_live_path(bench, (uint64_t)session->ticket);
    buf_put_slice(&bench->path, SLICE_LITERAL(TURN_SUFFIX));
    return buf_slice(&bench->path);
}

/* A turn that was there at once is still watched, so its deletion is told too. */
static void on_turn_event(struct load_session *session, struct slice path)
{
    (void)path;
    if (session->load->event == WIRE_NODE_CREATED) {
        hold_and_release(session, turn_path(session));
    }
}

static void on_turn_answered(struct load_session *session, struct load_reply *reply)
{
    if (reply->request.opcode == WIRE_CREATE && reply->error == WIRE_OK) {
        session->ticket = lock_name_number(reader_sized(&reply->body));
        bench_send_read(session, WIRE_EXISTS, turn_path(session), true);
    } else if (reply->request.opcode != WIRE_EXISTS) {
        on_lock_answered(session, reply);
    } else if (reply->error == WIRE_OK) {
        hold_and_release(session, turn_path(session));
    }
}

static void measure_turns(struct bench *bench)
{
    bench->last_ticket = -1;
    load_run(&bench->load, &(struct load_step){
                               "taking turns, which only Paddock has", UINT64_MAX, bench->size.duration_ms,
                               .depth = 1, .tolerated_error = WIRE_NO_NODE, .result = &bench->result,
                               .begin = join_queue, .answered = on_turn_answered, .notified = on_turn_event});
}

/* Watches and sessions */

static void watch_live_node(struct load_session *session)
{
    bench_send_read(session, WIRE_EXISTS, bench_live_path(bench_of(session), session->number), true);
}

static void measure_watches(struct bench *bench)
{
    load_run(&bench->load, &(struct load_step){"setting watches", bench->size.count,
                                               .depth = bench->size.depth, .tolerated_error = WIRE_NO_NODE,
                                               .result = &bench->result, .begin = watch_live_node});
}

static void measure_connects(struct bench *bench)
{
    load_connect(&bench->load, bench->size.connections, 1, bench->load.settings->session_timeout_ms,
                 &bench->result);
}

static void create_ephemeral(struct load_session *session)
{
    bench_send_create(session, bench_live_path(bench_of(session), session->number), WIRE_EPHEMERAL);
}

static void prepare_expiry(struct bench *bench)
{
    struct load *load = &bench->load;
    load_run(load, &(struct load_step){"making ephemeral nodes", bench->size.connections,
                                       .window = LOAD_SETUP_DEPTH, .begin = create_ephemeral});
    bench_sync(bench);
    load_run(load, &(struct load_step){"setting watches", bench->size.connections, .depth = LOAD_SETUP_DEPTH,
                                       .only = extra_session(load), .begin = watch_live_node});
}

static void on_expired(struct load_session *watcher, struct slice path)
{
    struct load *load = watcher->load;
    uint64_t number = (uint64_t)lock_name_number(path);
    if (number < load->begun) {
        const struct load_session *gone = &load->sessions[number];
        uint64_t timeout_ns = (uint64_t)gone->timeout_ms * NS_PER_MS;
        /* Half, since the server may have missed the last ping and counted from the one before. */
        if (load->now_ns < gone->active_ns + timeout_ns / 2) {
            load_fail(load, "%s lost a session's node long before its timeout", watcher->server->name);
        }
        load_end_timed(watcher, gone->active_ns + timeout_ns);
    }
}

static void measure_expiry(struct bench *bench)
{
    struct load *load = &bench->load;
    load_run(load,
             &(struct load_step){"waiting for expiry", bench->size.connections,
                                 .quiet_ms = (uint64_t)load->sessions[0].timeout_ms, .window = UINT64_MAX,
                                 .result = &bench->result, .begin = load_abandon, .notified = on_expired});
}

static void watch_folder(struct load_session *session)
{
    bench_send_read(session, WIRE_EXISTS, bench_path(bench_of(session), BENCH_LIVE_FOLDER), true);
}

/* An operation here is one watcher waiting to be woken. One change wakes them all. */
static void await_change(struct load_session *session)
{
    struct bench *bench = bench_of(session);
    if (session->number + 1 == bench->load.step->count) {
        bench->changed_ns = bench->load.now_ns;
        bench_send_set(extra_session(&bench->load), bench_path(bench, BENCH_LIVE_FOLDER));
    }
}

static void on_changed(struct load_session *session, struct load_reply *reply)
{
    (void)session;
    (void)reply;
}

static void on_woken(struct load_session *session, struct slice path)
{
    (void)path;
    load_end_timed(session, bench_of(session)->changed_ns);
}

static void measure_waking(struct bench *bench)
{
    struct load *load = &bench->load;
    uint64_t until_ns = uv_hrtime() + bench->size.duration_ms * NS_PER_MS;
    do {
        load_run(load, &(struct load_step){"setting watches", bench->size.connections,
                                           .window = LOAD_SETUP_DEPTH, .begin = watch_folder});
        load_run(load, &(struct load_step){"waking", bench->size.connections, .window = UINT64_MAX,
                                           .result = &bench->result, .begin = await_change,
                                           .answered = on_changed, .notified = on_woken});
    } while (load->now_ns < until_ns && load->signal == 0 && load->error.code == 0);
}

/* Each size is connections, depth, count, duration, the percentage of writes, and the rate. */
const struct workload bench_workloads[] = {
    {"read", {64, 1, KEYS, TIMED_MS, 0, 0}, .prepare = prepare_keys, measure_keys},
    {"read-pipelined", {16, 64, KEYS, TIMED_MS, 0, 0}, .prepare = prepare_keys, measure_keys},
    {"write-alone", {1, 1, KEYS, TIMED_MS, 100, 0}, .prepare = prepare_keys, measure_keys},
    {"write", {64, 1, KEYS, TIMED_MS, 100, 0}, .prepare = prepare_keys, measure_keys},
    {"write-pipelined", {16, 64, KEYS, TIMED_MS, 100, 0}, .prepare = prepare_keys, measure_keys},
    {"mixed-pipelined", {16, 64, KEYS, TIMED_MS, 10, 0}, .prepare = prepare_keys, measure_keys},
    {"lock", {100, 0, 0, TIMED_MS, 0, 0}, .prepare = bench_sync, measure_lock},
    {"turn", {100, 0, 0, TIMED_MS, 0, 0}, .prepare = bench_sync, measure_turns},
    {"read-steady", {64, 0, KEYS, TIMED_MS, 0, 2000}, .prepare = prepare_keys, measure_keys},
    {"write-steady", {64, 0, KEYS, TIMED_MS, 100, 2000}, .prepare = prepare_keys, measure_keys},
    {"fill", {16, 64, 100000, 0, 0, 0}, .prepare = bench_make_folders, measure_fill},
    {"watch", {16, 64, 100000, 0, 0, 0}, .prepare = bench_sync, measure_watches},
    {"connect", {1000, 0, 0, 0, 0, 0}, .measure = measure_connects},
    {"expire",
     {1000, 0, 0, 0, 0, 0},
     .has_extra_session = true,
     SHORT_SESSION_MS,
     prepare_expiry,
     measure_expiry},
    {"wake", {1000, 0, 0, TIMED_MS, 0, 0}, .has_extra_session = true, .prepare = bench_sync, measure_waking},
    {0},
};
