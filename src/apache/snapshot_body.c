#include "apache/snapshot_body.h"

#include "state/import.h"

#include <stdlib.h>

struct keyed_acl {
    struct table_link link;
    int64_t key;
    size_t size;
    uint8_t encoded[];
};

static int read_session(struct snapshot_body *body, struct reader *in, struct error *err)
{
    int64_t id = reader_i64(in);
    struct state_session session = apache_session(id, reader_i32(in));
    if (in->failed || body->replay == NULL) {
        return 0;
    }
    if (id == 0) {
        return error_invalid(err, "a session has the id 0");
    }
    state_import_session(body->replay->state, &session);
    return 0;
}

static int read_acl(struct snapshot_body *body, struct reader *in)
{
    int64_t key = reader_i64(in);
    struct slice encoded = apache_read_acl(in);
    if (!in->failed && body->replay) {
        struct keyed_acl *acl = must_alloc(sizeof *acl + encoded.len);
        *acl = (struct keyed_acl){.key = key, .size = encoded.len};
        memcpy(acl->encoded, encoded.data, encoded.len);
        table_insert(&body->acls, &acl->link, table_hash_number((uint64_t)key));
    }
    return 0;
}

/* The table is written before the nodes, so it can lack the ACL of one that changed in between. */
static struct slice acl_by_key(struct snapshot_body *body, int64_t key)
{
    if (key == APACHE_OPEN_ACL_KEY) {
        return STATE_OPEN_ACL;
    }
    uint64_t hash = table_hash_number((uint64_t)key);
    for (struct table_link *link = table_first(&body->acls, hash); link; link = table_next(link)) {
        const struct keyed_acl *acl = CONTAINER_OF(link, struct keyed_acl, link);
        if (acl->key == key) {
            return slice_of(acl->encoded, acl->size);
        }
    }
    body->replay->has_unknown_acls = true;
    return REPLAY_UNKNOWN_ACL;
}

static int read_node(struct snapshot_body *body, struct reader *in, struct error *err)
{
    struct replay *replay = body->replay;
    struct state_node node = {.path = reader_sized(in)};
    if (slice_equal(node.path, APACHE_END_MARK)) {
        body->part = BODY_ENDED;
        return 0;
    }
    node.data = reader_sized(in);
    int64_t acl_key = reader_i64(in);
    struct reader stat = reader_of(reader_take(in, APACHE_STAT_BYTES));
    if (in->failed || replay == NULL) {
        return 0;
    }
    replay->from_nothing = false;
    node.stored = apache_read_stat(&stat, replay->state);
    node.acl = acl_by_key(body, acl_key);
    node.path = node.path.len == 0 ? SLICE_LITERAL("/") : node.path;
    /* The config node's mzxid is the configuration's version, which need not be any transaction's. */
    if (!slice_is(node.path, "/zookeeper/config")) {
        replay->highest_zxid = MAX(replay->highest_zxid, MAX(node.stored.mzxid, node.stored.pzxid));
    }
    return replay_put_node(replay, &node, err);
}

int snapshot_body_take(struct snapshot_body *body, struct reader *in, struct error *err)
{
    if (body->part == BODY_NODES) {
        return read_node(body, in, err);
    }
    int rc = 0;
    if (body->left == 0) {
        body->left = reader_i32(in);
    } else {
        rc = body->part == BODY_SESSIONS ? read_session(body, in, err) : read_acl(body, in);
        body->left -= !in->failed;
    }
    body->part += !in->failed && body->left == 0;
    return body->left < 0 ? error_invalid(err, "a count is negative") : rc;
}

void snapshot_body_free(struct snapshot_body *body)
{
    TABLE_EACH (link, &body->acls) {
        free(CONTAINER_OF(link, struct keyed_acl, link));
    }
    table_free(&body->acls);
}
