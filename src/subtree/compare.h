/* What it would take to turn one subtree into another. Their tops need not have the same path. */
#pragma once

#include "subtree/file.h"

enum subtree_action {
    SUBTREE_LEAVE,
    SUBTREE_CREATE,
    SUBTREE_UPDATE,
    SUBTREE_DELETE,
    SUBTREE_SPARE,      /* it would be deleted, but is ephemeral or has an ephemeral below it */
    SUBTREE_UNREADABLE, /* there is no telling, and the nodes below it are left out */
    SUBTREE_ACTIONS,
};

/* One path. A node is NULL on the side that lacks it. */
struct subtree_pair {
    const struct subtree_node *before, *after;
    struct subtree_pair *parent; /* NULL for the top */
    enum subtree_action action;
    unsigned aspects; /* in which an update differs */
    int32_t skips;    /* numbers that its counter must pass over, beyond those that its new children take */
};

/* It points into both subtrees. */
struct subtree_changes {
    struct subtree_pair *pairs; /* in the nodes' order */
    size_t count;
    size_t counts[SUBTREE_ACTIONS];
    /* Left alone for the scope: lasting nodes that only `before` has, and remade ones that differ. */
    size_t extra_count, remade_count;
};

struct subtree_scope {
    bool updates; /* of the nodes that both have. A counter is raised without it too, and is never lowered. */
    bool deletes; /* of those that only `before` has */
    bool spares_remade; /* a node with another czxid is another node, and is not updated */
};

/* Both are sorted, and `after` has no ephemerals. What either does not state or know is no difference. */
struct subtree_changes subtree_compare(const struct subtree *before, const struct subtree *after,
                                       struct subtree_scope scope);
void subtree_changes_free(struct subtree_changes *changes);

static inline const struct subtree_node *subtree_either(const struct subtree_pair *pair)
{
    return pair->after ? pair->after : pair->before;
}

static inline bool subtree_is_change(const struct subtree_pair *pair)
{
    return pair->action == SUBTREE_CREATE || pair->action == SUBTREE_UPDATE || pair->action == SUBTREE_DELETE;
}

/* No write changes a node's kind, so it is deleted and created again. */
static inline bool subtree_makes_anew(const struct subtree_pair *pair)
{
    return pair->action == SUBTREE_CREATE || (pair->aspects & SUBTREE_KIND);
}
