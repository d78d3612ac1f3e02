/* The one way to read the past. The log holds requests, and only applying them tells which were refused, what
 * a sequential node was called, or what went with a session. So this loads a snapshot into a machine of its
 * own, applies the log to that, and tells what changes. It blocks, checks no ACL, and shares nothing with a
 * running server but files. */
#pragma once

#include "fsm/machine.h"
#include "past/files.h"
#include "wire/past.h"

/* What a function is given is lent. Any but `changed` may be NULL. */
struct past_listener {
    struct slice path; /* only changes of this node are told */
    bool takes_subtree, takes_sessions;
    struct slice shared_sasl_id; /* which is no user's own; may be null */

    void *arg;
    /* A deleteSubtree has a row for the topmost node alone, and NULL for the others. A session's has no node.
     */
    void (*changed)(void *arg, const struct state_node *node, const struct past_row *row);
    /* Before each write, which may yet be refused. */
    void (*write_comes)(void *arg, const struct state *state, const struct write_source *source);
    /* The tree is new: the ensemble was bootstrapped, or took a seed or a copy of Apache's. */
    void (*begins_anew)(void *arg, const struct state *state, int64_t time_ms);
    /* Asked often. The state is NULL while the snapshot is being loaded. */
    bool (*goes_on)(void *arg, const struct state *state);
};

/* Up to the entry `through`. ECANCELED if it was told to stop, and ENODATA if the log ends sooner. The caller
 * frees `*machine` either way. That shows how far it got, and is NULL if the snapshot could not be loaded. */
int past_replay(const struct past_files *files, const struct past_base *base, uint64_t through,
                const struct past_listener *listener, struct machine **machine, struct error *err);

/* With nothing hidden, and no change. It points into the node. */
struct past_row past_row_of(const struct state_node *node);
