/* The tree as one client may see it. Reports and the console learn about nodes only through this, so that
 * they show nothing that an ACL hides. */
#pragma once

#include "monitor/http.h"
#include "monitor/status.h"
#include "state/inspect.h"

/* A client that the service has just agreed to serve. */
struct viewer {
    const struct monitor *monitor;
    const struct state_caller *caller;
    struct http_request *request; /* NULL outside the console */
};

/* A read as that client would make it, checked by the same code. The reply replaces what `reply` held, and
 * `in` reads it. */
enum wire_error viewer_read(const struct viewer *viewer, int32_t opcode, struct slice path, struct buf *reply,
                            struct reader *in);
/* The same for `exists`. `stat` may be NULL. */
enum wire_error viewer_stat(const struct viewer *viewer, struct slice path, struct wire_stat *stat);
/* Whether no ACL keeps the client from listing its way towards this path, which need not exist. */
bool viewer_may_list_above(const struct viewer *viewer, struct slice path);
/* Whether the node exists, and the client could come upon its path by listing children from the root. */
bool viewer_can_find(const struct viewer *viewer, struct slice path);
/* Whether it can find the node and read its Stat, which is how a client learns a node's owner. */
bool viewer_may_see(const struct viewer *viewer, const struct state_node *node);
