/* Each write is one transaction: it makes its checks, changes the tree through undo.h, and commits. A lone
 * operation checks all before it changes anything, so only a multi ever has to be undone.
 *
 * The order of an operation's checks is ZooKeeper's, since clients can tell it from the error that they get.
 */
#include "state/write.h"

#include "state/multi.h"
#include "state/quota.h"
#include "state/session.h"
#include "state/ticket.h"
#include "state/undo.h"
#include "wire/path.h"
#include "wire/turn.h"

enum { SEQUENCE_DIGITS = 10, COUNTER_MARKS_FROM = 1500000000, COUNTER_MARKS_EVERY = 10000000 };

struct write {
    struct state *state;
    const struct state_context *context;
    const struct state_caller *caller;
    struct buf *reply; /* may be NULL */
};

static bool allowed(const struct write *write, const struct node *node, int32_t permission)
{
    return acl_allows(node->acl, write->context->rules, write->caller->identities, permission);
}

static struct slice resolve_acl(const struct write *write, const struct wire_request *request)
{
    return acl_resolve(request->acl, write->context->rules, write->caller->identities,
                       &write->state->resolved_acl);
}

static bool version_matches(const struct wire_request *request, int32_t version)
{
    return request->version == WIRE_ANY_VERSION || request->version == version;
}

/* It wraps, and passes over the value that means "any". */
static int32_t next_version(int32_t version)
{
    int32_t next = (int32_t)((uint32_t)version + 1);
    return next == WIRE_ANY_VERSION ? 0 : next;
}

static void reply_stat(const struct write *write, const struct node *node)
{
    if (write->reply) {
        struct wire_stat stat = state_shown_stat(write->state, node);
        wire_put_stat(write->reply, &stat);
    }
}

/* All that create and delete ask of a path before they look for its parent. */
static enum wire_error check_outline(struct slice path)
{
    if (path.data == NULL) {
        return WIRE_MARSHALLING_ERROR;
    }
    return memchr(path.data, '/', path.len) && !memchr(path.data, '\0', path.len) ? WIRE_OK
                                                                                  : WIRE_BAD_ARGUMENTS;
}

static enum wire_error choose_kind(const struct write *write, const struct wire_request *request,
                                   struct state_stored_stat *stored)
{
    int32_t mode = request->flags;
    if (mode < WIRE_PERSISTENT || mode > WIRE_TTL_SEQUENTIAL) {
        return WIRE_BAD_ARGUMENTS;
    }
    if (mode == WIRE_TTL || mode == WIRE_TTL_SEQUENTIAL) {
        if (!(write->context->rules & STATE_EXTENDED_TYPES)) {
            return WIRE_UNIMPLEMENTED;
        }
        stored->kind = STATE_TTL;
        stored->ttl_ms = request->ttl_ms;
        return request->ttl_ms > 0 && request->ttl_ms <= WIRE_TTL_MS_MAX ? WIRE_OK : WIRE_BAD_ARGUMENTS;
    }
    if (request->opcode == WIRE_CREATE_CONTAINER) {
        stored->kind = STATE_CONTAINER;
    } else if (mode == WIRE_EPHEMERAL || mode == WIRE_EPHEMERAL_SEQUENTIAL) {
        stored->kind = STATE_EPHEMERAL;
        stored->session_id = write->caller->session_id;
    }
    return request->opcode == WIRE_CREATE_TTL ? WIRE_BAD_ARGUMENTS : WIRE_OK;
}

/* The counter stops at its end. Only imported data can have one that wrapped. */
static bool sequence_has_ended(int32_t children_created)
{
    return children_created == INT32_MAX || children_created < 0;
}

