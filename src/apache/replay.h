/* Applying Apache's transactions: to a snapshot of its own, or to a state that follows it.
 *
 * Apache goes on writing while it takes a snapshot, so the snapshot may show any part of the later history.
 * Each transaction therefore sets what it says, and passes over what it cannot find. */
#pragma once

#include "apache/apache.h"
#include "apache/format.h"

/* How much of the list of ephemerals in the end of a session is done. */
struct replay_place {
    int32_t paths;
    size_t bytes;
};

struct replay {
    struct state *state;
    bool from_nothing;    /* there was no snapshot, so a node that is missing means lost history */
    int64_t highest_zxid; /* in the snapshot, which can be ahead of its name */
    uint64_t digest;      /* of the tree, the latest that Apache recorded */
    int64_t digest_zxid;  /* the transaction after which that holds; 0 if there is none */
    bool has_unknown_acls;
    uint64_t own_digest; /* the same sum over this state, kept up with each change */

    /* Only for a state that is in use. */
    const struct state_context *live;
    struct buf *reply;     /* may be NULL; gets the body of the reply that Apache would send */
    enum wire_error error; /* of that reply */

    /* May be NULL. The end of a session takes each node off it, and stops when none is left. To go on, apply
     * the same transaction with the same `place`. */
    size_t *budget;
    bool has_stopped;
    struct replay_place place;
};

/* For a node whose ACL a snapshot's table lacks, until a transaction names it. It allows nothing. */
#define REPLAY_UNKNOWN_ACL SLICE_LITERAL("\0\0\0\1\0\0\0\0\0\0\0\6digest\0\0\0\17unknown:unknown")

/* The caller frees the state. */
struct replay replay_new(void);

/* If it is an ephemeral of an unknown session, a stand-in holds it until that session begins. */
int replay_put_node(struct replay *replay, const struct state_node *node, struct error *err);
int replay_apply(struct replay *replay, const struct transaction *transaction, struct error *err);

/* Settles what no transaction did, with a warning, and checks the digest. History ended at `last_zxid`. */
enum apache_digest replay_finish(struct replay *replay, int64_t last_zxid,
                                 const struct apache_listener *listener);
