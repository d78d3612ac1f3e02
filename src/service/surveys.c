/* A client is shown a session only if it could learn that session's address in another way: it is its own;
 * it owns a node that the client may read, as for `locks`; or its server answers `cons`.
 *
 * A count of bytes gives away the length of data, or of a password. So none that a client is shown includes a
 * node that it may not read, or another's login.
 *
 * A page holds the sessions whose ids hash into a range of slots. So a listing keeps nothing on the server,
 * can go on from another, and has each session that lasts through it exactly once. */
#include "service/surveys.h"

#include "state/readable.h"
#include "wire/lock_search.h"

/* A cursor names a slot, and there are too few of them to give away a hidden session's id. A page ends with
 * the slot that takes it past this many sessions. A member's answer holds a hundred more. */
enum { PAGE_SESSIONS = 500 };
/* Of one session, and past which a page ends. One with a long path counts as several. */
enum { EPHEMERALS_MAX = 4096, PATH_BYTES_A_NODE = 128 };
enum { PAGE_CHILDREN = 4096, PAGE_WALKED_NODES = 32768 };
enum { WORK_SLOT = 25, WORK_NODE = 200, WORK_WALKED_NODE = 25 };

static const struct state *state_of(struct surveyor who)
{
    return cluster_state(who.endpoint->context->cluster);
}

static unsigned rules_of(struct surveyor who)
{
    return who.endpoint->context->rules | (who.is_super ? STATE_SKIP_ACL : 0U);
}

static bool may_read(struct surveyor who, const struct state_node *node)
{
    return state_may_read(node, rules_of(who), who.endpoint->caller.identities);
}

static bool reads_all(struct surveyor who)
{
    return state_may_read_all(state_of(who), rules_of(who), who.endpoint->caller.identities);
}

/* Sessions. */

struct inventory {
    struct surveyor who;
    bool sees_all, is_brief;
    size_t visible, spent;
    struct buf lock_nodes;
};

static bool note_ephemeral(void *arg, const struct state_node *node)
{
    struct inventory *inventory = arg;
    struct surveyor who = inventory->who;
    if (inventory->spent >= EPHEMERALS_MAX || (inventory->is_brief && inventory->visible > 0)) {
        return false;
    }
    inventory->spent += 1 + node->path.len / PATH_BYTES_A_NODE;
    if (inventory->sees_all || state_may_see(node, rules_of(who), who.endpoint->caller.identities)) {
        inventory->visible++;
        if (!inventory->is_brief && lock_search_has_lead(node->path, lock_has_mark(node->data))) {
            buf_put_sized(&inventory->lock_nodes, node->path);
        }
    }
    return true;
}

/* Returns how many ephemerals that has cost. */
static size_t begin_row(struct surveyor who, const struct state_session *session, bool is_brief,
                        struct session_page *page)
{
    bool sees_all = who.is_super || session->id == who.endpoint->caller.session_id;
    struct inventory inventory = {who, sees_all, .is_brief = is_brief};
    bool is_whole = state_each_ephemeral(state_of(who), session->id, note_ephemeral, &inventory);
    struct session_row row = {session->id,
                              session->timeout_ms,
                              state_session_is_evicted(session),
                              .ephemerals = sees_all ? state_ephemeral_count(state_of(who), session->id)
                                                     : inventory.visible,
                              buf_slice(&inventory.lock_nodes),
                              .is_partial = !is_whole && !is_brief};
    buf_put_u8(&page->begun, sees_all || inventory.visible > 0 || who.endpoint->sees_clients);
    session_row_put(&page->begun, &row);
    subject_put(&page->subjects, (struct subject){.session_id = session->id});
    buf_free(&inventory.lock_nodes);
    endpoint_charge(who.endpoint, (1 + inventory.spent) * WORK_NODE);
    return inventory.spent;
}

