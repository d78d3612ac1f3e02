#include "apache/replay.h"

#include "apache/input.h"
#include "state/import.h"
#include "state/multi.h"
#include "wire/path.h"

#include <inttypes.h>

enum { DIGEST_BYTES = 12, STAND_IN_TIMEOUT_MS = 0, NEXT_CHILD = -1 };

struct replay replay_new(void)
{
    struct state *state = state_new();
    return (struct replay){state, .from_nothing = true,
                           .own_digest = apache_tree_digest(state, SLICE_LITERAL("/"))};
}

static int malformed(struct error *err)
{
    return error_invalid(err, "the transaction is malformed");
}

static int missing(const struct replay *replay, struct slice path, struct error *err)
{
    return replay->from_nothing
               ? error_invalid(err, "%.*s was never created: a snapshot or an earlier log is missing",
                               SLICE_ARGS(path))
               : 0;
}

static struct slice read_path(struct reader *in)
{
    struct slice path = reader_sized(in);
    if (!slice_starts_with(path, SLICE_LITERAL("/"))) {
        reader_fail(in);
    }
    return path;
}

/* `old_share` is that of the node which it replaces, in the digest. */
static int put_node(struct replay *replay, const struct state_node *node, uint64_t old_share,
                    struct error *err)
{
    int64_t owner = node->stored.session_id;
    if (owner != 0 && !replay->live && state_find_session(replay->state, owner) == NULL) {
        struct state_session stand_in = apache_session(owner, STAND_IN_TIMEOUT_MS);
        state_import_session(replay->state, &stand_in);
    }
    uint64_t share = apache_node_digest(node); /* Now, since the state may have lent the data. */
    if (state_import_node(replay->state, replay->live, node, err)) {
        return err->code;
    }
    replay->own_digest += share - old_share;
    return 0;
}

int replay_put_node(struct replay *replay, const struct state_node *node, struct error *err)
{
    struct state_node old;
    bool replaces = state_inspect(replay->state, node->path, &old);
    return put_node(replay, node, replaces ? apache_node_digest(&old) : 0, err);
}

static void set_child_history(struct replay *replay, struct state_node *parent, int64_t pzxid, int32_t count)
{
    replay->own_digest -= apache_node_digest(parent);
    parent->stored.pzxid = pzxid;
    parent->stored.children_created = count;
    replay->own_digest += apache_node_digest(parent);
    state_import_child_history(replay->state, parent->path, pzxid, count);
}

static bool remove_subtree(struct replay *replay, struct slice path)
{
    uint64_t share = apache_tree_digest(replay->state, path);
    bool removed = state_import_delete(replay->state, replay->live, path);
    replay->own_digest -= removed ? share : 0;
    return removed;
}

static void reply_stat(const struct replay *replay, struct slice path)
{
    struct wire_stat stat;
    if (replay->reply && state_stat(replay->state, path, &stat)) {
        wire_put_stat(replay->reply, &stat);
    }
}

/* Returns the parent's count of children created, as of this one. */
static int32_t read_create(const struct transaction *transaction, struct reader *in, struct state_node *node)
{
    struct state_stored_stat *stored = &node->stored;
    node->path = read_path(in);
    node->data = reader_sized(in);
    node->acl = apache_read_acl(in);
    stored->czxid = stored->mzxid = stored->pzxid = transaction->zxid;
    stored->ctime_ms = stored->mtime_ms = transaction->time_ms;
    if (transaction->type == WIRE_CREATE_CONTAINER) {
        stored->kind = STATE_CONTAINER;
    } else if (transaction->type == WIRE_CREATE_TTL) {
        stored->kind = STATE_TTL;
    } else if (reader_bool(in)) {
        stored->kind = STATE_EPHEMERAL;
        stored->session_id = transaction->session_id;
    }
    int32_t count = in->left == 0 && transaction->type == WIRE_CREATE ? NEXT_CHILD : reader_i32(in);
    stored->ttl_ms = stored->kind == STATE_TTL ? reader_i64(in) : 0;
    return count;
}

static int create(struct replay *replay, const struct transaction *transaction, struct reader *in,
                  struct error *err)
{
    struct state_node node = {0}, parent;
    int32_t count = read_create(transaction, in, &node);
    if (in->failed) {
        return malformed(err);
    }
    struct slice parent_path = wire_path_parent(node.path);
    /* An ephemeral there is a later node of the same name. */
    if (!state_inspect(replay->state, parent_path, &parent) || parent.stored.kind == STATE_EPHEMERAL) {
        return missing(replay, parent_path, err);
    }
    if (count == NEXT_CHILD) { /* Release 3.3 did not log the count. */
        count = (int32_t)((uint32_t)parent.stored.children_created + 1);
    }
    if (count > parent.stored.children_created) {
        set_child_history(replay, &parent, transaction->zxid, count);
    }
    /* If the snapshot has the node already, all that it shows there comes again in later transactions. */
    (void)remove_subtree(replay, node.path);
    if (replay_put_node(replay, &node, err)) {
        return err->code;
    }
    if (replay->reply) {
        buf_put_sized(replay->reply, node.path);
    }
    if (transaction->type != WIRE_CREATE) {
        reply_stat(replay, node.path);
    }
    return 0;
}

