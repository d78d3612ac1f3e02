/* Owning an ephemeral node whose name is the same under every owner: a simple lock's, or an instance's.
 *
 * Someone may delete such a node, and another make it again, while the old owner's write is on its way.
 * ZooKeeper can check only that a path exists, and its version. So the multi that makes the node does two
 * more things, and every later write checks both:
 *
 * - It makes a claim, /zookeeper/claim-<hash of the path>/<mark>, and deletes the last owner's. That tells
 * our owners apart. Beside the node, other clients would take a claim for an instance or a service.
 * - It raises the version to 1. That tells the node from one that another client has just made.
 *
 * Where an ACL forbids either, the node is kept without it. Claims are open to all, since they guard nothing
 * by themselves: an owner whose claim is gone reads the node to learn whose it is.
 *
 * A claim is part of an agent and lives under its mutex. It has one request under way at a time. */
#pragma once

#include "recipes/agent.h"
#include "recipes/name.h"

enum { CLAIM_PATH_BYTES = sizeof CLIENT_CLAIMS + 16 + 1 + LOCK_MARK_BYTES };

struct claim {
    bool held; /* or may be, after a lost reply */
    char node[CLAIM_PATH_BYTES];

    struct agent *agent;
    const char *path;
    void *arg;
    char container[CLAIM_PATH_BYTES];

    /* The call under way. */
    pdk_result_cb answered;
    struct slice data;
    pdk_deadline deadline;
    bool replaces;
    int32_t replaced_version;
    bool may_claim, may_set;
    bool container_exists;
    char stale[CLAIM_PATH_BYTES]; /* the last owner's claim, or empty */
    size_t first_claim_part;
};

/* `path` must stay. Callbacks get `arg`, and run once, maybe inside the call. */
void claim_init(struct claim *claim, struct agent *agent, const char *path, void *arg);

/* Makes the node, with its missing ancestors or in place of `replaced`, which may be NULL. `data` must stay
 * until the answer, which is as for a create, but may lack the path and the stat. */
void claim_take(struct claim *claim, struct slice data, const pdk_stat *replaced, pdk_deadline deadline,
                pdk_result_cb answered);
/* Sends a set or a delete of the node, which names its version. PDK_BAD_VERSION says that the node may be
 * another's. */
void claim_write(struct claim *claim, const pdk_op *op, pdk_result_cb answered);
/* The node is no longer ours. Takes a zeroed claim too. */
void claim_drop(struct claim *claim);
