#include "apache/snapshot.h"

#include "apache/input.h"
#include "base/table.h"
#include "state/import.h"

#include <stdlib.h>

enum { SEAL_BYTES = 13, DIGEST_BYTES = 20 };

struct keyed_acl {
    struct table_link link;
    int64_t key;
    size_t size;
    uint8_t encoded[];
};

struct reading {
    struct input input;
    struct replay *replay;
    struct table acls;
    int32_t count; /* the last one read */
    bool nodes_ended;
};

/* Reads one record, and acts on it unless `in` has failed. It is then called again with more bytes. */
typedef int (*record_reader)(struct reading *reading, struct reader *in, struct error *err);

/* Records do not say how long they are. */
static int take_record(struct reading *reading, record_reader read, struct error *err)
{
    struct input *input = &reading->input;
    for (size_t wanted = 1;;) {
        struct slice ahead;
        if (input_peek(input, wanted, &ahead, err) != 0) {
            return err->code;
        }
        struct reader in = reader_of(ahead);
        if (read(reading, &in, err) != 0) {
            break;
        }
        if (!in.failed) {
            input_take(input, ahead.len - in.left);
            return 0;
        }
        if (ahead.len < wanted || ahead.len >= INPUT_RECORD_BYTES_MAX) {
            error_invalid(err, "the snapshot is unfinished, or a length here is damaged");
            break;
        }
        wanted = MIN(2 * ahead.len, INPUT_RECORD_BYTES_MAX);
    }
    return input_blame(input, input->offset, err);
}

static int read_count(struct reading *reading, struct reader *in, struct error *err)
{
    reading->count = reader_i32(in);
    return reading->count < 0 ? error_invalid(err, "a count is negative") : 0;
}

static int take_list(struct reading *reading, record_reader read, struct error *err)
{
    int result = take_record(reading, read_count, err);
    for (; result == 0 && reading->count > 0; reading->count--) {
        result = take_record(reading, read, err);
    }
    return result;
}

static int read_session(struct reading *reading, struct reader *in, struct error *err)
{
    int64_t id = reader_i64(in);
    struct state_session session = apache_session(id, reader_i32(in));
    if (in->failed) {
        return 0;
    }
    if (id == 0) {
        return error_invalid(err, "a session has the id 0");
    }
    state_import_session(reading->replay->state, &session);
    return 0;
}

static void keep_acl(struct reading *reading, int64_t key, struct slice encoded)
{
    struct keyed_acl *acl = must_alloc(sizeof *acl + encoded.len);
    *acl = (struct keyed_acl){.key = key, .size = encoded.len};
    memcpy(acl->encoded, encoded.data, encoded.len);
    table_insert(&reading->acls, &acl->link, table_hash_number((uint64_t)key));
}

static int read_acl(struct reading *reading, struct reader *in, struct error *err)
{
    (void)err;
    int64_t key = reader_i64(in);
    struct slice encoded = apache_read_acl(in);
    if (!in->failed) {
        keep_acl(reading, key, encoded);
    }
    return 0;
}

/* The table is written before the nodes, so it can lack the ACL of one that changed in between. */
static struct slice acl_by_key(struct reading *reading, int64_t key)
{
    uint64_t hash = table_hash_number((uint64_t)key);
    for (struct table_link *link = table_first(&reading->acls, hash); link; link = table_next(link)) {
        const struct keyed_acl *acl = CONTAINER_OF(link, struct keyed_acl, link);
        if (acl->key == key) {
            return slice_of(acl->encoded, acl->size);
        }
    }
    reading->replay->has_unknown_acls = true;
    return REPLAY_UNKNOWN_ACL;
}

static int read_node(struct reading *reading, struct reader *in, struct error *err)
{
    struct replay *replay = reading->replay;
    struct state_node node = {.path = reader_sized(in)};
    reading->nodes_ended = slice_equal(node.path, APACHE_END_MARK);
    if (reading->nodes_ended) {
        return 0;
    }
    node.data = reader_sized(in);
    int64_t acl_key = reader_i64(in);
    node.stored = apache_read_stat(in, replay->state);
    if (in->failed) {
        return 0;
    }
    node.acl = acl_by_key(reading, acl_key);
    node.path = node.path.len == 0 ? SLICE_LITERAL("/") : node.path;
    /* The config node's mzxid is the configuration's version, which need not be any transaction's. */
    if (!slice_is(node.path, "/zookeeper/config")) {
        replay->highest_zxid = MAX(replay->highest_zxid, MAX(node.stored.mzxid, node.stored.pzxid));
    }
    return replay_put_node(replay, &node, err);
}

static int read_seal(struct reading *reading, struct reader *in, struct error *err)
{
    uint64_t checksum = reader_u64(in);
    struct slice mark = reader_sized(in);
    if (!in->failed && (checksum != reading->input.checksum || !slice_equal(mark, APACHE_END_MARK))) {
        return error_invalid(err, "the checksum of all before it is wrong");
    }
    return 0;
}

/* The parts after the first seal have no labels, and the tree is whole without them. */
static int take_digest(struct reading *reading, struct error *err)
{
    struct slice ahead;
    if (input_peek(&reading->input, DIGEST_BYTES + SEAL_BYTES, &ahead, err) != 0) {
        return err->code;
    }
    struct reader in = reader_of(ahead);
    int64_t zxid = reader_i64(&in);
    if (ahead.len < DIGEST_BYTES + SEAL_BYTES || reader_i32(&in) != APACHE_DIGEST_VERSION) {
        return 0;
    }
    struct replay *replay = reading->replay;
    replay->digest = reader_u64(&in);
    replay->digest_zxid = zxid;
    replay->highest_zxid = MAX(replay->highest_zxid, zxid);
    input_take(&reading->input, DIGEST_BYTES);
    return take_record(reading, read_seal, err);
}

static int take_all(struct reading *reading, struct error *err)
{
    if (input_take_header(&reading->input, APACHE_SNAPSHOT_MAGIC, err) != 0 ||
        take_list(reading, read_session, err) != 0 || take_list(reading, read_acl, err) != 0) {
        return err->code;
    }
    while (!reading->nodes_ended) {
        if (take_record(reading, read_node, err) != 0) {
            return err->code;
        }
    }
    return take_record(reading, read_seal, err) != 0 ? err->code : take_digest(reading, err);
}

int apache_read_snapshot(const struct apache_file *file, const struct apache_listener *listener,
                         struct replay *replay, struct error *err)
{
    struct reading reading = {.replay = replay};
    replay->from_nothing = false;
    keep_acl(&reading, APACHE_OPEN_ACL_KEY, STATE_OPEN_ACL);
    int result = input_open(&reading.input, file, listener, err) != 0 ? err->code : take_all(&reading, err);
    input_close(&reading.input);
    TABLE_EACH (link, &reading.acls) {
        free(CONTAINER_OF(link, struct keyed_acl, link));
    }
    table_free(&reading.acls);
    return result;
}
