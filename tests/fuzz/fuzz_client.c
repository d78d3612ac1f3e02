/* A hostile server. The input is a script: calls of every kind, replies that roughly fit them, raw bytes,
 * lost connections and passing time. Nothing may crash or leak, and each call is called back exactly once. */
#include "client/request.h"
#include "support/client_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct run {
    struct client_rig rig;
    pdk_client *view;
    pdk_watcher *watcher;
    size_t calls_out;
    volatile size_t bytes_read;
};

static const char *const paths[] = {"/", "/a", "/a/b", "/c"};
static const char *const server_paths[] = {"/r", "/r/v", "/r/v/a", "/r/v/a/b", "/r/v/c", "/", "/r/va", "x"};

static void read_result(struct run *run, const pdk_result *result)
{
    run->bytes_read += strlen(result->error) + (result->path ? strlen(result->path) : 0);
    ASSERT(result->data == NULL || result->data[result->data_len] == '\0');
    for (size_t i = 0; i < result->name_count; i++) {
        run->bytes_read += strlen(result->names[i]);
    }
    for (size_t i = 0; i < result->acl_count; i++) {
        run->bytes_read += strlen(result->acl[i].scheme) + strlen(result->acl[i].id);
    }
}

static void on_result(void *arg, const pdk_result *result)
{
    struct run *run = arg;
    ASSERT(run->calls_out-- > 0);
    read_result(run, result);
    for (size_t i = 0; i < result->part_count; i++) {
        read_result(run, result->parts[i]);
    }
}

static void on_event(void *arg, const pdk_event *event)
{
    ((struct run *)arg)->bytes_read += event->path ? strlen(event->path) : 0;
}

static void call(struct run *run, struct reader *script)
{
    pdk_op writes[] = {pdk_op_of(PDK_OP_CREATE, "/a"), pdk_op_of(PDK_OP_SET, "/"),
                       pdk_op_of(PDK_OP_DELETE, "/c")};
    pdk_op reads[] = {pdk_op_of(PDK_OP_GET, "/a"), pdk_op_of(PDK_OP_CHILDREN, "/")};
    pdk_op_kind kind = 1 + reader_u8(script) % PDK_OP_DELETE_SUBTREE;
    unsigned choice = reader_u8(script);
    const struct op_rules *rules = client_encode_rules(kind);
    pdk_op op = pdk_op_of(kind, paths[choice % ARRAY_COUNT(paths)]);
    op.flags = reader_u8(script) & rules->flags;
    op.watch = choice / 4 % 5;
    op.watcher = rules->sets || kind == PDK_OP_ADD_WATCH ? run->watcher : NULL;
    op.ops = kind == PDK_OP_MULTI ? writes : reads;
    op.op_count = choice % (1 + (kind == PDK_OP_MULTI ? ARRAY_COUNT(writes) : ARRAY_COUNT(reads)));
    op.acl = &(pdk_acl){PDK_PERM_ALL, "world", "anyone"};
    op.acl_count = 1;
    op.data = op.scheme = op.members = "x";
    run->calls_out += pdk_submit(run->view, &op, run->rig.now_ms + 100 * choice, on_result, run) == PDK_OK;
}

/* To the oldest request, with any code and body. */
static void reply(struct run *run, struct reader *script, struct buf *out)
{
    const struct client *client = run->rig.client;
    struct list_link *oldest = client->sent_auth.first ? client->sent_auth.first : client->sent.first;
    int32_t xid =
        oldest ? CONTAINER_OF(oldest, struct request, link)->xid : -(int32_t)(reader_u8(script) % 9);
    int32_t code = reader_u8(script);
    size_t frame = wire_begin_reply(out, (struct wire_reply_header){xid, 1, code < 128 ? 0 : 128 - code});
    size_t body_len = reader_u8(script);
    buf_put_slice(out, reader_take(script, MIN(body_len, script->left)));
    buf_put(out, (uint8_t[2 * WIRE_STAT_BYTES]){0}, reader_u8(script) % (2 * WIRE_STAT_BYTES));
    buf_end_sized(out, frame);
}

static void step(struct run *run, struct reader *script, struct buf *out)
{
    unsigned choice = reader_u8(script);
    unsigned detail = choice / 10;
    switch (choice % 10) {
    case 0:
    case 1:
        call(run, script);
        break;
    case 2:
    case 3:
        reply(run, script, out);
        break;
    case 4:
        wire_put_event(out, 1, detail % 6,
                       slice_of_text(server_paths[reader_u8(script) % ARRAY_COUNT(server_paths)]));
        break;
    case 5:
        buf_put_slice(out, reader_take(script, MIN(2 * detail, script->left)));
        break;
    case 6:
        client_rig_turn(&run->rig, 200 * detail);
        break;
    case 7:
        client_rig_drop(&run->rig);
        client_rig_accept(&run->rig);
        break;
    case 8:
        client_rig_greet(&run->rig, 1 + detail / 16, detail % 4 ? 6000 : 0);
        break;
    default:
        pdk_watcher_free(run->watcher);
        ASSERT(pdk_listener_new(run->view, on_event, run, &run->watcher) == PDK_OK);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run run = {0};
    pdk_options options = pdk_options_of("a,b/r");
    options.digest = "ann:secret";
    options.reply_bytes_max = 300;
    client_rig_open(&run.rig, &options);
    ASSERT(pdk_namespace(run.rig.handle, "/v", &run.view) == PDK_OK);
    ASSERT(pdk_listener_new(run.view, on_event, &run, &run.watcher) == PDK_OK);
    client_rig_greet(&run.rig, 1, 6000);
    for (struct reader script = reader_of(slice_of(data, size)); script.left > 0;) {
        struct buf out = {0};
        step(&run, &script, &out);
        client_rig_receive(&run.rig, buf_slice(&out));
        buf_free(&out);
    }
    client_rig_close(&run.rig);
    ASSERT(run.calls_out == 0);
    return 0;
}
