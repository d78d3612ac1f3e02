/* Writing a snapshot in slices while the tree goes on changing.
 *
 * A snapshot begins a new epoch. A node takes on that epoch when it is written out, and new nodes are born
 * with it, so each node of the old tree is written exactly once, by whichever reaches it first: the walk, or
 * a write that is about to change it. A write puts the old form in the backlog, after any ancestors that are
 * still unwritten. The backlog goes out before the walk continues, so parents always come first.
 *
 * The walk follows the list of branches, and each one's children from the last position down. */
#include "state/snapshot.h"

#include "state/format.h"

static size_t begin_record(struct buf *out, enum snapshot_record type)
{
    size_t start = buf_begin_sized(out);
    buf_put_u8(out, (uint8_t)type);
    return start;
}

static void put_header(const struct state *state, struct buf *out)
{
    struct state_totals totals = state_totals(state);
    size_t record = begin_record(out, SNAPSHOT_HEADER);
    buf_put_u32(out, SNAPSHOT_VERSION);
    buf_put_i64(out, state->zxid);
    buf_put_u64(out, state->last_session_number);
    buf_put_u64(out, totals.sessions);
    buf_put_u64(out, totals.nodes);
    buf_put_u64(out, state_digest(state));
    buf_put_sized(out, state_stored_config(state));
    buf_end_sized(out, record);
}

bool state_snapshot_peek(struct slice chunk, int64_t *zxid, uint64_t *digest)
{
    struct reader records = reader_of(chunk);
    struct reader in = reader_of(reader_sized(&records));
    bool is_header = reader_u8(&in) == SNAPSHOT_HEADER && reader_u32(&in) == SNAPSHOT_VERSION;
    *zxid = reader_i64(&in);
    (void)reader_take(&in, 3 * sizeof(uint64_t));
    *digest = reader_u64(&in);
    return is_header && !in.failed;
}

static void put_session(void *arg, const struct state_session *session)
{
    struct buf *out = arg;
    size_t record = begin_record(out, SNAPSHOT_SESSION);
    buf_put_i64(out, session->id);
    buf_put_i32(out, session->timeout_ms);
    buf_put_u32(out, session->resume_count);
    buf_put(out, session->password, sizeof session->password);
    buf_end_sized(out, record);
}

static void put_acl(struct snapshot *snapshot, struct acl *acl, struct buf *out)
{
    size_t record = begin_record(out, SNAPSHOT_ACL);
    buf_put_slice(out, acl_encoded(acl));
    buf_end_sized(out, record);
    acl->snapshot_epoch = snapshot->epoch;
    acl->snapshot_number = snapshot->acls_written++;
}

static void put_node(struct snapshot *snapshot, struct node *node, struct buf *out)
{
    struct node_content content = node_content(node);
    const struct state_stored_stat *stored = &content.stored;
    const struct branch *above = node_above(node);
    size_t record = begin_record(out, SNAPSHOT_NODE);
    buf_put_u8(out, (uint8_t)(node->kind | (node->is_modified ? SNAPSHOT_MODIFIED : 0) |
                              (node->has_branch ? SNAPSHOT_BRANCH : 0)));
    buf_put_u32(out, above ? above->snapshot_number : 0);
    buf_put_u32(out, node->acl->snapshot_number);
    buf_put_sized(out, node_name(node));
    buf_put_sized(out, content.data);
    buf_put_i64(out, stored->czxid);
    buf_put_i64(out, stored->ctime_ms);
    if (node->kind == STATE_EPHEMERAL || node->kind == STATE_TTL) {
        buf_put_i64(out, node_lifetime(node)->owner_or_ttl);
    }
    if (node->is_modified) {
        buf_put_i64(out, stored->mzxid);
        buf_put_i64(out, stored->mtime_ms);
        buf_put_i32(out, stored->version);
        buf_put_i32(out, stored->aversion);
    }
    if (node->has_branch) {
        buf_put_i64(out, stored->pzxid);
        buf_put_i32(out, stored->children_created);
        node->branch->snapshot_number = snapshot->branches_written++;
    }
    buf_end_sized(out, record);
    node->snapshot_epoch = snapshot->epoch;
    snapshot->nodes_left--;
}

