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
};

/* It ends a snapshot's nodes, where the root's path is empty, and follows each checksum. */
#define APACHE_END_MARK SLICE_LITERAL("/")

/* A node's owner also says what kind it is. `state` tells a session's id from a TTL that looks the same. */
struct state_stored_stat apache_read_stat(struct reader *in, const struct state *state);
void apache_put_stat(struct buf *out, const struct state_stored_stat *stored);

/* The encoded vector. A null one becomes empty, which means the same to Apache. */
struct slice apache_read_acl(struct reader *in);

/* With the password that Apache derives from the id. */
struct state_session apache_session(int64_t id, int32_t timeout_ms);

uint64_t apache_tree_digest(const struct state *state);
