#include "bench/nodes.h"

#include "base/random.h"
#include "cmdline/system.h"

#include <stdlib.h>

enum { FOLDER_DIGITS = 3, NODE_DIGITS = 10, REMOVING_SESSIONS = 8 };

void bench_open(struct bench *bench)
{
    load_open(&bench->load);
    bench->root = must_format("%s/bench-%08x", bench->load.settings->chroot, system_random());
    for (uint64_t i = 0; i < bench->value_bytes; i++) {
        buf_put_u8(&bench->value, (uint8_t)random_next(&bench->random));
    }
}

void bench_close(struct bench *bench)
{
    load_close(&bench->load);
    buf_free(&bench->path);
    buf_free(&bench->value);
    free(bench->root);
}

/* Without printf, since this runs for every request. */
static struct slice add_digits(struct buf *path, uint64_t number, size_t count)
{
    char digits[NODE_DIGITS];
    for (size_t i = count; i > 0; i--, number /= 10) {
        digits[i - 1] = (char)('0' + number % 10);
    }
    buf_put(path, digits, count);
    return buf_slice(path);
}

struct slice bench_path(struct bench *bench, const char *rest)
{
    bench->path.len = 0;
    buf_put_slice(&bench->path, slice_of_text(bench->root));
    buf_put_slice(&bench->path, slice_of_text(rest));
    return buf_slice(&bench->path);
}

static struct slice folder_path(struct bench *bench, uint64_t number)
{
    (void)bench_path(bench, "/");
    return add_digits(&bench->path, number, FOLDER_DIGITS);
}

struct slice bench_node_path(struct bench *bench, uint64_t number)
{
    (void)folder_path(bench, number % bench->folder_count);
    buf_put_slice(&bench->path, SLICE_LITERAL("/node-"));
    return add_digits(&bench->path, number, NODE_DIGITS);
}

struct slice bench_live_path(struct bench *bench, uint64_t number)
{
    (void)bench_path(bench, BENCH_LIVE_PREFIX);
    return add_digits(&bench->path, number, NODE_DIGITS);
}

static void send_create(struct load_session *session, struct slice path, struct slice data, int32_t mode)
{
    struct slice acl = buf_slice(&session->load->settings->acl);
    load_send(session, &(struct wire_request){WIRE_CREATE, path, data, acl, .flags = mode});
}

void bench_send_create(struct load_session *session, struct slice path, enum wire_create_mode mode)
{
    send_create(session, path, SLICE_LITERAL(""), (int32_t)mode);
}

void bench_send_set(struct load_session *session, struct slice path)
{
    struct slice value = buf_slice(&bench_of(session)->value);
    load_send(session, &(struct wire_request){WIRE_SET_DATA, path, value, .version = WIRE_ANY_VERSION});
}

void bench_send_delete(struct load_session *session, struct slice path)
{
    load_send(session, &(struct wire_request){WIRE_DELETE, path, .version = WIRE_ANY_VERSION});
}

void bench_send_read(struct load_session *session, enum wire_opcode opcode, struct slice path, bool watch)
{
    load_send(session, &(struct wire_request){opcode, path, .watch = watch});
}

static void create_top(struct load_session *session)
{
    const char *rest = session->number == 0 ? "" : BENCH_LIVE_FOLDER;
    bench_send_create(session, bench_path(bench_of(session), rest), WIRE_PERSISTENT);
}

static void on_top_created(struct load_session *session, struct load_reply *reply)
{
    if (reply->error == WIRE_NO_NODE) {
        load_fail(session->load, "the chroot %s does not exist", session->load->settings->chroot);
        return;
    }
    bench_of(session)->has_root = true;
    load_end(session);
}

void bench_make_root(struct bench *bench)
{
    struct load *load = &bench->load;
    load->title = "starting";
    load_connect(load, 1, 1, load->settings->session_timeout_ms, NULL);
    load_run(load, &(struct load_step){"making a node to work under", 2, .depth = 1,
                                       .tolerated_error = WIRE_NO_NODE, .begin = create_top,
                                       .answered = on_top_created});
    load_disconnect(load);
}

static void create_folder(struct load_session *session)
{
    struct bench *bench = bench_of(session);
    bench_send_create(session, folder_path(bench, bench->folders_made++), WIRE_PERSISTENT);
}

void bench_make_folders(struct bench *bench)
{
    load_run(&bench->load, &(struct load_step){"making folders", bench->folder_count - bench->folders_made,
                                               .depth = LOAD_SETUP_DEPTH, .begin = create_folder});
}

static void create_node(struct load_session *session)
{
    struct bench *bench = bench_of(session);
    send_create(session, bench_node_path(bench, bench->nodes_made++), buf_slice(&bench->value),
                WIRE_PERSISTENT);
}

void bench_make_nodes(struct bench *bench, uint64_t count, uint64_t depth, struct load_result *result)
{
    load_run(&bench->load, &(struct load_step){"making nodes", count, .depth = depth, .result = result,
                                               .begin = create_node});
}

static void begin_sync(struct load_session *session)
{
    load_send(session, &(struct wire_request){WIRE_SYNC, .path = bench_path(bench_of(session), "")});
}

void bench_sync(struct bench *bench)
{
    load_run(&bench->load, &(struct load_step){"syncing", bench->load.session_count,
                                               .window = LOAD_SETUP_DEPTH, .begin = begin_sync});
}

static void delete_node(struct load_session *session)
{
    bench_send_delete(session, bench_node_path(bench_of(session), session->number));
}

static void delete_folder(struct load_session *session)
{
    struct bench *bench = bench_of(session);
    bench_send_delete(session, session->number < bench->folders_made ? folder_path(bench, session->number)
                                                                     : bench_path(bench, BENCH_LIVE_FOLDER));
}

static void delete_root(struct load_session *session)
{
    bench_send_delete(session, bench_path(bench_of(session), ""));
}

static void remove_level(struct load *load, uint64_t count, void (*begin)(struct load_session *))
{
    load_run(load, &(struct load_step){"removing nodes", count, .depth = LOAD_SETUP_DEPTH,
                                       .tolerated_error = WIRE_NO_NODE, .tidies = true, .begin = begin});
}

void bench_remove_all(struct bench *bench)
{
    struct load *load = &bench->load;
    load->title = "cleaning up";
    size_t sessions = bench->nodes_made > BENCH_FOLDERS ? REMOVING_SESSIONS : 1;
    load_connect(load, sessions, LOAD_SETUP_DEPTH, load->settings->session_timeout_ms, NULL);
    remove_level(load, bench->nodes_made, delete_node);
    remove_level(load, bench->folders_made + 1, delete_folder);
    remove_level(load, 1, delete_root);
    bench->has_root = load->error.code != 0;
    load_disconnect(load);
}
