/* Looking at the state with no ACL check, for admin pages, exports and tests. All that these functions give
 * is lent until the visitor returns or the state changes. A visitor must not change the state. */
#pragma once

#include "base/cursor.h"
#include "state/state.h"

/* The encoded ACL that lets anyone do anything. */
#define STATE_OPEN_ACL SLICE_LITERAL("\0\0\0\1\0\0\0\37\0\0\0\5world\0\0\0\6anyone")

/* Snapshots store these numbers. */
enum state_node_kind { STATE_PERSISTENT, STATE_EPHEMERAL, STATE_CONTAINER, STATE_TTL };

static inline enum wire_create_mode state_kind_mode(enum state_node_kind kind)
{
    static const enum wire_create_mode modes[] = {WIRE_PERSISTENT, WIRE_EPHEMERAL, WIRE_CONTAINER, WIRE_TTL};
    return modes[kind];
}

/* What is kept of a node. The Stat that clients see follows from it. */
struct state_stored_stat {
    enum state_node_kind kind;
    int64_t session_id; /* 0 unless it is an ephemeral */
    int64_t ttl_ms;     /* 0 unless it is a TTL node */
    int64_t czxid, mzxid, pzxid, ctime_ms, mtime_ms;
    int32_t version, aversion;
    int32_t children_created; /* the next sequence number */
};

struct state_node {
    struct slice path;
    struct slice data; /* as replicated, so never what state_show_local_config gave */
    struct slice acl;  /* the encoded vector, with its count; digests are not masked */
    struct state_stored_stat stored;
    struct wire_stat stat;
    uint64_t descendants, descendant_data_bytes;
    const struct node *itself;
};

/* Returns false to stop the walk. */
typedef bool (*state_node_visitor)(void *arg, const struct state_node *node);

/* For the node of a state_change, which is as that step left it, or as a delete found it. */
struct state_node state_node_of(const struct node *node, struct slice path);
/* False if there is no such node. */
bool state_inspect(const struct state *state, struct slice path, struct state_node *node);
/* The child must exist. It gets its name for a path. */
void state_inspect_child(const struct state *state, const struct state_node *parent, struct slice name,
                         struct state_node *child);

/* The node at `path` and all below it: parents first, siblings in no set order. False if it was stopped. */
bool state_each_node(const struct state *state, struct slice path, state_node_visitor visit, void *arg);

/* In no set order. False if it was stopped. */
bool state_each_ephemeral(const struct state *state, int64_t session_id, state_node_visitor visit, void *arg);
/* For a walk over those that writes may interrupt. The caller closes the cursor, also if the state has gone.
 */
void state_walk_ephemerals(struct state *state, int64_t session_id, struct list_cursor *cursor);
/* Its path replaces what `path` holds. False at the end. */
bool state_next_ephemeral(struct list_cursor *cursor, struct buf *path, struct state_node *node);
size_t state_ephemeral_count(const struct state *state, int64_t session_id);

/* In no set order. It visits none if the quotas take more than `nodes_max` nodes. */
typedef void (*state_quota_visitor)(void *arg, struct slice path, struct quota_figures figures);
void state_each_quota(const struct state *state, size_t nodes_max, state_quota_visitor visit, void *arg);

/* Whether these identities may list each node above `path` that exists. Any bytes may be given as the path.
 */
bool state_may_list_above(const struct state *state, unsigned rules, struct slice identities,
                          struct slice path);

bool state_may_read(const struct state_node *node, unsigned rules, struct slice identities);
bool state_may_administer(const struct state_node *node, unsigned rules, struct slice identities);
/* Whether they may list each node above that one, from its ancestor `top` down. */
bool state_may_find(const struct state_node *node, struct slice top, unsigned rules, struct slice identities);
/* Whether they may read that node, and list each above it. */
bool state_may_see(const struct state_node *node, unsigned rules, struct slice identities);
/* The longest start of any bytes that is the path of such a node, or else the root's. */
struct slice state_visible_part(const struct state *state, unsigned rules, struct slice identities,
                                struct slice path);

/* Asks for up to `limit` of the children whose names start with `prefix`, in bytewise order. */
struct state_page_request {
    struct slice prefix;
    struct slice anchor; /* the page begins after this name; if it is empty, with the first */
    bool backwards;      /* instead it ends before the anchor, or with the last name */
    size_t limit;
};

struct state_page {
    size_t count;
    size_t offset, total; /* of the names with the prefix: those before the page, and all */
};

/* Sorts up to `*budget` more of a wide node's children, if these identities may list it, and takes them off
 * the budget. True once a page of that path costs about as much as the page is long. It changes only a cache.
 */
bool state_sort_children(const struct state *state, unsigned rules, struct slice identities,
                         struct slice path, size_t *budget);
/* Fills `names`, which has room for the limit. Until the children are sorted, it looks once at each. */
struct state_page state_children_page(const struct state *state, struct slice path,
                                      const struct state_page_request *request, struct slice *names);

/* Recomputes every index, total and digest from the nodes, and names the first that differs. */
int state_check(const struct state *state, struct error *err);
