#include "wire/records.h"

enum { PROTOCOL_VERSION = 0, ACL_BYTES_MIN = 12 };

enum wire_framing wire_take_frame(struct slice *input, size_t payload_bytes_max, struct slice *payload)
{
    struct reader in = reader_of(*input);
    *payload = slice_of(NULL, reader_u32(&in));
    if (payload->len > MIN(payload_bytes_max, INT32_MAX)) {
        return WIRE_FRAME_TOO_LONG;
    }
    if (in.failed || payload->len > in.left) {
        return WIRE_FRAME_PARTIAL;
    }
    *payload = reader_take(&in, payload->len);
    *input = reader_rest(&in);
    return WIRE_FRAME_WHOLE;
}

static void put_handshake(struct buf *out, const struct wire_handshake *handshake, bool from_client)
{
    size_t frame = buf_begin_sized(out);
    buf_put_i32(out, PROTOCOL_VERSION);
    if (from_client) {
        buf_put_i64(out, handshake->last_zxid);
    }
    buf_put_i32(out, handshake->timeout_ms);
    buf_put_i64(out, handshake->session_id);
    buf_put_sized(out, handshake->password);
    if (handshake->has_read_only) {
        buf_put_u8(out, handshake->read_only);
    }
    if (handshake->has_read_only && handshake->manages) {
        buf_put_i32(out, WIRE_MANAGE);
    }
    buf_end_sized(out, frame);
}

static struct wire_handshake read_handshake(struct reader *in, bool from_client)
{
    struct wire_handshake handshake = {0};
    (void)reader_i32(in); /* ZooKeeper never checks the protocol version. */
    handshake.last_zxid = from_client ? reader_i64(in) : 0;
    handshake.timeout_ms = reader_i32(in);
    handshake.session_id = reader_i64(in);
    handshake.password = reader_sized(in);
    handshake.has_read_only = in->left > 0;
    handshake.read_only = handshake.has_read_only && reader_bool(in);
    handshake.manages = in->left >= sizeof(int32_t) && reader_i32(in) == WIRE_MANAGE;
    return handshake;
}

void wire_put_connect_request(struct buf *out, const struct wire_handshake *handshake)
{
    put_handshake(out, handshake, true);
}

void wire_put_connect_reply(struct buf *out, const struct wire_handshake *handshake)
{
    put_handshake(out, handshake, false);
}

struct wire_handshake wire_read_connect_request(struct reader *in)
{
    return read_handshake(in, true);
}

struct wire_handshake wire_read_connect_reply(struct reader *in)
{
    return read_handshake(in, false);
}

void wire_put_stat(struct buf *out, const struct wire_stat *stat)
{
    buf_put_i64(out, stat->czxid);
    buf_put_i64(out, stat->mzxid);
    buf_put_i64(out, stat->ctime_ms);
    buf_put_i64(out, stat->mtime_ms);
    buf_put_i32(out, stat->version);
    buf_put_i32(out, stat->cversion);
    buf_put_i32(out, stat->aversion);
    buf_put_i64(out, stat->ephemeral_owner);
    buf_put_i32(out, stat->data_length);
    buf_put_i32(out, stat->child_count);
    buf_put_i64(out, stat->pzxid);
}

struct wire_stat wire_read_stat(struct reader *in)
{
    struct wire_stat stat;
    stat.czxid = reader_i64(in);
    stat.mzxid = reader_i64(in);
    stat.ctime_ms = reader_i64(in);
    stat.mtime_ms = reader_i64(in);
    stat.version = reader_i32(in);
    stat.cversion = reader_i32(in);
    stat.aversion = reader_i32(in);
    stat.ephemeral_owner = reader_i64(in);
    stat.data_length = reader_i32(in);
    stat.child_count = reader_i32(in);
    stat.pzxid = reader_i64(in);
    return stat;
}

void wire_put_acl(struct buf *out, const struct wire_acl *acl)
{
    buf_put_i32(out, acl->perms);
    buf_put_sized(out, acl->scheme);
    buf_put_sized(out, acl->id);
}

