/* The pieces that Apache's snapshots and logs are made of. */
#pragma once

#include "state/inspect.h"

enum {
    APACHE_SNAPSHOT_MAGIC = 0x5a4b534e, /* "ZKSN" */
    APACHE_LOG_MAGIC = 0x5a4b4c47,      /* "ZKLG" */
    APACHE_FORMAT_VERSION = 2,
    APACHE_HEADER_BYTES = 16,
    APACHE_DIGEST_VERSION = 2,
    APACHE_OPEN_ACL_KEY = -1,
    APACHE_EPOCH_SHIFT = 32,
    APACHE_STAT_BYTES = 60,
};

/* Far above any jute.maxbuffer in use, so a longer record is damage. */
#define APACHE_RECORD_BYTES_MAX (512 * MIB)

/* It ends a snapshot's nodes, where the root's path is empty, and follows each checksum. */
#define APACHE_END_MARK SLICE_LITERAL("/")

/* A node's owner also says what kind it is. `state` tells a session's id from a TTL that looks the same. */
struct state_stored_stat apache_read_stat(struct reader *in, const struct state *state);
void apache_put_stat(struct buf *out, const struct state_stored_stat *stored);

/* The encoded vector. A null one becomes empty, which means the same to Apache. */
struct slice apache_read_acl(struct reader *in);

/* With the password that Apache derives from the id. */
struct state_session apache_session(int64_t id, int32_t timeout_ms);
bool apache_password_fits(int64_t id, struct slice password);

/* Apache's digest of a tree is the sum of its nodes' shares. */
uint64_t apache_node_digest(const struct state_node *node);
/* Of the node at `path` and all below it. */
uint64_t apache_tree_digest(const struct state *state, struct slice path);

/* The payload of a log's record, or of a packet from the leader. */
struct transaction {
    int64_t session_id, zxid, time_ms;
    int32_t xid, type;
    struct slice body;    /* and the digest, if one follows */
    struct slice payload; /* all of it */
};

/* False if it is malformed. The slices point into `payload`. */
bool transaction_decode(struct slice payload, struct transaction *transaction);
/* All that comes before the body. */
void transaction_put_header(struct buf *out, const struct transaction *transaction);

static inline int64_t apache_epoch_of(int64_t zxid)
{
    return zxid >> APACHE_EPOCH_SHIFT;
}

/* Zxids rise by one within an epoch, and a new epoch begins at 1. */
static inline bool apache_zxid_follows(int64_t zxid, int64_t last)
{
    return zxid - 1 == last || (apache_epoch_of(zxid) > apache_epoch_of(last) && (uint32_t)zxid == 1);
}