/* Null if the parent is out of sequence numbers: a repeat would put two lock holders first in line. */
static struct slice final_path(struct state *state, const struct wire_request *request, int32_t sequence)
{
    if (request->flags != WIRE_PERSISTENT_SEQUENTIAL && request->flags != WIRE_EPHEMERAL_SEQUENTIAL &&
        request->flags != WIRE_TTL_SEQUENTIAL) {
        return request->path;
    }
    if (sequence_has_ended(sequence)) {
        return SLICE_NULL;
    }
    char digits[SEQUENCE_DIGITS]; /* snprintf would take a third of the whole create's time. */
    for (size_t i = SEQUENCE_DIGITS; i > 0; i--, sequence /= 10) {
        digits[i - 1] = (char)('0' + sequence % 10);
    }
    state->sequential_path.len = 0;
    buf_put_slice(&state->sequential_path, request->path);
    buf_put(&state->sequential_path, digits, sizeof digits);
    return buf_slice(&state->sequential_path);
}

static void report_counter(const struct write *write, const struct wire_request *request, int32_t counter)
{
    if (write->context->counter_running_out) {
        write->context->counter_running_out(write->context->observer_arg, wire_path_parent(request->path),
                                            counter);
    }
}

static enum wire_error create_under(const struct write *write, const struct wire_request *request,
                                    struct node *parent, struct slice acl, struct node_content *content)
{
    struct state *state = write->state;
    int32_t created = parent->has_branch ? parent->branch->children_created : 0;
    struct slice path = final_path(state, request, created);
    if (path.data == NULL) {
        report_counter(write, request, INT32_MAX);
    }
    if (!wire_path_valid(path)) {
        return WIRE_BAD_ARGUMENTS;
    }
    struct slice name = wire_path_name(path);
    if (name.len == 0 || tree_child(state, parent, name)) {
        return WIRE_NODE_EXISTS;
    }
    if (parent->kind == STATE_EPHEMERAL) {
        return WIRE_NO_CHILDREN_FOR_EPHEMERALS;
    }
    struct quota_usage usage = {1, (int64_t)request->data.len};
    if (!quota_admits(state, write->context, path, usage)) {
        return WIRE_QUOTA_EXCEEDED;
    }

    content->acl = acl_intern(&state->acls, acl);
    struct node *node = txn_add(state, parent, name, content);
    acl_release(&state->acls, content->acl);
    txn_set_child_history(state, parent, node->czxid, sequence_has_ended(created) ? created : created + 1);
    if (created >= COUNTER_MARKS_FROM && created % COUNTER_MARKS_EVERY == 0) {
        report_counter(write, request, created);
    }
    if (write->reply) {
        buf_put_sized(write->reply, path);
    }
    if (request->opcode != WIRE_CREATE) {
        reply_stat(write, node);
    }
    quota_charge(state, node, usage);
    quota_recount(state, node);
    return WIRE_OK;
}

static enum wire_error create(const struct write *write, const struct wire_request *request)
{
    int64_t zxid = txn_zxid(write->state), time_ms = write->context->time_ms;
    struct node_content content = {
        .data = request->data,
        .stored = {.czxid = zxid, .mzxid = zxid, .ctime_ms = time_ms, .mtime_ms = time_ms},
    };
    enum wire_error error = choose_kind(write, request, &content.stored);
    if (error == WIRE_OK) {
        error = check_outline(request->path);
    }
    if (error != WIRE_OK) {
        return error;
    }
    struct slice acl = resolve_acl(write, request);
    if (acl.data == NULL) {
        return WIRE_INVALID_ACL;
    }
    struct node *parent = tree_find(write->state, wire_path_parent(request->path));
    if (parent == NULL) {
        return WIRE_NO_NODE;
    }
    if (!allowed(write, parent, WIRE_PERM_CREATE)) {
        return WIRE_NO_AUTH;
    }
    return create_under(write, request, parent, acl, &content);
}

void write_remove_node(struct state *state, struct node *node, struct quota_bill *bill)
{
    struct branch *above = node_above(node);
    txn_remove(state, node);
    txn_set_child_history(state, above->node, txn_zxid(state), above->children_created);
    quota_add_to_bill(state, bill, node, (struct quota_usage){-1, -(int64_t)node->data_bytes});
}

void write_delete_node(struct state *state, struct node *node)
{
    struct quota_bill bill = {0};
    write_remove_node(state, node, &bill);
    quota_settle(state, &bill);
}