struct wire_acl wire_read_acl(struct reader *in)
{
    struct wire_acl acl;
    acl.perms = reader_i32(in);
    acl.scheme = reader_sized(in);
    acl.id = reader_sized(in);
    return acl;
}

int32_t wire_read_count(struct reader *in, size_t item_bytes_min)
{
    int32_t count = reader_i32(in);
    if (count != -1 && (uint32_t)count > in->left / item_bytes_min) {
        reader_fail(in);
        return 0;
    }
    return count;
}

struct slice wire_read_acl_vector(struct reader *in)
{
    const uint8_t *start = in->at;
    for (int32_t left = wire_read_count(in, ACL_BYTES_MIN); left > 0; left--) {
        (void)wire_read_acl(in);
    }
    return slice_of(start, (size_t)(in->at - start));
}

void wire_put_request(struct buf *out, const struct wire_request *request)
{
    for (const char *field = wire_operation(request->opcode)->fields; *field; field++) {
        switch (*field) {
        case 'p':
            buf_put_sized(out, request->path);
            break;
        case 'd':
            buf_put_sized(out, request->data);
            break;
        case 'a':
            buf_put_slice(out, request->acl);
            break;
        case 's':
            buf_put_sized(out, request->scheme);
            break;
        case 'f':
            buf_put_i32(out, request->flags);
            break;
        case 'v':
            buf_put_i32(out, request->version);
            break;
        case 'k':
            buf_put_i32(out, request->kind);
            break;
        case 't':
            buf_put_i64(out, request->ttl_ms);
            break;
        case 'z':
            buf_put_i64(out, request->czxid);
            break;
        case 'w':
            buf_put_u8(out, request->watch);
            break;
        case 'o':
            buf_put_i32(out, request->opcode);
            break;
        case '0':
            buf_put_i32(out, 0);
            break;
        default:
            buf_put_slice(out, request->tail);
        }
    }
}

void wire_read_request(struct reader *in, int32_t opcode, struct wire_request *request)
{
    *request = (struct wire_request){.opcode = opcode, .ttl_ms = -1};
    for (const char *field = wire_operation(opcode)->fields; *field; field++) {
        switch (*field) {
        case 'p':
            request->path = reader_sized(in);
            break;
        case 'd':
            request->data = reader_sized(in);
            break;
        case 'a':
            request->acl = wire_read_acl_vector(in);
            break;
        case 's':
            request->scheme = reader_sized(in);
            break;
        case 'f':
            request->flags = reader_i32(in);
            break;
        case 'v':
            request->version = reader_i32(in);
            break;
        case 'k':
            request->kind = reader_i32(in);
            break;
        case 't':
            request->ttl_ms = reader_i64(in);
            break;
        case 'z':
            request->czxid = reader_i64(in);
            break;
        case 'w':
            request->watch = reader_bool(in);
            break;
        case 'o':
        case '0':
            (void)reader_i32(in);
            break;
        default:
            request->tail = reader_rest(in);
        }
    }
}

int32_t wire_carrier(int32_t opcode)
{
    return opcode == WIRE_GET_CHILDREN_PAGE ? WIRE_GET_CHILDREN2
           : opcode == WIRE_DELETE_SUBTREE  ? WIRE_DELETE
           : opcode == WIRE_MANAGE          ? WIRE_SYNC
                                            : opcode;
}

int32_t wire_carried(int32_t opcode, struct slice body)
{
    if (opcode != WIRE_GET_CHILDREN2 && opcode != WIRE_DELETE && opcode != WIRE_SYNC) {
        return opcode;
    }
    struct reader in = reader_of(body);
    (void)reader_sized(&in);
    (void)reader_take(&in, opcode == WIRE_DELETE ? sizeof(int32_t)
                           : opcode == WIRE_SYNC ? 0
                                                 : sizeof(uint8_t));
    int32_t carried = in.left > 0 ? reader_i32(&in) : opcode;
    return wire_carrier(carried) == opcode ? carried : opcode;
}