static int delete_node(struct replay *replay, int64_t zxid, struct reader *in, struct error *err)
{
    struct slice path = read_path(in), parent_path = wire_path_parent(path);
    if (in->failed) {
        return malformed(err);
    }
    struct state_node found;
    if (state_inspect(replay->state, parent_path, &found) && zxid > found.stored.pzxid) {
        set_child_history(replay, &found, zxid, found.stored.children_created);
    }
    return remove_subtree(replay, path) ? 0 : missing(replay, path, err);
}

static int change(struct replay *replay, const struct transaction *transaction, struct reader *in,
                  struct error *err)
{
    bool sets_acl = transaction->type == WIRE_SET_ACL;
    struct slice path = read_path(in);
    struct slice value = sets_acl ? apache_read_acl(in) : reader_sized(in);
    int32_t version = reader_i32(in);
    if (in->failed) {
        return malformed(err);
    }
    struct state_node node;
    if (!state_inspect(replay->state, path, &node)) {
        return missing(replay, path, err);
    }
    uint64_t old_share = apache_node_digest(&node);
    if (sets_acl) {
        node.acl = value;
        node.stored.aversion = version;
    } else {
        node.data = value;
        node.stored.version = version;
        node.stored.mzxid = transaction->zxid;
        node.stored.mtime_ms = transaction->time_ms;
    }
    int rc = put_node(replay, &node, old_share, err);
    reply_stat(replay, path);
    return rc;
}

static int open_session(struct replay *replay, int64_t id, struct reader *in, struct error *err)
{
    struct state_session session = apache_session(id, reader_i32(in));
    if (in->failed || id == 0) {
        return malformed(err);
    }
    state_import_session(replay->state, &session);
    return 0;
}

static bool only_digest_follows(struct reader in)
{
    return in.left == DIGEST_BYTES && reader_i32(&in) == APACHE_DIGEST_VERSION;
}

static bool spend(struct replay *replay)
{
    if (replay->budget) {
        replay->has_stopped = *replay->budget == 0;
        *replay->budget -= !replay->has_stopped;
    }
    return !replay->has_stopped;
}

static bool note_path(void *path, const struct state_node *node)
{
    buf_put_sized(path, node->path);
    return false;
}

static void end_session(struct replay *replay, int64_t id, int64_t zxid)
{
    struct buf path = {0};
    struct error ignored;
    for (size_t left = state_ephemeral_count(replay->state, id); left > 0 && spend(replay); left--) {
        path.len = 0;
        state_each_ephemeral(replay->state, id, note_path, &path);
        struct reader in = reader_of(buf_slice(&path));
        (void)delete_node(replay, zxid, &in, &ignored);
    }
    buf_free(&path);
    if (!replay->has_stopped) {
        state_import_session_end(replay->state, id, zxid);
    }
}

static int close_session(struct replay *replay, const struct transaction *transaction, struct reader *in,
                         struct error *err)
{
    /* The list of its ephemerals came with 3.6, and can be switched off. */
    bool listed = in->left > 0 && !only_digest_follows(*in);
    int32_t count = listed ? wire_read_count(in, WIRE_LENGTH_BYTES) : 0;
    int32_t done = replay->place.paths;
    size_t list_bytes = in->left;
    (void)reader_take(in, replay->place.bytes);
    replay->place = (struct replay_place){0};
    for (; done < count && spend(replay); done++) {
        /* Apache's list can name a node that is gone, so that is no sign of lost history. */
        if (delete_node(replay, transaction->zxid, in, err) != 0 && in->failed) {
            return err->code;
        }
    }
    end_session(replay, transaction->session_id, transaction->zxid);
    if (replay->has_stopped) {
        replay->place = (struct replay_place){done, list_bytes - in->left};
        return 0;
    }
    return in->failed ? malformed(err) : 0;
}

/* Any but a multi. `in` is left after the body. */
static int apply_single(struct replay *replay, const struct transaction *transaction, struct reader *in,
                        struct error *err)
{
    switch (transaction->type) {
    case WIRE_CREATE:
    case WIRE_CREATE2:
    case WIRE_CREATE_CONTAINER:
    case WIRE_CREATE_TTL:
        return create(replay, transaction, in, err);
    case WIRE_DELETE:
    case WIRE_DELETE_CONTAINER:
        return delete_node(replay, transaction->zxid, in, err);
    case WIRE_SET_DATA:
    case WIRE_RECONFIG:
    case WIRE_SET_ACL:
        return change(replay, transaction, in, err);
    case WIRE_CREATE_SESSION:
        return open_session(replay, transaction->session_id, in, err);
    case WIRE_CLOSE_SESSION:
        return close_session(replay, transaction, in, err);
    case WIRE_ERROR:
        replay->error = reader_i32(in);
        return 0;
    case WIRE_CHECK:
        return 0;
    default:
        return error_invalid(err, "transactions of type %" PRId32 " are unknown", transaction->type);
    }
}

