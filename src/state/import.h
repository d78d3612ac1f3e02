/* Building a state from another system's records. These set what they are given: they check no ACL or
 * version, take no zxid, and change no node but the one named.
 *
 * `live` is NULL while nobody uses the state. Otherwise its observer is told, and quotas are charged. */
#pragma once

#include "state/inspect.h"

/* The highest zxid that a file may give. It leaves more than can be used, so no write checks for the end. */
#define STATE_ZXID_MAX (INT64_MAX - (INT64_C(1) << 52))

/* Adds the session, or overwrites the one with its id. */
void state_import_session(struct state *state, const struct state_session *session);
/* Deletes the session and its ephemerals, raising their parents' pzxid to `zxid`. */
void state_import_session_end(struct state *state, int64_t id, int64_t zxid);

/* Adds or overwrites the node from `path`, `data`, `acl` and `stored`, which may be lent by this state. Fails
 * if the result would be no valid tree: the parent or the owning session is missing, say. */
int state_import_node(struct state *state, const struct state_context *live, const struct state_node *node,
                      struct error *err);
/* Sets what a node remembers of its children, in a time that does not depend on its data. */
void state_import_child_history(struct state *state, struct slice path, int64_t pzxid,
                                int32_t children_created);
/* Deletes the node and all below it. False if it is not there, or is a system node. */
bool state_import_delete(struct state *state, const struct state_context *live, struct slice path);
/* That of the changes which follow. */
void state_import_zxid(struct state *state, int64_t zxid);

/* Recounts the usage of every quota, and sets the zxid. */
void state_import_finish(struct state *state, int64_t zxid);
