/* ZooKeeper's records to and from bytes. Decoders report through the reader's `failed`,
 * and the slices that they give point into its input. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"
#include "wire/protocol.h"

enum {
    WIRE_LENGTH_BYTES = 4,
    WIRE_REQUEST_HEADER_BYTES = 8,
    WIRE_REPLY_HEADER_BYTES = 16,
    WIRE_STAT_BYTES = 68
};

enum wire_framing { WIRE_FRAME_WHOLE, WIRE_FRAME_PARTIAL, WIRE_FRAME_TOO_LONG };

/* Takes the frame at the front of `*input` if it is whole. Otherwise `*input` stays, and `payload->len`
 * is the announced length, or 0 if even that has not arrived. A negative length is too long. */
enum wire_framing wire_take_frame(struct slice *input, size_t payload_bytes_max, struct slice *payload);

/* The first frame in each direction. `last_zxid` is only in the client's. */
struct wire_handshake {
    int64_t last_zxid;
    int32_t timeout_ms;
    int64_t session_id;
    struct slice password;
    bool has_read_only; /* old clients leave the last byte out, and expect the same */
    bool read_only;
    bool manages; /* the client is an operator's, which a drained server admits; others ignore these bytes */
};

/* The encoders write a whole frame; the decoders take its payload. */
void wire_put_connect_request(struct buf *out, const struct wire_handshake *handshake);
void wire_put_connect_reply(struct buf *out, const struct wire_handshake *handshake);
struct wire_handshake wire_read_connect_request(struct reader *in);
struct wire_handshake wire_read_connect_reply(struct reader *in);

struct wire_stat {
    int64_t czxid, mzxid, ctime_ms, mtime_ms;
    int32_t version, cversion, aversion;
    int64_t ephemeral_owner;
    int32_t data_length, child_count;
    int64_t pzxid;
};

void wire_put_stat(struct buf *out, const struct wire_stat *stat);
struct wire_stat wire_read_stat(struct reader *in);

struct wire_acl {
    int32_t perms;
    struct slice scheme, id;
};

void wire_put_acl(struct buf *out, const struct wire_acl *acl);
struct wire_acl wire_read_acl(struct reader *in);
/* A vector's count, -1 for null. It fails if that many items of `item_bytes_min` cannot follow. */
int32_t wire_read_count(struct reader *in, size_t item_bytes_min);
/* A vector of ACLs as it is encoded, with its count. */
struct slice wire_read_acl_vector(struct reader *in);

/* A request's body. Each operation uses the fields that the table in protocol.c gives it. */
struct wire_request {
    int32_t opcode;
    struct slice path;
    struct slice data; /* also the credentials of auth and the token of sasl */
    struct slice acl;  /* the encoded vector, with its count */
    struct slice scheme;
    int32_t flags;
    int32_t version;
    int32_t kind; /* the mode of addWatch; the type of checkWatches and removeWatches */
    int64_t ttl_ms;
    int64_t czxid;
    bool watch;
    struct slice tail; /* the undecoded body of multi, multiRead, setWatches and reconfig; a page's range */
};

/* The body only. wire_operation() must know the opcode. */
void wire_put_request(struct buf *out, const struct wire_request *request);
void wire_read_request(struct reader *in, int32_t opcode, struct wire_request *request);

/* ZooKeeper closes a connection over an opcode that it does not know, but ignores bytes after a request's
 * fields. So getChildrenPage begins as getChildren2 does, deleteSubtree as delete and manage as sync. Each
 * goes on with its own opcode, and a client sends it under that of its carrier. A server that does not know
 * it answers the carrier. Any other opcode is its own carrier. */
int32_t wire_carrier(int32_t opcode);
/* What a request with that opcode and body asks for. */
int32_t wire_carried(int32_t opcode, struct slice body);

/* The tail of a getChildrenPage: the first `limit` names that come after `after` and start with `prefix`. */
struct wire_page_range {
    struct slice after, prefix;
    int32_t limit;
};

/* Its reply is that of a getChildren2, with the names in bytewise order, and then this. */
struct wire_page_end {
    bool has_more;
    int32_t mode; /* WIRE_PERSISTENT, WIRE_EPHEMERAL, WIRE_CONTAINER or WIRE_TTL */
    int64_t ttl_ms;
    int32_t next_sequence;
};

enum { WIRE_PAGE_END_BYTES = 17 };

void wire_put_page_range(struct buf *out, struct wire_page_range range);
struct wire_page_range wire_read_page_range(struct reader *in);
void wire_put_page_end(struct buf *out, struct wire_page_end end);
struct wire_page_end wire_read_page_end(struct reader *in);

/* Each part of a multi, in both directions, follows one of these. */
struct wire_multi_header {
    int32_t opcode;
    bool done;
    int32_t error;
};

#define WIRE_MULTI_END ((struct wire_multi_header){WIRE_ERROR, true, -1})

void wire_put_multi_header(struct buf *out, struct wire_multi_header header);
struct wire_multi_header wire_read_multi_header(struct reader *in);

struct wire_reply_header {
    int32_t xid;
    int64_t zxid;
    int32_t error;
};

/* These begin a frame and return its start, for buf_end_sized(). */
size_t wire_begin_request(struct buf *out, int32_t xid, int32_t opcode);
size_t wire_begin_reply(struct buf *out, struct wire_reply_header header);
struct wire_reply_header wire_read_reply_header(struct reader *in);

/* A whole frame. */
void wire_put_request_frame(struct buf *out, int32_t xid, const struct wire_request *request);

/* A client's string as ZooKeeper sends it back. It encodes each UTF-16 unit by itself, so a character above
 * U+FFFF returns as two surrogates. No valid path has one, but sync echoes its path unchecked. */
void wire_put_echoed_string(struct buf *out, struct slice text);

/* A whole frame. */
void wire_put_event(struct buf *out, int64_t zxid, enum wire_event type, struct slice path);
