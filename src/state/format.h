/* A snapshot is a run of records, cut into chunks between any two. Numbers are big-endian, and "sized" is a
 * 32-bit length, -1 for null, and the bytes. Each record is sized, and begins with a byte for its type:
 *
 *     header   u32 version, i64 zxid, u64 last session number, u64 sessions, u64 nodes, u64 digest,
 *              sized config
 *     session  i64 id, i32 timeout, u32 resume count, the password
 *     ACL      the vector, as the protocol encodes it
 *     node     u8 flags, u32 parent, u32 ACL, sized name, sized data, i64 czxid, i64 ctime, and then
 *                  an ephemeral's i64 session, or a TTL node's i64 TTL;
 *                  with SNAPSHOT_MODIFIED, i64 mzxid, i64 mtime, i32 version, i32 aversion;
 *                  with SNAPSHOT_BRANCH, i64 pzxid, i32 children created
 *     filler   nothing
 *
 * The header is first, and a record comes after all that it refers to, so the first node is the root. A node
 * names its ACL by counting ACL records from 0, and its parent by counting nodes with SNAPSHOT_BRANCH. */
#pragma once

enum { SNAPSHOT_VERSION = 1 };

enum snapshot_record { SNAPSHOT_HEADER = 1, SNAPSHOT_SESSION, SNAPSHOT_ACL, SNAPSHOT_NODE, SNAPSHOT_FILLER };

enum snapshot_node_flag {
    SNAPSHOT_KIND_MASK = 3, /* an enum state_node_kind */
    SNAPSHOT_MODIFIED = 1 << 2,
    SNAPSHOT_BRANCH = 1 << 3,
    SNAPSHOT_FLAGS_KNOWN = (1 << 4) - 1,
};
