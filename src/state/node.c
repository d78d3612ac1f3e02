#include "state/node.h"

#include "state/hash.h"
#include "wire/turn.h"

#include <stdlib.h>

/* malloc gives multiples of 16 bytes, less an 8-byte header. Asking for it all leaves data room to grow. */
enum { MALLOC_STEP_BYTES = 16, MALLOC_HEADER_BYTES = 8 };

static bool is_modified_stat(const struct state_stored_stat *stored)
{
    return stored->mzxid != stored->czxid || stored->mtime_ms != stored->ctime_ms || stored->version != 0 ||
           stored->aversion != 0;
}

static size_t lifetime_bytes(unsigned kind)
{
    return kind == STATE_PERSISTENT ? 0 : sizeof(struct lifetime);
}

static size_t allocation_bytes(unsigned kind, size_t name_bytes, bool is_modified, size_t data_bytes)
{
    size_t used = lifetime_bytes(kind) + offsetof(struct node, tail) + name_bytes +
                  (is_modified ? sizeof(struct modified_stat) : 0) + data_bytes;
    size_t steps = (used + MALLOC_HEADER_BYTES + MALLOC_STEP_BYTES - 1) / MALLOC_STEP_BYTES;
    return steps * MALLOC_STEP_BYTES - MALLOC_HEADER_BYTES;
}

static int64_t owner_or_ttl_of(const struct state_stored_stat *stored)
{
    return stored->kind == STATE_EPHEMERAL ? stored->session_id : stored->ttl_ms;
}

static void fill(struct node *node, const struct node_content *content)
{
    const struct state_stored_stat *stored = &content->stored;
    node->acl = content->acl;
    node->acl->references++;
    node->czxid = stored->czxid;
    node->ctime_ms = stored->ctime_ms;
    node->is_modified = is_modified_stat(stored);
    node->data_is_null = content->data.data == NULL;
    node->data_bytes = (uint32_t)content->data.len;
    uint8_t *after_name = node->tail + node->name_bytes;
    if (content->data.len > 0) { /* First, and with memmove, since it may be the node's own data. */
        memmove(after_name + (node->is_modified ? sizeof(struct modified_stat) : 0), content->data.data,
                content->data.len);
    }
    if (node->is_modified) {
        struct modified_stat modified = {stored->mzxid, stored->mtime_ms, stored->version, stored->aversion};
        memcpy(after_name, &modified, sizeof modified);
    }
}

struct node *node_new(struct slice name, const struct node_content *content)
{
    enum state_node_kind kind = content->stored.kind;
    uint8_t *memory =
        must_alloc(allocation_bytes(kind, name.len, is_modified_stat(&content->stored), content->data.len));
    struct node *node = (struct node *)(void *)(memory + lifetime_bytes(kind));
    memset(node, 0, offsetof(struct node, tail));
    node->kind = (uint8_t)kind;
    node->name_bytes = (uint32_t)name.len;
    node->is_ticket = kind == STATE_EPHEMERAL && turn_name_is_ticket(name);
    memcpy(node->tail, name.data, name.len);
    if (kind != STATE_PERSISTENT) {
        *node_lifetime(node) = (struct lifetime){.owner_or_ttl = owner_or_ttl_of(&content->stored)};
    }
    fill(node, content);
    return node;
}

void node_free(struct acls *acls, struct node *node)
{
    acl_release(acls, node->acl);
    free((uint8_t *)node - lifetime_bytes(node->kind));
}

size_t node_memory_bytes(const struct node *node)
{
    return allocation_bytes(node->kind, node->name_bytes, node->is_modified, node->data_bytes) +
           MALLOC_HEADER_BYTES + 2 * sizeof(void *);
}

bool node_fits(const struct node *node, const struct node_content *content)
{
    const struct state_stored_stat *stored = &content->stored;
    return stored->kind == node->kind &&
           (node->kind == STATE_PERSISTENT || node_lifetime(node)->owner_or_ttl == owner_or_ttl_of(stored)) &&
           allocation_bytes(node->kind, node->name_bytes, node->is_modified, node->data_bytes) ==
               allocation_bytes(node->kind, node->name_bytes, is_modified_stat(stored), content->data.len);
}

