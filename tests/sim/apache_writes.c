/* The leader's outcome comes from state_write, which Paddock does not use while it follows. So what Paddock
 * replays from these transactions is checked against other code. */
#include "apache.h"

#include "state/import.h"
#include "state/multi.h"
#include "wire/path.h"

/* `reply` is at the result of this request, and moves past it. */
static int32_t put_change(const struct state *state, const struct wire_request *request, struct reader *reply,
                          struct buf *out)
{
    if (request->opcode == WIRE_DELETE || request->opcode == WIRE_CHECK) {
        buf_put_sized(out, request->path);
        return request->opcode;
    }
    struct state_node node;
    if (request->opcode == WIRE_SET_DATA || request->opcode == WIRE_SET_ACL) {
        struct wire_stat stat = wire_read_stat(reply);
        buf_put_sized(out, request->path);
        if (request->opcode == WIRE_SET_DATA) {
            buf_put_sized(out, request->data);
        } else if (state_inspect(state, request->path, &node)) {
            buf_put_slice(out, node.acl);
        }
        buf_put_i32(out, request->opcode == WIRE_SET_DATA ? stat.version : stat.aversion);
        return request->opcode;
    }
    struct slice path = reader_sized(reply);
    (void)reader_take(reply, request->opcode == WIRE_CREATE ? 0 : WIRE_STAT_BYTES);
    bool is_there = state_inspect(state, path, &node);
    ASSERT(is_there);
    buf_put_sized(out, path);
    buf_put_sized(out, request->data);
    buf_put_slice(out, node.acl);
    struct state_stored_stat stored = node.stored;
    if (stored.kind == STATE_PERSISTENT || stored.kind == STATE_EPHEMERAL) {
        buf_put_u8(out, stored.kind == STATE_EPHEMERAL);
    }
    (void)state_inspect(state, wire_path_parent(path), &node);
    buf_put_i32(out, node.stored.children_created);
    if (stored.kind == STATE_TTL) {
        buf_put_i64(out, stored.ttl_ms);
    }
    return stored.kind == STATE_TTL ? WIRE_CREATE_TTL : request->opcode;
}

static void put_multi(const struct state *state, struct slice body, struct reader reply, struct buf *out)
{
    size_t count_at = buf_begin_sized(out);
    uint32_t count = 0;
    struct reader in = reader_of(body);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI, &part); count++) {
        size_t type_at = buf_begin_sized(out), start = buf_begin_sized(out);
        int32_t type = WIRE_ERROR;
        if (wire_read_multi_header(&reply).opcode != WIRE_ERROR) {
            type = put_change(state, &part, &reply, out);
        } else {
            /* Those before the failure are logged as if they had succeeded. */
            int32_t error = reader_i32(&reply);
            type = error == WIRE_OK ? part.opcode : WIRE_ERROR;
            buf_put_i32(out, error);
        }
        buf_end_sized(out, start);
        buf_patch_u32(out, type_at, (uint32_t)type);
    }
    buf_patch_u32(out, count_at, count);
}

static bool put_path(void *out, const struct state_node *node)
{
    buf_put_sized(out, node->path);
    return true;
}

int32_t apache_write(struct state *state, const struct transaction *header, const struct state_caller *caller,
                     struct slice body, struct buf *out)
{
    struct reader in = reader_of(body);
    if (header->type == WIRE_CREATE_SESSION) {
        struct state_session session = apache_session(caller->session_id, reader_i32(&in));
        state_import_session(state, &session);
        buf_put_slice(out, body);
        return header->type;
    }
    if (header->type == WIRE_CLOSE_SESSION && header->zxid % 2 == 0) { /* As releases from 3.6 on do. */
        buf_put_i32(out, (int32_t)state_ephemeral_count(state, caller->session_id));
        (void)state_each_ephemeral(state, caller->session_id, put_path, out);
    }
    struct buf reply = {0};
    int32_t type = header->type;
    state_import_zxid(state, header->zxid - 1);
    enum wire_error error =
        state_write(state, &(struct state_context){header->time_ms, .rules = STATE_EXTENDED_TYPES}, caller,
                    type, body, &reply);
    struct reader result = reader_of(buf_slice(&reply));
    if (error != WIRE_OK && type != WIRE_CLOSE_SESSION) {
        buf_put_i32(out, error);
        type = WIRE_ERROR;
    } else if (type == WIRE_MULTI) {
        put_multi(state, body, result, out);
    } else if (type != WIRE_CLOSE_SESSION) {
        struct wire_request request;
        wire_read_request(&in, type, &request);
        type = put_change(state, &request, &result, out);
    }
    buf_free(&reply);
    return type;
}
