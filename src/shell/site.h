/* A subtree's place, on the shell's own ensemble or on another, and reading it from there. */
#pragma once

#include "shell/call.h"
#include "subtree/subtree.h"
#include "wire/past.h"

struct site {
    struct call *call;
    pdk_client *client;
    const char *path;
};

/* `operand` is a path, or host:port,.../path. Another ensemble gets the shell's options and identities.
 * The site is to be closed either way. */
bool site_open(struct call *call, const char *operand, struct site *site);
void site_close(struct site *site);

struct site_reading {
    bool skips_data, skips_acls;
    bool takes_system_nodes; /* otherwise the root is read without /zookeeper */
    const int64_t *depth_max;
    /* May be NULL. Given each node once it is read, and may drop its data and ACL. */
    void (*seen)(void *arg, struct subtree_node *node);
    void *arg;
    /* With a moment, it is read whole as it was then, from the server's history. */
    struct moment at;
};

/* After a sync. It is no snapshot: nodes that vanish meanwhile are left out, and so the subtree is empty if
 * its top is missing. A node that may not be read is marked, and no failure. The caller frees it either way.
 */
bool site_read(const struct site *site, struct site_reading reading, struct subtree *tree);
/* The same, where a missing top is a failure. */
bool site_read_existing(const struct site *site, struct site_reading reading, struct subtree *tree);
/* Takes /zookeeper out of a sorted subtree that is the whole tree. */
void site_drop_system_nodes(const struct site *site, struct subtree *tree);
/* /zookeeper, or one of the two nodes that the servers keep in it. Mind the chroot. */
bool site_is_system_path(const char *path);
/* A server stores an entry `auth` as the client's logins. Each node in `found` that has just what its wanted
 * ACL would become gets that ACL, so that the two do not differ. Both are sorted. */
void site_match_auth(const struct site *site, struct subtree *found, const struct subtree *wanted);
/* Reports each node that could not be read. True if there is none. */
bool site_check_readable(struct call *call, const struct subtree *tree);
