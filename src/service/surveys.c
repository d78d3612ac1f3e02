/* A client is shown a session only if it could learn that session's address in another way: it is its own;
 * it owns a node that the client may read, as for `locks`; or its server answers `cons`.
 *
 * A page holds the sessions whose ids hash into a range of slots. So a listing keeps nothing on the server,
 * can go on from another, and has each session that lasts through it exactly once. */
#include "service/surveys.h"

#include "state/inspect.h"
#include "wire/lock_search.h"

/* A cursor names a slot, and there are too few of them to give away a hidden session's id. A page ends with
 * the slot that takes it past this many sessions. A member's answer holds a hundred more. */
enum { PAGE_SESSIONS = 500 };
/* Of one session, and past which a page ends. One with a long path counts as several. */
enum { EPHEMERALS_MAX = 4096, PATH_BYTES_A_NODE = 128 };
enum { PAGE_CHILDREN = 4096, WORK_SLOT = 25, WORK_NODE = 200 };

static const struct state *state_of(struct surveyor who)
{
    return cluster_state(who.endpoint->context->cluster);
}

static unsigned rules_of(struct surveyor who)
{
    return who.endpoint->context->rules | (who.is_super ? STATE_SKIP_ACL : 0U);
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
                              .is_partial = !is_whole};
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
    for (struct reader in = reader_of(buf_slice(&page->begun)); in.left > 0;) {
        bool is_shown = reader_bool(&in);
        struct session_row row = session_row_read(&in);
        struct whereabouts found = findings_whereabouts(findings, row.id);
        row.presence = found.presence;
        row.expires_in_ms = found.expiry ? MAX(found.expiry->expires_in_ms, 1) : 0;
        is_shown |= found.connection && add_connection(findings, found.connection, &row);
        row.users = who.is_super || row.id == who.endpoint->caller.session_id ? row.users : SLICE_NULL;
        if (is_shown) {
            session_row_put(rows, &row);
        }
        hidden += !is_shown;
    }
    return hidden;
}

/* Paths. One that is gone is not named either, since its ACLs went with it. */

void survey_paths(struct surveyor who, const struct findings *findings, struct buf *rows)
{
    for (const struct fact *fact = findings->facts; fact < findings->facts + findings->count; fact++) {
        if (fact->kind == FACT_PATH) {
            struct slice shown = who.is_super
                                     ? fact->text
                                     : state_visible_part(state_of(who), rules_of(who),
                                                          who.endpoint->caller.identities, fact->text);
            path_row_put(rows,
                         &(struct path_row){shown, fact->key || shown.len < fact->text.len, fact->rate});
            endpoint_charge(who.endpoint, WORK_NODE);
        }
    }
}

/* Sizes. As for getAllChildrenNumber, READ on a node gives the totals of all that is below it. */

static struct size_row size_of(struct surveyor who, const struct state_node *node, struct slice name)
{
    return state_may_read(node, rules_of(who), who.endpoint->caller.identities)
               ? (struct size_row){name, true, 1 + node->descendants,
                                   node->data.len + node->descendant_data_bytes}
               : (struct size_row){.name = name};
}

enum wire_error survey_sizes(struct surveyor who, struct slice path, struct slice cursor, struct buf *rows,
                             struct buf *next)
{
    struct state_node top, child;
    if (!state_inspect(state_of(who), path, &top)) {
        return WIRE_NO_NODE;
    }
    struct size_row row = size_of(who, &top, SLICE_LITERAL(""));
    if (!row.is_readable) {
        return WIRE_NO_AUTH;
    }
    size_row_put(rows, &row);
    size_t limit = MIN(PAGE_CHILDREN, (size_t)top.stat.child_count), count = 0;
    struct slice *names = must_alloc((limit + 1) * sizeof *names);
    struct state_page page = state_children_page(
        state_of(who), path, &(struct state_page_request){.anchor = cursor, .limit = limit}, names);
    for (; count < page.count && rows->len < WIRE_PAGE_BYTES_MAX; count++) {
        state_inspect_child(state_of(who), &top, names[count], &child);
        row = size_of(who, &child, names[count]);
        size_row_put(rows, &row);
    }
    if (count > 0 && page.offset + count < page.total) {
        buf_put_slice(next, names[count - 1]);
    }
    free(names);
    endpoint_charge(who.endpoint, count * WORK_NODE);
    return WIRE_OK;
}
