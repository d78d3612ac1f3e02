/* How a node lies in memory. It is one allocation, and pays only for the parts that it uses:
 *
 *     [struct lifetime]  struct node  name  [struct modified_stat]  data
 *
 * A node moves when its size changes. What must stay put, and all that concerns children, is in its branch,
 * which it gets with its first child. No path is stored, so a deep tree costs no more than a flat one. */
#pragma once

#include "base/list.h"
#include "state/acl.h"
#include "state/inspect.h"

struct branch {
    struct list_link link; /* in the state's list, where a parent's comes before its children's */
    struct node *node;
    struct branch *parent;  /* NULL for the root */
    struct node **children; /* in no set order */
    struct sorted *sorted;  /* see sorted.h; NULL for all but a few */
    uint32_t child_count, child_capacity, ephemeral_count;
    int32_t children_created;
    uint32_t snapshot_number;
    int64_t pzxid;
    size_t path_bytes; /* 0 for the root */
    size_t child_name_bytes;
    uint64_t descendants, descendant_data_bytes;
    /* See ticket.h. */
    struct list tickets;
    uint32_t irregular_count;
    bool tickets_unsorted, numbers_unsorted;
};

struct node {
    struct table_link link; /* its hash is that of the name, seeded with the parent's hash */
    struct branch *branch;  /* its own if `has_branch`, else its parent's */
    struct acl *acl;
    int64_t czxid, ctime_ms;
    uint32_t name_bytes, data_bytes;
    uint32_t position; /* among its parent's children */
    uint32_t snapshot_epoch;
    uint8_t kind;
    bool has_branch, is_modified, data_is_null, is_ticket;
    uint8_t tail[];
};

/* Lies before each ephemeral, container and TTL node. */
struct lifetime {
    struct list_link link;     /* among its session's ephemerals, or the state's reapable nodes */
    struct list_link in_queue; /* among its parent's tickets, if it is one */
    int64_t owner_or_ttl;      /* the ephemeral owner's session id, or the TTL */
};

/* The part of the Stat that setData and setACL change. Absent while it is as the create left it. */
struct modified_stat {
    int64_t mzxid, mtime_ms;
    int32_t version, aversion;
};

/* The stat's pzxid and children_created are the branch's business, and not read from here. */
struct node_content {
    struct slice data;
    struct acl *acl;
    struct state_stored_stat stored;
};

/* In no tree yet. It takes a reference to the ACL for itself. */
struct node *node_new(struct slice name, const struct node_content *content);
/* Leaves its branch alone. */
void node_free(struct acls *acls, struct node *node);

/* With its places in the table and among its siblings, and without its branch. */
size_t node_memory_bytes(const struct node *node);

/* Whether node_overwrite can put `content` where the node lies. */
bool node_fits(const struct node *node, const struct node_content *content);
void node_overwrite(struct acls *acls, struct node *node, const struct node_content *content);

struct node_content node_content(const struct node *node);
struct wire_stat node_stat(const struct node *node);
uint64_t node_hash(const struct node *parent, struct slice name);
/* Replaces what `out` holds. */
struct slice node_path(const struct node *node, struct buf *out);

/* The shares of the digest. They are apart so that a new child does not cost a hash of its parent's data. */
uint64_t node_digest(const struct node *node);
uint64_t branch_digest(const struct branch *branch);

static inline struct slice node_name(const struct node *node)
{
    return slice_of(node->tail, node->name_bytes);
}

static inline struct slice node_data(const struct node *node)
{
    size_t offset = node->name_bytes + (node->is_modified ? sizeof(struct modified_stat) : 0);
    return node->data_is_null ? SLICE_NULL : slice_of(node->tail + offset, node->data_bytes);
}

/* The parent's branch; NULL for the root. */
static inline struct branch *node_above(const struct node *node)
{
    return node->has_branch ? node->branch->parent : node->branch;
}

static inline uint32_t node_child_count(const struct node *node)
{
    return node->has_branch ? node->branch->child_count : 0;
}

static inline size_t node_path_bytes(const struct node *node)
{
    const struct branch *above = node_above(node);
    return (above ? above->path_bytes : 0) + 1 + node->name_bytes;
}

static inline struct lifetime *node_lifetime(const struct node *node)
{
    ASSERT(node->kind != STATE_PERSISTENT);
    return (struct lifetime *)(void *)node - 1;
}

static inline struct node *node_of_lifetime(const struct list_link *link)
{
    return (struct node *)(void *)(CONTAINER_OF(link, struct lifetime, link) + 1);
}