void node_overwrite(struct acls *acls, struct node *node, const struct node_content *content)
{
    struct acl *before = node->acl;
    fill(node, content);
    acl_release(acls, before);
}

static struct modified_stat modified_stat_of(const struct node *node)
{
    struct modified_stat modified = {.mzxid = node->czxid, .mtime_ms = node->ctime_ms};
    if (node->is_modified) {
        memcpy(&modified, node->tail + node->name_bytes, sizeof modified);
    }
    return modified;
}

static inline struct state_stored_stat stored_stat_of(const struct node *node)
{
    struct modified_stat modified = modified_stat_of(node);
    return (struct state_stored_stat){
        .kind = node->kind,
        .session_id = node->kind == STATE_EPHEMERAL ? node_lifetime(node)->owner_or_ttl : 0,
        .ttl_ms = node->kind == STATE_TTL ? node_lifetime(node)->owner_or_ttl : 0,
        .czxid = node->czxid,
        .mzxid = modified.mzxid,
        .pzxid = node->has_branch ? node->branch->pzxid : node->czxid,
        .ctime_ms = node->ctime_ms,
        .mtime_ms = modified.mtime_ms,
        .version = modified.version,
        .aversion = modified.aversion,
        .children_created = node->has_branch ? node->branch->children_created : 0,
    };
}

struct node_content node_content(const struct node *node)
{
    return (struct node_content){node_data(node), node->acl, stored_stat_of(node)};
}

struct wire_stat node_stat(const struct node *node)
{
    struct state_stored_stat stored = stored_stat_of(node);
    uint32_t child_count = node_child_count(node);
    return (struct wire_stat){
        .czxid = stored.czxid,
        .mzxid = stored.mzxid,
        .ctime_ms = stored.ctime_ms,
        .mtime_ms = stored.mtime_ms,
        .version = stored.version,
        .cversion = (int32_t)(2 * (uint32_t)stored.children_created - child_count),
        .aversion = stored.aversion,
        .ephemeral_owner = stored.session_id,
        .data_length = (int32_t)node->data_bytes,
        .child_count = (int32_t)child_count,
        .pzxid = stored.pzxid,
    };
}

uint64_t node_hash(const struct node *parent, struct slice name)
{
    return hash_bytes(name, parent->link.hash);
}

struct slice node_path(const struct node *node, struct buf *out)
{
    size_t end = node_path_bytes(node);
    out->len = 0;
    buf_grow(out, end);
    out->len = end;
    out->data[0] = '/';
    for (const struct branch *above; (above = node_above(node)); node = above->node) {
        out->data[above->path_bytes] = '/';
        memcpy(out->data + above->path_bytes + 1, node->tail, node->name_bytes);
    }
    return buf_slice(out);
}

uint64_t node_digest(const struct node *node)
{
    struct modified_stat modified = modified_stat_of(node);
    uint64_t words[] = {
        node->link.hash,
        node->acl->link.hash,
        node->data_is_null ? 0 : hash_bytes(node_data(node), 0),
        node->kind,
        node->kind == STATE_PERSISTENT ? 0 : (uint64_t)node_lifetime(node)->owner_or_ttl,
        (uint64_t)node->czxid,
        (uint64_t)node->ctime_ms,
        (uint64_t)modified.mzxid,
        (uint64_t)modified.mtime_ms,
        (uint64_t)(uint32_t)modified.version << 32 | (uint32_t)modified.aversion,
    };
    return hash_words(words, ARRAY_COUNT(words));
}

uint64_t branch_digest(const struct branch *branch)
{
    /* A branch that says nothing new counts as none, since servers may differ in whether they have it. */
    if (branch->children_created == 0 && branch->pzxid == branch->node->czxid) {
        return 0;
    }
    uint64_t words[] = {branch->node->link.hash, (uint64_t)branch->pzxid, (uint32_t)branch->children_created};
    return hash_words(words, ARRAY_COUNT(words));
}
