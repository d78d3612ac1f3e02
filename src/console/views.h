/* What the console's pages show. Each view is a new JSON object, of bounded size. */
#pragma once

#include "console/events.h"
#include "monitor/viewer.h"

#include <jansson.h>

static inline unsigned view_rules(const struct viewer *viewer)
{
    return cluster_options(viewer->monitor->cluster)->rules;
}

json_t *view_refusal(enum wire_error error);
/* Sets `path` to that of a child. */
struct slice view_child_path(struct slice parent, struct slice name, struct buf *path);
/* A line in a list of children. The Stat is NULL if the viewer may not read the node. */
json_t *view_child(struct slice path, const struct wire_stat *stat);
json_t *view_stat(const struct wire_stat *stat);
/* Reads an encoded vector. */
json_t *view_acl(struct reader *in);
/* Of sized "scheme:name". Null for null, which is how they are hidden. */
json_t *view_users(struct slice users);
/* Whether `text` holds `part`, whatever the case of ASCII letters. */
bool view_text_matches(struct slice text, struct slice part);

/* The members, the events, and the figures that /metrics gives anyone. It needs no quorum. */
json_t *view_ensemble(const struct monitor *monitor, const struct events *events);

/* {branches: [{path, prefix, anchor, backwards}]}: a page of each one's children. */
json_t *view_tree(const struct viewer *viewer, const json_t *arguments);
/* Sorts some more of the children of those branches. Once this is true, that view takes little time. */
bool view_tree_prepare(const struct viewer *viewer, const json_t *arguments);
/* {path}: its size and, unless it is too large to delete, its ephemeral nodes and lock holders. */
json_t *view_subtree(const struct viewer *viewer, const json_t *arguments);
/* {path, seen}: the Stat, the ACL, and the data unless its mzxid is `seen`. */
json_t *view_node(const struct viewer *viewer, const json_t *arguments);
/* {text}: the paths that match it, the best first. */
json_t *view_matches(const struct viewer *viewer, const json_t *arguments);

/* These two ask the other members, so they give NULL and reply to the viewer's request themselves. */

/* {text}: the locks whose paths hold the text. */
json_t *view_locks(const struct viewer *viewer, const json_t *arguments);
/* {id}: one session with its ephemerals and watches. */
json_t *view_session(const struct viewer *viewer, const json_t *arguments);