void survey_begin_sessions(struct surveyor who, const struct manage_request *request,
                           struct session_page *page, struct buf *next)
{
    const struct state *state = state_of(who);
    if (request->target != 0) {
        const struct state_session *session = state_find_session(state, (int64_t)request->target);
        if (session) {
            (void)begin_row(who, session, request->is_brief, page);
        }
        return;
    }
    struct reader cursor = reader_of(request->cursor);
    uint32_t slot = reader_u32(&cursor);
    for (size_t count = 0, spent = 0;
         slot < STATE_SESSION_SLOTS && count < PAGE_SESSIONS && spent < EPHEMERALS_MAX; slot++) {
        for (const struct state_session *session = NULL; (session = state_next_in_slot(state, slot, session));
             count++) {
            spent += begin_row(who, session, request->is_brief, page);
        }
        endpoint_charge(who.endpoint, WORK_SLOT);
    }
    if (slot < STATE_SESSION_SLOTS) {
        buf_put_u32(next, slot);
    }
}

/* Returns whether its server would tell anyone of that connection. */
static bool add_connection(const struct findings *findings, const struct fact *connection,
                           struct session_row *row)
{
    row->address = connection->text;
    row->server_id = connection->server_id;
    row->age_ms = connection->connection.age_ms;
    row->watches = connection->connection.watches;
    struct fact_range clients = findings_about(findings, FACT_CLIENT, (uint64_t)row->id);
    for (const struct fact *fact = clients.first; fact < clients.end; fact++) {
        if (fact->server_id == connection->server_id) {
            row->users = fact->text;
            row->total = fact->client.total;
            row->recent = fact->client.recent;
            return fact->client.is_public;
        }
    }
    return false;
}

uint64_t survey_end_sessions(struct surveyor who, const struct session_page *page,
                             const struct findings *findings, struct buf *rows)
{
    uint64_t hidden = 0;
    bool sees_bytes = reads_all(who);
    for (struct reader in = reader_of(buf_slice(&page->begun)); in.left > 0;) {
        bool is_shown = reader_bool(&in);
        struct session_row row = session_row_read(&in);
        struct whereabouts found = findings_whereabouts(findings, row.id);
        row.presence = found.presence;
        row.expires_in_ms = found.expiry ? MAX(found.expiry->expires_in_ms, 1) : 0;
        is_shown |= found.connection && add_connection(findings, found.connection, &row);
        if (!who.is_super && row.id != who.endpoint->caller.session_id) {
            if (!sees_bytes || row.users.len > 0) {
                row.total = (struct usage){.requests = row.total.requests};
                row.recent.usage = (struct usage){.requests = row.recent.usage.requests};
            }
            row.users = SLICE_NULL;
        }
        if (is_shown) {
            session_row_put(rows, &row);
        }
        hidden += !is_shown;
    }
    return hidden;
}

/* Paths. One that is gone is not named, since its ACLs went with it. Nor does a sum below a path tell whose
 * nodes are in it. So both are only for a viewer from whom nothing is hidden. */

void survey_paths(struct surveyor who, const struct findings *findings, struct buf *rows)
{
    struct state_node root;
    bool sees_sums = reads_all(who);
    bool sees_root = state_inspect(state_of(who), SLICE_LITERAL("/"), &root) && may_read(who, &root);
    for (const struct fact *fact = findings->facts; fact < findings->facts + findings->count; fact++) {
        if (fact->kind == FACT_PATH) {
            struct slice shown = who.is_super
                                     ? fact->text
                                     : state_visible_part(state_of(who), rules_of(who),
                                                          who.endpoint->caller.identities, fact->text);
            struct path_row row = {shown, fact->key || shown.len < fact->text.len, fact->rate};
            if (sees_sums || (sees_root && !row.is_below)) {
                path_row_put(rows, &row);
            }
            endpoint_charge(who.endpoint, WORK_NODE);
        }
    }
}

/* Sizes. As for getAllChildrenNumber, READ on a node gives the number of all that are below it. If any node
 * is hidden from the viewer, the bytes take a walk. That goes on from page to page in the cursor: first for
 * the path itself, and then for each child. */

