/* What the console's pages show. Each view is a new JSON object, of bounded size. */
#pragma once

#include "admin/http.h"
#include "admin/status.h"

#include <jansson.h>

/* A client that the service has just agreed to serve. */
struct viewer {
    const struct monitor *monitor;
    const struct state_caller *caller;
    struct http_request *request; /* NULL outside the console */
};

/* viewer.c: the only ways in which a view may learn about a node. */

/* A read as that client would make it, judged by the same code. The reply replaces what `reply` held, and
 * `in` reads it. */
enum wire_error viewer_read(const struct viewer *viewer, int32_t opcode, struct slice path, struct buf *reply,
                            struct reader *in);
/* The same for `exists`. `stat` may be NULL. */
enum wire_error viewer_stat(const struct viewer *viewer, struct slice path, struct wire_stat *stat);
/* Whether no ACL keeps the client from listing its way towards this path, which need not exist. */
bool viewer_may_list_above(const struct viewer *viewer, struct slice path);
/* Whether the node exists, and the client could come upon its path by listing children from the root. */
bool viewer_can_find(const struct viewer *viewer, struct slice path);

json_t *view_refusal(enum wire_error error);
/* Sets `path` to that of a child. */
struct slice view_child_path(struct slice parent, struct slice name, struct buf *path);
/* Whether `text` holds `part`, whatever the case of ASCII letters. */
bool view_text_matches(struct slice text, struct slice part);

/* The members, the events, and the figures that /metrics gives anyone. It needs no quorum. */
json_t *view_ensemble(const struct monitor *monitor);

/* {branches: [{path, prefix, anchor, backwards, seen, names}]}: a page of each one's children. */
json_t *view_tree(const struct viewer *viewer, const json_t *arguments);
/* {path, seen}: the Stat, the ACL, and the data unless its mzxid is `seen`. */
json_t *view_node(const struct viewer *viewer, const json_t *arguments);
/* {text}: the paths that match it, the best first. */
json_t *view_matches(const struct viewer *viewer, const json_t *arguments);

/* These three ask the other members, so they give NULL and reply to the viewer's request themselves. */

/* {text}: the locks whose paths hold the text. */
json_t *view_locks(const struct viewer *viewer, const json_t *arguments);

/* {text}: the sessions whose id or address holds the text. */
json_t *view_sessions(const struct viewer *viewer, const json_t *arguments);
/* {id}: one session with its ephemerals and watches. */
json_t *view_session(const struct viewer *viewer, const json_t *arguments);