/* One record toward writing the node: its ACL if that is unwritten, else the node itself. */
static void put_next_record(struct snapshot *snapshot, struct node *node, struct buf *out)
{
    if (node->acl->snapshot_epoch != snapshot->epoch) {
        put_acl(snapshot, node->acl, out);
    } else {
        put_node(snapshot, node, out);
    }
}

void snapshot_write_early(struct snapshot *snapshot, struct node *node)
{
    struct buf waiting = {0}; /* a stack of the nodes below the one in hand */
    for (const struct branch *above = node_above(node);
         above && above->node->snapshot_epoch != snapshot->epoch; above = above->parent) {
        buf_put(&waiting, &node, sizeof(struct node *));
        node = above->node;
    }
    for (;;) {
        while (node->snapshot_epoch != snapshot->epoch) {
            put_next_record(snapshot, node, &snapshot->backlog.buf);
        }
        if (waiting.len == 0) {
            break;
        }
        waiting.len -= sizeof(struct node *);
        memcpy(&node, waiting.data + waiting.len, sizeof(struct node *));
    }
    buf_free(&waiting);
}

static void enter_branch(struct snapshot *snapshot, struct list_link *link)
{
    snapshot->branch = link;
    snapshot->position = UINT32_MAX;
}

void snapshot_forget_branch(struct snapshot *snapshot, const struct node *node)
{
    if (node->has_branch && snapshot->branch == &node->branch->link) {
        enter_branch(snapshot, snapshot->branch->next);
    }
}

void state_snapshot_begin(struct state *state)
{
    struct snapshot *snapshot = &state->snapshot;
    ASSERT(!snapshot->running);
    *snapshot = (struct snapshot){
        .running = true, .epoch = snapshot->epoch + 1, .nodes_left = state_totals(state).nodes};
    enter_branch(snapshot, state->branches.first);
    put_header(state, &snapshot->backlog.buf);
    state_each_session(state, put_session, &snapshot->backlog.buf);
    snapshot_write_early(snapshot, state->root->node);
}

void state_snapshot_abandon(struct state *state)
{
    queue_free(&state->snapshot.backlog);
    state->snapshot = (struct snapshot){.epoch = state->snapshot.epoch};
}

/* Moves whole records to the chunk until it is `full_len` long. */
static void send_backlog(struct snapshot *snapshot, struct buf *chunk, size_t full_len)
{
    struct slice unsent = queue_peek(&snapshot->backlog);
    struct reader records = reader_of(unsent);
    while (records.left > 0 && chunk->len + (unsent.len - records.left) < full_len) {
        (void)reader_sized(&records);
    }
    buf_put(chunk, unsent.data, unsent.len - records.left);
    queue_drop(&snapshot->backlog, unsent.len - records.left);
}

/* Writes at most one record, or moves on by one place. */
static void walk_step(struct snapshot *snapshot, struct buf *chunk)
{
    ASSERT(snapshot->branch != NULL);
    const struct branch *branch = CONTAINER_OF(snapshot->branch, struct branch, link);
    snapshot->position = MIN(snapshot->position, branch->child_count);
    if (snapshot->position == 0) {
        enter_branch(snapshot, branch->link.next);
        return;
    }
    struct node *node = branch->children[snapshot->position - 1];
    if (node->snapshot_epoch != snapshot->epoch) {
        put_next_record(snapshot, node, chunk);
    }
    if (node->snapshot_epoch == snapshot->epoch) {
        snapshot->position--;
    }
}

bool state_snapshot_next(struct state *state, size_t budget_bytes, struct buf *chunk)
{
    /* Passing over a node that was written early is work too, so steps are limited as well as bytes. */
    enum { BYTES_PER_STEP = 32 };
    struct snapshot *snapshot = &state->snapshot;
    ASSERT(snapshot->running);
    size_t start = chunk->len, full_len = start + MAX(MIN(budget_bytes, SIZE_MAX - start), 1);
    send_backlog(snapshot, chunk, full_len);
    for (size_t steps = budget_bytes / BYTES_PER_STEP + 1;
         steps > 0 && snapshot->nodes_left > 0 && chunk->len < full_len; steps--) {
        walk_step(snapshot, chunk);
    }
    if (chunk->len == start) {
        buf_end_sized(chunk, begin_record(chunk, SNAPSHOT_FILLER));
    }
    if (snapshot->nodes_left > 0 || queue_length(&snapshot->backlog) > 0) {
        return true;
    }
    state_snapshot_abandon(state);
    return false;
}
