/* The inside of a state, for this folder only. It is one data structure, and the files that work on it are
 * layers that call only downward:
 *
 *     reap, subtree, import, loader, check, trash
 *     write, read, growth, turns
 *     quota, config, page
 *     undo        every change to the tree
 *     snapshot
 *     state, inspect
 *     tree        the indexes, totals and digest
 *     ticket, sorted
 *     node, session, acl */
#pragma once

#include "base/queue.h"
#include "state/node.h"

#define SYSTEM_PATH "/zookeeper"
#define QUOTA_PATH SYSTEM_PATH "/quota"
#define CONFIG_PATH SYSTEM_PATH "/config"

/* The steps of the write under way; see undo.h. */
struct undo_log {
    struct step *steps;
    size_t count, capacity;
    bool undoable;
    int64_t ended_session_id; /* if that is what this write does */
};

/* The snapshot under way; see snapshot.c. */
struct snapshot {
    bool running;
    uint32_t epoch; /* a node or ACL with another has not been written yet */
    size_t nodes_left;
    uint32_t branches_written, acls_written;
    /* The walk's place: this branch's children below `position`, then later branches. */
    struct list_link *branch;
    uint32_t position;
    struct queue backlog; /* records written ahead of the walk: at most one for each node, ACL and session */
};

struct state {
    int64_t zxid;
    uint64_t last_session_number;
    uint64_t digest_sum; /* over nodes, branches and sessions */

    struct table nodes; /* all but the root */
    struct table sessions;
    struct acls acls;
    struct list branches;
    struct branch *root, *quotas;
    struct node *config;
    size_t ephemeral_count;
    struct list ephemeral_cursors;
    uint64_t path_and_data_bytes;
    uint64_t node_bytes;                  /* the memory of nodes and branches */
    const struct branch *highest_counter; /* NULL if it has to be searched for */

    struct list reapable; /* containers and TTL nodes */
    size_t reapable_count, reap_pass_left;
    struct list_link *reap_next;

    struct buf stored_config, local_config;
    struct buf half_deleted; /* between the parts of a deleteSubtree, its path; otherwise empty */
    struct undo_log undo;
    struct snapshot snapshot;
    struct state *next_in_trash;
    /* Kept only to spare an allocation for each write. Each has one user. */
    struct buf sequential_path, resolved_acl; /* write.c */
    struct buf quota_path;                    /* quota.c */
    struct buf changed_path;                  /* undo.c */
};

/* The counter stops at its end. Only imported data can have one that wrapped. */
static inline int32_t branch_counter(const struct branch *branch)
{
    return branch->children_created < 0 ? INT32_MAX : branch->children_created;
}

/* Frees about that many nodes, so that state_free has less to do. True once none is left. From the first call
 * on, the state is good only for these two and state_memory_bytes. */
bool state_dismantle(struct state *state, size_t nodes);

/* Finds the system nodes, once they are in the tree. False if one is missing or could be reaped. */
bool state_find_system_nodes(struct state *state);
bool state_is_system_node(const struct state *state, const struct node *node);

/* As clients see them, which differs from what is stored only for the config node. */
struct slice state_shown_data(const struct state *state, const struct node *node);
struct wire_stat state_shown_stat(const struct state *state, const struct node *node);