struct sizing {
    struct surveyor who;
    bool reads_all;
    size_t budget;

    /* The cursor. */
    bool has_top;
    uint64_t top_bytes;
    struct slice after; /* the last child that has a row */
    struct readable_sum sum;
};

static void read_cursor(struct sizing *sizing, struct reader in)
{
    sizing->has_top = reader_bool(&in);
    sizing->top_bytes = reader_u64(&in);
    sizing->after = reader_sized(&in);
    sizing->sum.czxid = reader_i64(&in);
    sizing->sum.bytes = reader_u64(&in);
    buf_put_slice(&sizing->sum.place, reader_rest(&in));
}

static void put_cursor(const struct sizing *sizing, struct buf *out)
{
    buf_put_u8(out, sizing->has_top);
    buf_put_u64(out, sizing->top_bytes);
    buf_put_sized(out, sizing->after);
    buf_put_i64(out, sizing->sum.czxid);
    buf_put_u64(out, sizing->sum.bytes);
    buf_put_slice(out, buf_slice(&sizing->sum.place));
}

/* False if those are only the bytes so far. */
static bool sum_bytes(struct sizing *sizing, const struct state_node *node, uint64_t *bytes)
{
    if (sizing->reads_all || node->descendants == 0) {
        *bytes = node->data.len + node->descendant_data_bytes;
        return true;
    }
    bool is_whole = state_sum_readable(node, rules_of(sizing->who), sizing->who.endpoint->caller.identities,
                                       &sizing->sum, &sizing->budget);
    *bytes = node->data.len + sizing->sum.bytes;
    if (is_whole) {
        sizing->sum.bytes = sizing->sum.place.len = 0;
    }
    return is_whole;
}

/* True if the last child has its row. */
static bool put_children(struct sizing *sizing, const struct state_node *top, struct buf *rows)
{
    const struct state *state = state_of(sizing->who);
    size_t limit = MIN(PAGE_CHILDREN, (size_t)top->stat.child_count), count = 0;
    struct slice *names = must_alloc((limit + 1) * sizeof *names);
    struct state_page page = state_children_page(
        state, top->path, &(struct state_page_request){.anchor = sizing->after, .limit = limit}, names);
    for (; count < page.count && rows->len < WIRE_PAGE_BYTES_MAX; count++) {
        struct state_node child;
        state_inspect_child(state, top, names[count], &child);
        struct size_row row = {names[count], .is_readable = may_read(sizing->who, &child)};
        row.nodes = row.is_readable ? 1 + child.descendants : 0;
        if (row.is_readable && !sum_bytes(sizing, &child, &row.bytes)) {
            break;
        }
        size_row_put(rows, &row);
        sizing->after = names[count];
    }
    free(names);
    endpoint_charge(sizing->who.endpoint, count * WORK_NODE);
    return page.offset + count >= page.total;
}

enum wire_error survey_sizes(struct surveyor who, struct slice path, struct slice cursor, struct buf *rows,
                             struct buf *next)
{
    struct state_node top;
    if (!state_inspect(state_of(who), path, &top)) {
        return WIRE_NO_NODE;
    }
    if (!may_read(who, &top)) {
        return WIRE_NO_AUTH;
    }
    struct sizing sizing = {who, reads_all(who), .budget = PAGE_WALKED_NODES};
    read_cursor(&sizing, reader_of(cursor));
    sizing.has_top = sizing.has_top || sum_bytes(&sizing, &top, &sizing.top_bytes);
    size_row_put(rows, &(struct size_row){SLICE_LITERAL(""), true, 1 + top.descendants, sizing.top_bytes});
    if (!sizing.has_top || !put_children(&sizing, &top, rows)) {
        put_cursor(&sizing, next);
    }
    buf_free(&sizing.sum.place);
    endpoint_charge(who.endpoint, (PAGE_WALKED_NODES - sizing.budget) * WORK_WALKED_NODE);
    return WIRE_OK;
}