/* NULL unless the path is a ticket's turn. */
static struct node *ticket_with_turn_at(const struct write *write, struct slice path)
{
    struct slice ticket_path = write->context->has_turns ? turn_ticket_of(path, TURN_SUFFIX) : SLICE_NULL;
    struct node *node = ticket_path.data ? tree_find(write->state, ticket_path) : NULL;
    return node && node->is_ticket ? node : NULL;
}

/* Deletes the tickets from `first` on, as far as those with that czxid. */
static void delete_tickets(struct state *state, struct node *first, int64_t last_czxid)
{
    for (struct node *ticket = first, *next; ticket && ticket->czxid <= last_czxid; ticket = next) {
        next = ticket_next(ticket);
        write_delete_node(state, ticket);
    }
}

/* As with closing a session, owning it is permission enough. */
static enum wire_error release(const struct write *write, struct node *ticket)
{
    if (node_lifetime(ticket)->owner_or_ttl != write->caller->session_id) {
        return WIRE_NO_AUTH;
    }
    delete_tickets(write->state, ticket_first_of_place(ticket), ticket->czxid);
    return WIRE_OK;
}

void state_take_turn(struct state *state, const struct state_context *context, struct slice path,
                     int64_t czxid)
{
    const struct node *ticket = tree_find(state, path);
    struct node *first =
        ticket && ticket->is_ticket && ticket->czxid == czxid ? tickets_first(node_above(ticket)) : NULL;
    if (first && first->czxid < czxid) {
        delete_tickets(state, first, czxid - 1);
        txn_commit(state, context);
    }
}

enum wire_error write_find_deletable(const struct state *state, unsigned rules,
                                     const struct state_caller *caller, const struct wire_request *request,
                                     struct node **node)
{
    enum wire_error error = check_outline(request->path);
    if (error != WIRE_OK) {
        return error;
    }
    *node = tree_find(state, request->path);
    if (*node && state_is_system_node(state, *node)) {
        return WIRE_BAD_ARGUMENTS;
    }
    const struct node *parent =
        *node ? node_above(*node)->node : tree_find(state, wire_path_parent(request->path));
    if (parent && !acl_allows(parent->acl, rules, caller->identities, WIRE_PERM_DELETE)) {
        return WIRE_NO_AUTH;
    }
    if (*node == NULL) {
        return WIRE_NO_NODE;
    }
    return version_matches(request, node_stat(*node).version) ? WIRE_OK : WIRE_BAD_VERSION;
}

static enum wire_error delete_node(const struct write *write, const struct wire_request *request)
{
    struct node *node = ticket_with_turn_at(write, request->path);
    if (node) {
        return release(write, node);
    }
    enum wire_error error =
        write_find_deletable(write->state, write->context->rules, write->caller, request, &node);
    if (error != WIRE_OK) {
        return error;
    }
    if (node_child_count(node) > 0) {
        return WIRE_NOT_EMPTY;
    }
    write_delete_node(write->state, node);
    return WIRE_OK;
}

static enum wire_error find_allowed(const struct write *write, struct slice path, int32_t permission,
                                    struct node **node)
{
    if (!wire_path_valid(path)) {
        return WIRE_BAD_ARGUMENTS;
    }
    *node = tree_find(write->state, path);
    if (*node == NULL) {
        return WIRE_NO_NODE;
    }
    return allowed(write, *node, permission) ? WIRE_OK : WIRE_NO_AUTH;
}

static enum wire_error set_data(const struct write *write, const struct wire_request *request)
{
    struct node *node;
    enum wire_error error = find_allowed(write, request->path, WIRE_PERM_WRITE, &node);
    if (error != WIRE_OK) {
        return error;
    }
    struct quota_usage usage = {0, (int64_t)request->data.len - node->data_bytes};
    if (!quota_admits(write->state, write->context, request->path, usage)) {
        return WIRE_QUOTA_EXCEEDED;
    }
    struct node_content content = node_content(node);
    if (!version_matches(request, content.stored.version)) {
        return WIRE_BAD_VERSION;
    }
    content.data = request->data;
    content.stored.version = next_version(content.stored.version);
    content.stored.mzxid = txn_zxid(write->state);
    content.stored.mtime_ms = write->context->time_ms;
    node = txn_rewrite(write->state, node, &content, true);
    reply_stat(write, node);
    if (usage.bytes != 0) {
        quota_charge(write->state, node, usage);
    }
    return WIRE_OK;
}

