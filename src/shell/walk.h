/* Visiting a subtree: a node before its children, and those in the order of their names. Siblings are listed
 * together, which spares a round trip for each node. Nodes that vanish meanwhile are passed over. */
#pragma once

#include "shell/call.h"

struct walk_node {
    const struct walk_node *parent; /* NULL where the walk began */
    char *path;
    int64_t depth;
    bool is_last; /* of its siblings */
    void *mark;   /* the visitor's, to find again as the parent's */

    /* From listing it. Unless the status is PDK_OK, the rest is zero or incomplete. */
    pdk_status status;
    char *error;
    pdk_stat stat;
    struct text_list children;
    bool has_more;
};

enum walk_next { WALK_INTO, WALK_PAST, WALK_STOP };

struct walk {
    struct call *call;
    enum walk_next (*visit)(struct walk *walk, struct walk_node *node);
    void *arg;
    pdk_watcher *watcher; /* put on each node's children; may be NULL */
    /* A node that may not be listed is visited as a leaf either way. This makes it no failure. */
    bool allows_forbidden;
    bool failed;
};

/* False if anything failed. All of it has been reported. */
bool walk_run(struct walk *walk, const char *path);

/* Reports a visitor's failed call, and tells whether there is any point in going on. */
enum walk_next walk_fail(struct walk *walk, pdk_status status, const char *path, const char *error);

/* The caller frees it. */
char *walk_child_path(const char *parent, const char *name);
