/* A subtree in memory, whatever it was read from. A source adds its nodes in any order, and then sorts.
 *
 *     a server, a file ─▶ subtree ─┐
 *                                  ├─▶ compare.h ─▶ print.h   the changes as text
 *     a server ─────────▶ subtree ─┘             └▶ plan.h    the changes as guarded writes
 *
 * Nothing in this folder does I/O. */
#pragma once

#include "wire/records.h"

enum subtree_kind {
    SUBTREE_KIND_UNKNOWN, /* any but ephemeral: the source does not tell. It is created as a persistent node.
                           */
    SUBTREE_PERSISTENT,
    SUBTREE_EPHEMERAL,
    SUBTREE_CONTAINER,
    SUBTREE_TTL,
};

/* As in "container". NULL if it is unknown. */
const char *subtree_kind_name(enum subtree_kind kind);

/* It owns its path, data and ACL. */
struct subtree_node {
    char *path; /* what follows the top's path: "" for the top, and then as in "/a/b" */
    struct slice data;
    struct slice acl; /* the encoded vector. Null if the source states none. */
    enum subtree_kind kind;
    int64_t ttl_ms;
    int32_t next_sequence; /* the counter is to be at least this */
    bool is_unreadable;    /* so nothing else is known of it, or of what is below it */
    struct wire_stat stat; /* from a server, whose versions guard the writes; otherwise zero */
    size_t line;           /* in a file; otherwise 0 */
};

/* It may have no nodes, if its top does not exist. Otherwise it has the parent of each other node. */
struct subtree {
    char *top;
    struct subtree_node *nodes; /* once sorted: a node, then all below it, with siblings by name */
    size_t count, capacity;
};

struct subtree subtree_new(const char *top);
void subtree_free(struct subtree *tree);

/* Takes `path` over. The node is zero otherwise, and lent until the next one is added. */
struct subtree_node *subtree_add(struct subtree *tree, char *path);
/* Gives a node's data or ACL a copy of the bytes, which a NUL follows. */
void subtree_set(struct slice *field, struct slice bytes);
void subtree_sort(struct subtree *tree);

/* These need it sorted. */

/* The node with that path, or NULL. */
const struct subtree_node *subtree_find(const struct subtree *tree, struct slice path);
/* Takes out each node that `goes`, with all below it. Returns for how many it said so. */
size_t subtree_drop(struct subtree *tree, bool (*goes)(const struct subtree_node *node));
/* Lowers each counter to just past the highest number among its node's sequential children. That is all that
 * their order needs, and it does not change while locks come and go. */
void subtree_trim_counters(struct subtree *tree);

/* The order of sorted nodes' paths, as with strcmp. */
int subtree_order(const char *a, const char *b);
bool subtree_is_below(const char *path, const char *above);
/* The whole path, for the caller to free. */
char *subtree_path(const char *top, const struct subtree_node *node);