static enum wire_error set_acl(const struct write *write, const struct wire_request *request)
{
    struct node *node;
    enum wire_error error = find_allowed(write, request->path, WIRE_PERM_ADMIN, &node);
    struct slice acl = resolve_acl(write, request);
    if (acl.data == NULL && error != WIRE_BAD_ARGUMENTS) {
        return WIRE_INVALID_ACL;
    }
    if (error != WIRE_OK) {
        return error;
    }
    struct node_content content = node_content(node);
    if (!version_matches(request, content.stored.aversion)) {
        return WIRE_BAD_VERSION;
    }
    content.acl = acl_intern(&write->state->acls, acl);
    content.stored.aversion = next_version(content.stored.aversion);
    reply_stat(write, txn_rewrite(write->state, node, &content, false));
    acl_release(&write->state->acls, content.acl);
    return WIRE_OK;
}

static enum wire_error check(const struct write *write, const struct wire_request *request)
{
    struct node *node = ticket_with_turn_at(write, request->path);
    enum wire_error error = node == NULL ? find_allowed(write, request->path, WIRE_PERM_READ, &node)
                            : !allowed(write, node_above(node)->node, WIRE_PERM_READ) ? WIRE_NO_AUTH
                            : ticket_has_turn(node)                                   ? WIRE_OK
                                                                                      : WIRE_NO_NODE;
    if (error != WIRE_OK) {
        return error;
    }
    return version_matches(request, node_stat(node).version) ? WIRE_OK : WIRE_BAD_VERSION;
}

/* Whoever may see the czxid, as getACL shows it, may check it. */
static enum wire_error check_czxid(const struct write *write, const struct wire_request *request)
{
    struct node *node;
    enum wire_error error = find_allowed(write, request->path, WIRE_PERM_READ | WIRE_PERM_ADMIN, &node);
    if (error != WIRE_OK) {
        return error;
    }
    return node->czxid == request->czxid ? WIRE_OK : WIRE_BAD_VERSION;
}

/* It takes ADMIN, since it can use up a parent's numbers at a stroke. No child changes, so nor does the
 * pzxid.
 */
static enum wire_error raise_counter(const struct write *write, const struct wire_request *request)
{
    struct node *node;
    enum wire_error error = find_allowed(write, request->path, WIRE_PERM_ADMIN, &node);
    if (error != WIRE_OK) {
        return error;
    }
    if (node->kind == STATE_EPHEMERAL) {
        return WIRE_NO_CHILDREN_FOR_EPHEMERALS;
    }
    if (request->version > (node->has_branch ? branch_counter(node->branch) : 0)) {
        txn_set_child_history(write->state, node, node_stat(node).pzxid, request->version);
    }
    return WIRE_OK;
}

/* Checks and applies one operation, and leaves its steps in the undo log. A failure leaves none. */
static enum wire_error write_operation(const struct write *write, const struct wire_request *request)
{
    switch (request->opcode) {
    case WIRE_CREATE:
    case WIRE_CREATE2:
    case WIRE_CREATE_CONTAINER:
    case WIRE_CREATE_TTL:
        return create(write, request);
    case WIRE_DELETE:
        return delete_node(write, request);
    case WIRE_SET_DATA:
        return set_data(write, request);
    case WIRE_SET_ACL:
        return set_acl(write, request);
    case WIRE_CHECK:
        return check(write, request);
    case WIRE_CHECK_CZXID:
        return check_czxid(write, request);
    case WIRE_RAISE_COUNTER:
        return raise_counter(write, request);
    default:
        return WIRE_UNIMPLEMENTED;
    }
}

static enum wire_error apply_part(const struct write *write, const struct wire_request *part)
{
    if (write->reply) {
        int32_t type = part->opcode == WIRE_CREATE_CONTAINER ? WIRE_CREATE2 : part->opcode;
        wire_put_multi_header(write->reply, (struct wire_multi_header){type, false, WIRE_OK});
    }
    return write_operation(write, part);
}

