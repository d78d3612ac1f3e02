#include "state/multi.h"
#include "state/session.h"
#include "state/tree.h"
#include "wire/path.h"

#include <stdlib.h>

enum { MULTI_HEADER_BYTES = 9 };

struct read {
    const struct state *state;
    unsigned rules;
    const struct state_caller *caller;
    struct buf *reply;
};

static bool allowed(const struct read *read, const struct node *node, int32_t any_of_permissions)
{
    return acl_allows(node->acl, read->rules, read->caller->identities, any_of_permissions);
}

static size_t children_bytes(const struct node *node)
{
    return WIRE_LENGTH_BYTES * (1 + (size_t)node_child_count(node)) +
           (node->has_branch ? node->branch->child_name_bytes : 0);
}

static void put_children(const struct node *node, struct buf *reply)
{
    uint32_t count = node_child_count(node);
    buf_grow(reply, children_bytes(node));
    buf_put_u32(reply, count);
    for (uint32_t i = 0; i < count; i++) {
        buf_put_sized(reply, node_name(node->branch->children[i]));
    }
}

static void put_node(const struct read *read, int32_t opcode, const struct node *node)
{
    switch (opcode) {
    case WIRE_GET_DATA:
        buf_put_sized(read->reply, state_shown_data(read->state, node));
        break;
    case WIRE_GET_CHILDREN:
        put_children(node, read->reply);
        return;
    case WIRE_GET_CHILDREN2:
        put_children(node, read->reply);
        break;
    case WIRE_GET_ALL_CHILDREN_NUMBER:
        buf_put_u32(read->reply, node->has_branch ? (uint32_t)MIN(node->branch->descendants, INT32_MAX) : 0);
        return;
    case WIRE_GET_ACL:
        if (allowed(read, node, WIRE_PERM_ADMIN)) {
            buf_put_slice(read->reply, acl_encoded(node->acl));
        } else {
            acl_put_masked(acl_encoded(node->acl), read->reply);
        }
        break;
    default:
        break;
    }
    struct wire_stat stat = state_shown_stat(read->state, node);
    wire_put_stat(read->reply, &stat);
}

static enum wire_error put_page(const struct read *read, const struct wire_request *request,
                                const struct node *node)
{
    struct reader in = reader_of(request->tail);
    struct wire_page_range range = wire_read_page_range(&in);
    if (in.failed || range.limit <= 0) {
        return in.failed ? WIRE_MARSHALLING_ERROR : WIRE_BAD_ARGUMENTS;
    }
    size_t limit = MIN((uint32_t)MIN(range.limit, WIRE_PAGE_NAMES_MAX), node_child_count(node));
    struct slice *names = must_alloc((limit + 1) * sizeof *names);
    struct state_page page =
        state_children_page(read->state, request->path,
                            &(struct state_page_request){range.prefix, range.after, false, limit}, names);
    size_t start = buf_begin_sized(read->reply);
    uint32_t count = 0;
    while (count < page.count && read->reply->len - start < WIRE_PAGE_BYTES_MAX) {
        buf_put_sized(read->reply, names[count++]);
    }
    buf_patch_u32(read->reply, start, count);
    free(names);
    put_node(read, WIRE_EXISTS, node);
    struct state_stored_stat stored = node_content(node).stored;
    wire_put_page_end(read->reply, (struct wire_page_end){page.offset + count < page.total,
                                                          (int32_t)state_kind_mode(stored.kind),
                                                          stored.ttl_ms, stored.children_created});
    return WIRE_OK;
}

/* As if its names were of average length. */
static size_t page_bytes(const struct node *node, struct slice tail)
{
    struct reader in = reader_of(tail);
    size_t limit = (uint32_t)wire_read_page_range(&in).limit;
    size_t count = node_child_count(node);
    limit = MIN(limit, WIRE_PAGE_NAMES_MAX);
    size_t bytes = count <= limit ? children_bytes(node) : children_bytes(node) / MAX(count, 1) * limit;
    return MIN(bytes, WIRE_PAGE_BYTES_MAX) + WIRE_PAGE_END_BYTES;
}

static enum wire_error find_readable(const struct read *read, const struct wire_request *request,
                                     const struct node **node)
{
    if (request->path.data == NULL) {
        return WIRE_MARSHALLING_ERROR;
    }
    *node = tree_find(read->state, request->path);
    if (*node == NULL) {
        bool refused = request->opcode == WIRE_EXISTS && memchr(request->path.data, '\0', request->path.len);
        return refused ? WIRE_BAD_ARGUMENTS : WIRE_NO_NODE;
    }
    int32_t permissions = WIRE_PERM_READ | (request->opcode == WIRE_GET_ACL ? WIRE_PERM_ADMIN : 0);
    return allowed(read, *node, permissions) ? WIRE_OK : WIRE_NO_AUTH;
}

/* ZooKeeper trims a prefix only to see whether it is blank or the root. */
static bool means_all(struct slice prefix)
{
    size_t slashes = 0;
    for (size_t i = 0; i < prefix.len; i++) {
        if (prefix.data[i] > ' ' && (prefix.data[i] != '/' || ++slashes > 1)) {
            return false;
        }
    }
    return true;
}