void wire_put_page_range(struct buf *out, struct wire_page_range range)
{
    buf_put_sized(out, range.after);
    buf_put_sized(out, range.prefix);
    buf_put_i32(out, range.limit);
}

struct wire_page_range wire_read_page_range(struct reader *in)
{
    struct wire_page_range range;
    range.after = reader_sized(in);
    range.prefix = reader_sized(in);
    range.limit = reader_i32(in);
    return range;
}

void wire_put_page_end(struct buf *out, struct wire_page_end end)
{
    buf_put_u8(out, end.has_more);
    buf_put_i32(out, end.mode);
    buf_put_i64(out, end.ttl_ms);
    buf_put_i32(out, end.next_sequence);
}

struct wire_page_end wire_read_page_end(struct reader *in)
{
    struct wire_page_end end;
    end.has_more = reader_bool(in);
    end.mode = reader_i32(in);
    end.ttl_ms = reader_i64(in);
    end.next_sequence = reader_i32(in);
    return end;
}

void wire_put_multi_header(struct buf *out, struct wire_multi_header header)
{
    buf_put_i32(out, header.opcode);
    buf_put_u8(out, header.done);
    buf_put_i32(out, header.error);
}

struct wire_multi_header wire_read_multi_header(struct reader *in)
{
    struct wire_multi_header header;
    header.opcode = reader_i32(in);
    header.done = reader_bool(in);
    header.error = reader_i32(in);
    return header;
}

size_t wire_begin_request(struct buf *out, int32_t xid, int32_t opcode)
{
    size_t frame = buf_begin_sized(out);
    buf_put_i32(out, xid);
    buf_put_i32(out, opcode);
    return frame;
}

void wire_put_request_frame(struct buf *out, int32_t xid, const struct wire_request *request)
{
    size_t frame = wire_begin_request(out, xid, request->opcode);
    wire_put_request(out, request);
    buf_end_sized(out, frame);
}

size_t wire_begin_reply(struct buf *out, struct wire_reply_header header)
{
    size_t frame = buf_begin_sized(out);
    buf_put_i32(out, header.xid);
    buf_put_i64(out, header.zxid);
    buf_put_i32(out, header.error);
    return frame;
}

struct wire_reply_header wire_read_reply_header(struct reader *in)
{
    struct wire_reply_header header;
    header.xid = reader_i32(in);
    header.zxid = reader_i64(in);
    header.error = reader_i32(in);
    return header;
}

static void put_surrogate(struct buf *out, uint32_t unit)
{
    buf_put(out, (uint8_t[]){0xed, (uint8_t)(0x80 | (unit >> 6 & 0x3f)), (uint8_t)(0x80 | (unit & 0x3f))}, 3);
}

void wire_put_echoed_string(struct buf *out, struct slice text)
{
    if (text.data == NULL) {
        buf_put_sized(out, text);
        return;
    }
    size_t start = buf_begin_sized(out);
    for (struct reader in = reader_of(text); in.left > 0;) {
        struct reader ahead = in;
        uint32_t bytes = reader_u32(&ahead);
        uint32_t code =
            (bytes >> 6 & 0x1c0000) | (bytes >> 4 & 0x3f000) | (bytes >> 2 & 0xfc0) | (bytes & 0x3f);
        if ((bytes & 0xf8c0c0c0) == 0xf0808080 && code >= 0x10000 && code <= 0x10ffff) {
            put_surrogate(out, 0xd800 + ((code - 0x10000) >> 10));
            put_surrogate(out, 0xdc00 + (code & 0x3ff));
            in = ahead;
        } else {
            buf_put_u8(out, reader_u8(&in));
        }
    }
    buf_end_sized(out, start);
}

void wire_put_event(struct buf *out, int64_t zxid, enum wire_event type, struct slice path)
{
    size_t frame = wire_begin_reply(out, (struct wire_reply_header){WIRE_XID_EVENT, zxid, WIRE_OK});
    buf_put_i32(out, (int32_t)type);
    buf_put_i32(out, WIRE_STATE_CONNECTED);
    buf_put_sized(out, path);
    buf_end_sized(out, frame);
}
