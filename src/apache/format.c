#include "apache/format.h"

#include "state/import.h"

#include <zlib.h>

/* The top 24 bits of a TTL node's owner. Release 3.5.3 alone used the second. */
enum { TTL_BITS = 40, TTL_MARK = 0xff0000, TTL_MARK_3_5_3 = 0x800000 };
#define CONTAINER_OWNER INT64_MIN

static void set_owner(struct state_stored_stat *stored, int64_t owner, const struct state *state)
{
    uint64_t mark = (uint64_t)owner >> TTL_BITS;
    if (owner == 0 || owner == CONTAINER_OWNER) {
        stored->kind = owner == 0 ? STATE_PERSISTENT : STATE_CONTAINER;
    } else if ((mark == TTL_MARK || mark == TTL_MARK_3_5_3) && state_find_session(state, owner) == NULL) {
        stored->kind = STATE_TTL;
        stored->ttl_ms = owner & WIRE_TTL_MS_MAX;
    } else {
        stored->kind = STATE_EPHEMERAL;
        stored->session_id = owner;
    }
}

static int64_t owner_of(const struct state_stored_stat *stored)
{
    if (stored->kind == STATE_TTL) {
        return (int64_t)((uint64_t)TTL_MARK << TTL_BITS) | stored->ttl_ms;
    }
    return stored->kind == STATE_CONTAINER ? CONTAINER_OWNER : stored->session_id;
}

struct state_stored_stat apache_read_stat(struct reader *in, const struct state *state)
{
    struct state_stored_stat stored = {0};
    stored.czxid = reader_i64(in);
    stored.mzxid = reader_i64(in);
    stored.ctime_ms = reader_i64(in);
    stored.mtime_ms = reader_i64(in);
    stored.version = reader_i32(in);
    stored.children_created = reader_i32(in);
    stored.aversion = reader_i32(in);
    set_owner(&stored, reader_i64(in), state);
    stored.pzxid = reader_i64(in);
    return stored;
}

/* The run of fields that a snapshot and the digest have in common. */
static void put_times_to_owner(struct buf *out, const struct state_stored_stat *stored)
{
    buf_put_i64(out, stored->ctime_ms);
    buf_put_i64(out, stored->mtime_ms);
    buf_put_i32(out, stored->version);
    buf_put_i32(out, stored->children_created);
    buf_put_i32(out, stored->aversion);
    buf_put_i64(out, owner_of(stored));
}

void apache_put_stat(struct buf *out, const struct state_stored_stat *stored)
{
    buf_put_i64(out, stored->czxid);
    buf_put_i64(out, stored->mzxid);
    put_times_to_owner(out, stored);
    buf_put_i64(out, stored->pzxid);
}

struct slice apache_read_acl(struct reader *in)
{
    struct slice encoded = wire_read_acl_vector(in);
    return encoded.len > WIRE_LENGTH_BYTES ? encoded : SLICE_LITERAL("\0\0\0\0");
}

/* java.util.Random, seeded as ZooKeeper does. Only the low 48 bits of its state are ever used. */
struct state_session apache_session(int64_t id, int32_t timeout_ms)
{
    static const uint64_t secret = 0xb3415c00, multiplier = 0x5deece66d, increment = 11;
    struct state_session session = {.id = id, .timeout_ms = timeout_ms};
    uint64_t seed = (uint64_t)id ^ secret ^ multiplier;
    for (size_t at = 0; at < sizeof session.password; at += sizeof(uint32_t)) {
        seed = seed * multiplier + increment;
        uint32_t word = htole32((uint32_t)(seed >> 16));
        memcpy(session.password + at, &word, sizeof word);
    }
    return session;
}

bool apache_password_fits(int64_t id, struct slice password)
{
    struct state_session session = apache_session(id, 0);
    return slice_equal(password, slice_of(session.password, sizeof session.password));
}

/* zlib starts afresh at a null pointer. */
static uLong extend_crc(uLong crc, struct slice bytes)
{
    return bytes.len > 0 ? crc32_z(crc, bytes.data, bytes.len) : crc;
}

uint64_t apache_node_digest(const struct state_node *node)
{
    if (slice_starts_with(node->path, SLICE_LITERAL("/zookeeper/"))) {
        return 0;
    }
    uint8_t room[APACHE_STAT_BYTES];
    struct buf stat = {room, .cap = sizeof room};
    buf_put_i64(&stat, node->stored.czxid);
    buf_put_i64(&stat, node->stored.mzxid);
    buf_put_i64(&stat, node->stored.pzxid);
    put_times_to_owner(&stat, &node->stored);
    uLong crc = node->path.len == 1 ? 0 : extend_crc(0, node->path);
    return extend_crc(extend_crc(crc, node->data), buf_slice(&stat));
}

static bool add_to_digest(void *sum, const struct state_node *node)
{
    *(uint64_t *)sum += apache_node_digest(node);
    return true;
}

uint64_t apache_tree_digest(const struct state *state, struct slice path)
{
    uint64_t sum = 0;
    state_each_node(state, path, add_to_digest, &sum);
    return sum;
}

bool transaction_decode(struct slice payload, struct transaction *transaction)
{
    struct reader in = reader_of(payload);
    transaction->payload = payload;
    transaction->session_id = reader_i64(&in);
    transaction->xid = reader_i32(&in);
    transaction->zxid = reader_i64(&in);
    transaction->time_ms = reader_i64(&in);
    transaction->type = reader_i32(&in);
    transaction->body = reader_rest(&in);
    return !in.failed && transaction->zxid >= 0 && transaction->zxid <= STATE_ZXID_MAX;
}

void transaction_put_header(struct buf *out, const struct transaction *transaction)
{
    buf_put_i64(out, transaction->session_id);
    buf_put_i32(out, transaction->xid);
    buf_put_i64(out, transaction->zxid);
    buf_put_i64(out, transaction->time_ms);
    buf_put_i32(out, transaction->type);
}