static void reply_to_part(struct replay *replay, int32_t type, struct reader body, bool failed)
{
    if (!failed) {
        bool has_stat = type == WIRE_CREATE_CONTAINER || type == WIRE_CREATE_TTL;
        wire_put_multi_header(replay->reply,
                              (struct wire_multi_header){has_stat ? WIRE_CREATE2 : type, false, WIRE_OK});
        return;
    }
    enum wire_error error = type == WIRE_ERROR ? reader_i32(&body) : WIRE_OK;
    multi_put_error(replay->reply, error);
    if (error == WIRE_SESSION_MOVED || error == WIRE_SESSION_EXPIRED) {
        replay->error = error;
    }
}

static int apply_multi(struct replay *replay, const struct transaction *transaction, struct reader *in,
                       struct error *err)
{
    int32_t count = wire_read_count(in, 2 * WIRE_LENGTH_BYTES);
    struct reader parts = *in;
    /* In a multi that failed, the parts before the failure are logged as if they had succeeded. */
    bool failed = false;
    for (int32_t i = 0; i < count; i++) {
        failed |= reader_i32(in) == WIRE_ERROR;
        (void)reader_sized(in);
    }
    if (in->failed) {
        return malformed(err);
    }
    for (int32_t i = 0; i < count; i++) {
        struct transaction part = *transaction;
        part.type = reader_i32(&parts);
        struct reader body = reader_of(reader_sized(&parts));
        if (replay->reply) {
            reply_to_part(replay, part.type, body, failed);
        }
        if (!failed && apply_single(replay, &part, &body, err) != 0) {
            return err->code;
        }
    }
    if (replay->reply) {
        wire_put_multi_header(replay->reply, WIRE_MULTI_END);
    }
    return 0;
}

int replay_apply(struct replay *replay, const struct transaction *transaction, struct error *err)
{
    struct reader in = reader_of(transaction->body);
    if ((transaction->type == WIRE_MULTI ? apply_multi : apply_single)(replay, transaction, &in, err) != 0) {
        return err->code;
    }
    if (only_digest_follows(in)) {
        (void)reader_i32(&in);
        replay->digest = reader_u64(&in);
        replay->digest_zxid = transaction->zxid;
    } else if (transaction->type == WIRE_ERROR && replay->digest_zxid != 0 &&
               replay->digest_zxid == transaction->zxid - 1) {
        replay->digest_zxid = transaction->zxid; /* It carries no digest, and changes nothing. */
    }
    return 0;
}

static void list_stand_in(void *arg, const struct state_session *session)
{
    if (session->timeout_ms <= STAND_IN_TIMEOUT_MS) {
        buf_put_i64(arg, session->id);
    }
}

static void end_stand_ins(struct replay *replay, int64_t zxid, const struct apache_listener *listener)
{
    const struct state *state = replay->state;
    struct buf ids = {0};
    state_each_session(state, list_stand_in, &ids);
    for (struct reader in = reader_of(buf_slice(&ids)); in.left > 0;) {
        int64_t id = reader_i64(&in);
        size_t count = state_ephemeral_count(state, id);
        if (count > 0) {
            apache_warn(listener, "session 0x%" PRIx64 " has ended, so its %zu ephemeral nodes are left out",
                        (uint64_t)id, count);
        }
        end_session(replay, id, zxid);
    }
    buf_free(&ids);
}

static bool warn_of_unknown_acl(void *listener, const struct state_node *node)
{
    if (slice_equal(node->acl, REPLAY_UNKNOWN_ACL)) {
        apache_warn(listener, "the ACL of %.*s is in no file, so only a super user may use that node",
                    SLICE_ARGS(node->path));
    }
    return true;
}

enum apache_digest replay_finish(struct replay *replay, int64_t last_zxid,
                                 const struct apache_listener *listener)
{
    enum apache_digest digest = APACHE_DIGEST_ABSENT;
    if (replay->highest_zxid > last_zxid) {
        apache_warn(listener,
                    "the snapshot shows writes up to zxid 0x%" PRIx64 " and the logs end at 0x%" PRIx64
                    ", so the writes between are there only in part",
                    (uint64_t)replay->highest_zxid, (uint64_t)last_zxid);
    } else if (replay->digest_zxid != 0 && replay->digest_zxid == last_zxid) {
        digest = replay->own_digest == replay->digest ? APACHE_DIGEST_EQUAL : APACHE_DIGEST_DIFFERENT;
    }
    if (digest == APACHE_DIGEST_DIFFERENT) {
        apache_warn(listener, "the tree differs from the digest that ZooKeeper recorded at zxid 0x%" PRIx64,
                    (uint64_t)last_zxid);
    }
    if (replay->has_unknown_acls) {
        state_each_node(replay->state, SLICE_LITERAL("/"), warn_of_unknown_acl, (void *)listener);
    }
    end_stand_ins(replay, last_zxid, listener);
    state_import_finish(replay->state, MAX(last_zxid, replay->highest_zxid));
    return digest;
}