static void put_ephemerals(const struct read *read, struct slice prefix)
{
    const struct session *session = session_find(read->state, read->caller->session_id);
    bool all = means_all(prefix);
    size_t count_at = read->reply->len;
    uint32_t count = 0;
    struct buf scratch = {0};
    buf_put_u32(read->reply, 0);
    for (const struct list_link *link = session ? session->ephemerals.first : NULL; link; link = link->next) {
        struct slice path = node_path(node_of_lifetime(link), &scratch);
        if (all || slice_starts_with(path, prefix)) {
            buf_put_sized(read->reply, path);
            count++;
        }
    }
    buf_patch_u32(read->reply, count_at, count);
    buf_free(&scratch);
}

static size_t node_reply_bytes(const struct state *state, const struct wire_request *request)
{
    const struct node *node = request->opcode == WIRE_EXISTS ? NULL : tree_find(state, request->path);
    switch (node ? request->opcode : WIRE_EXISTS) {
    case WIRE_GET_DATA:
        return WIRE_STAT_BYTES + WIRE_LENGTH_BYTES + state_shown_data(state, node).len;
    case WIRE_GET_CHILDREN:
    case WIRE_GET_CHILDREN2:
        return WIRE_STAT_BYTES + children_bytes(node);
    case WIRE_GET_CHILDREN_PAGE:
        return WIRE_STAT_BYTES + page_bytes(node, request->tail);
    case WIRE_GET_ACL:
        return WIRE_STAT_BYTES + node->acl->size;
    default:
        return WIRE_STAT_BYTES;
    }
}

static enum wire_error read_multi(const struct read *read, struct slice body)
{
    size_t start = read->reply->len;
    struct reader in = reader_of(body);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI_READ, &part);) {
        const struct node *node;
        enum wire_error error = find_readable(read, &part, &node);
        if (error == WIRE_OK) {
            wire_put_multi_header(read->reply, (struct wire_multi_header){part.opcode, false, WIRE_OK});
            put_node(read, part.opcode, node);
        } else {
            multi_put_error(read->reply, error);
        }
        if (error == WIRE_MARSHALLING_ERROR || read->reply->len - start > STATE_MULTI_READ_BYTES_MAX) {
            reader_fail(&in);
        }
    }
    if (in.failed) {
        read->reply->len = start;
        return WIRE_MARSHALLING_ERROR;
    }
    wire_put_multi_header(read->reply, WIRE_MULTI_END);
    return WIRE_OK;
}

enum wire_error state_read(const struct state *state, unsigned rules, const struct state_caller *caller,
                           const struct wire_request *request, struct buf *reply)
{
    struct read read = {state, rules, caller, reply};
    if (request->opcode == WIRE_MULTI_READ) {
        return read_multi(&read, request->tail);
    }
    if (request->opcode == WIRE_GET_EPHEMERALS) {
        put_ephemerals(&read, request->path);
        return WIRE_OK;
    }
    const struct node *node;
    enum wire_error error = find_readable(&read, request, &node);
    if (error == WIRE_OK && request->opcode == WIRE_GET_CHILDREN_PAGE) {
        return put_page(&read, request, node);
    }
    if (error == WIRE_OK) {
        put_node(&read, request->opcode, node);
    }
    return error;
}

size_t state_read_size(const struct state *state, const struct state_caller *caller,
                       const struct wire_request *request)
{
    if (request->opcode == WIRE_GET_EPHEMERALS) {
        const struct session *session = session_find(state, caller->session_id);
        return WIRE_LENGTH_BYTES +
               (session ? session->ephemeral_count * WIRE_LENGTH_BYTES + session->ephemeral_path_bytes : 0);
    }
    if (request->opcode != WIRE_MULTI_READ) {
        return node_reply_bytes(state, request);
    }
    size_t bytes = 0;
    struct reader in = reader_of(request->tail);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI_READ, &part);) {
        bytes += MULTI_HEADER_BYTES + node_reply_bytes(state, &part);
    }
    return MIN(bytes, STATE_MULTI_READ_BYTES_MAX) + MULTI_HEADER_BYTES;
}

static bool lies_apart(const struct state *state, struct slice path, struct slice top)
{
    return !wire_path_within(path, top) && tree_find(state, path) != tree_find(state, wire_path_parent(top));
}

bool state_read_outlasts(const struct state *state, int64_t session_id, const struct wire_request *request)
{
    int32_t opcode = wire_carrier(request->opcode);
    if ((opcode != WIRE_GET_DATA && opcode != WIRE_EXISTS && opcode != WIRE_GET_ACL &&
         opcode != WIRE_GET_CHILDREN && opcode != WIRE_GET_CHILDREN2) ||
        slice_starts_with(request->path, SLICE_LITERAL(QUOTA_PATH))) {
        return false;
    }
    if (state->half_deleted.len > 0) {
        return lies_apart(state, request->path, buf_slice(&state->half_deleted));
    }
    /* For a missing node, its parent tells whether it has just gone, or is a ticket's turn. */
    const struct node *node = tree_find(state, request->path);
    const struct node *parent = node ? NULL : tree_find(state, wire_path_parent(request->path));
    if (node == NULL) {
        return parent && parent->kind != STATE_EPHEMERAL && node_stat(parent).pzxid <= state->zxid;
    }
    if (node->kind == STATE_EPHEMERAL) {
        return node_lifetime(node)->owner_or_ttl != session_id;
    }
    return !node->has_branch || (node->branch->ephemeral_count == 0 && node->branch->pzxid <= state->zxid);
}

bool state_stat(const struct state *state, struct slice path, struct wire_stat *stat)
{
    const struct node *node = tree_find(state, path);
    if (node) {
        *stat = state_shown_stat(state, node);
    }
    return node != NULL;
}
