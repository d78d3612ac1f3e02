/* Changes as writes. Each is guarded by the version that was compared against, and where the server can check
 * it by the czxid too, so one fails rather than undo what someone else has written since. */
#pragma once

#include "subtree/compare.h"

/* In the plain protocol, raising a counter takes a create and a delete for each number. */
enum { SUBTREE_SKIPS_MAX = 1000000 };
#define SUBTREE_SKIP_NAME ".paddock-sequence"

enum subtree_write_kind {
    SUBTREE_WRITE_CREATE,
    SUBTREE_WRITE_REPLACE, /* a delete and a create, in one multi */
    SUBTREE_WRITE_SKIP, /* a create and a delete of the child SUBTREE_SKIP_NAME, in one multi, many times */
    SUBTREE_WRITE_DATA,
    SUBTREE_WRITE_ACL,
    SUBTREE_WRITE_DELETE,
    SUBTREE_WRITE_RAISE,
};

/* The writes of a stage may be sent together, in order. The next must wait until all have succeeded. */
enum subtree_stage {
    SUBTREE_STAGE_ACLS, /* first, so that new data never lies under an old ACL */
    SUBTREE_STAGE_NODES,
    SUBTREE_STAGE_DELETES, /* late, so that nothing is lost to a plan that fails */
    SUBTREE_STAGE_CLOSING, /* takes the writer's own entry out again; see subtree_plan */
};

struct subtree_write {
    enum subtree_stage stage;
    enum subtree_write_kind kind;
    const struct subtree_pair *pair;
    struct slice acl; /* null for a create means that of the nearest ancestor */
    int32_t version;  /* or what a counter is raised to */
    bool checks_czxid;
};

/* It points into the changes. */
struct subtree_plan {
    struct subtree_write *writes;
    size_t count;
    struct buf made_acls; /* an array of slices, which it owns */
    bool needs_version_2;
};

struct subtree_writer {
    const char *address; /* as the server sees it; NULL if the writer has logged in */
    bool has_version_2;  /* and so checkCzxid and raiseCounter */
    /* With that: a counter is raised as its node is made, so that no client gets an old number meanwhile. The
     * children that follow then take it further. A container's must wait for them. */
    bool raises_first;
};

/* If a node's new ACL might keep the writer from its work on that node or its children, it has one more entry
 * until the end. That is `auth` if the writer has logged in, and otherwise one for its address, without READ.
 * The error names a node below `top` for which there can be no plan. The caller frees the plan either way. */
int subtree_plan(const char *top, const struct subtree_changes *changes, struct subtree_writer writer,
                 struct subtree_plan *plan, struct error *err);
void subtree_plan_free(struct subtree_plan *plan);

enum { SUBTREE_REQUESTS_MAX = 3 };

/* The path that a write goes to, for the caller to free. */
char *subtree_write_target(const char *top, const struct subtree_write *write);
/* Fills in its requests, which point into the plan and `target`, and says how many. They go in one multi, but
 * for a setACL, which goes alone. */
size_t subtree_requests(const struct subtree_write *write, struct slice target,
                        struct wire_request requests[SUBTREE_REQUESTS_MAX]);