static void put_failure(struct buf *reply, size_t part_count, size_t failed_part, enum wire_error error)
{
    for (size_t i = 0; i < part_count; i++) {
        multi_put_error(reply, i < failed_part    ? WIRE_OK
                               : i == failed_part ? error
                                                  : WIRE_RUNTIME_INCONSISTENCY);
    }
}

static enum wire_error write_multi(const struct write *write, struct slice body)
{
    struct buf *reply = write->reply;
    size_t reply_start = reply ? reply->len : 0, part_count = 0, applied = 0;
    enum wire_error error = WIRE_OK;
    struct reader in = reader_of(body);
    txn_make_undoable(write->state);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI, &part); part_count++) {
        if (error == WIRE_OK) {
            error = apply_part(write, &part);
            applied += error == WIRE_OK;
        }
    }
    if (error == WIRE_OK && !in.failed) {
        txn_commit(write->state, write->context);
    } else {
        txn_undo(write->state);
        if (reply) {
            reply->len = reply_start;
        }
        if (in.failed || error == WIRE_MARSHALLING_ERROR) {
            return WIRE_MARSHALLING_ERROR;
        }
        if (reply) {
            put_failure(reply, part_count, applied, error);
        }
    }
    if (reply) {
        wire_put_multi_header(reply, WIRE_MULTI_END);
    }
    return WIRE_OK;
}

/* Their order differs between servers, and the outcome does not depend on it. */
static void remove_ephemerals(struct state *state, struct session *session, size_t count)
{
    struct quota_bill bill = {0};
    state->undo.ended_session_id = session->shown.id;
    for (const struct list_link *link; count > 0 && (link = session->ephemerals.first); count--) {
        if (link->next && link->next->next) {
            table_prefetch(&state->nodes, &node_of_lifetime(link->next)->link,
                           &node_of_lifetime(link->next->next)->link);
        }
        write_remove_node(state, node_of_lifetime(link), &bill);
    }
    quota_settle(state, &bill);
}

/* Deletes its ephemerals too, as one write. */
static void session_end(struct state *state, const struct state_context *context, struct session *session)
{
    remove_ephemerals(state, session, SIZE_MAX);
    session_remove(state, session);
    txn_commit(state, context);
}

bool state_end_session_in_part(struct state *state, const struct state_context *context, int64_t id,
                               uint32_t resume_count, size_t *budget)
{
    struct session *session = session_find(state, id);
    size_t count = session && session->shown.resume_count == resume_count ? session->ephemeral_count : 0;
    if (count <= *budget) {
        *budget -= count;
        return false;
    }
    remove_ephemerals(state, session, *budget);
    txn_commit(state, context);
    state->zxid--; /* The last part takes it. */
    return true;
}

bool state_expire_session(struct state *state, const struct state_context *context, int64_t id,
                          uint32_t resume_count)
{
    struct session *session = session_find(state, id);
    if (session == NULL || session->shown.resume_count != resume_count) {
        return false;
    }
    session_end(state, context, session);
    return true;
}

enum wire_error state_write(struct state *state, const struct state_context *context,
                            const struct state_caller *caller, int32_t opcode, struct slice body,
                            struct buf *reply)
{
    struct session *session = session_find(state, caller->session_id);
    enum wire_error error = session_check_owner(session, caller);
    if (error != WIRE_OK) {
        return error;
    }
    const struct wire_operation *operation = wire_operation(opcode);
    if (operation == NULL || operation->route != WIRE_ROUTE_WRITE) {
        return WIRE_UNIMPLEMENTED;
    }
    if (opcode == WIRE_CLOSE_SESSION) {
        session_end(state, context, session);
        return WIRE_OK;
    }
    struct write write = {state, context, caller, reply};
    if (opcode == WIRE_MULTI) {
        return write_multi(&write, body);
    }
    struct reader in = reader_of(body);
    struct wire_request request;
    wire_read_request(&in, opcode, &request);
    error = in.failed ? WIRE_MARSHALLING_ERROR : write_operation(&write, &request);
    if (error == WIRE_OK) {
        txn_commit(state, context);
    }
    return error;
}
