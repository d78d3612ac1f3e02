/* What the commands that look at the past share. */
#pragma once

#include "shell/call.h"
#include "subtree/subtree.h"
#include "wire/manage.h"

/* From that flag. Without it, the moment's kind is MOMENT_NONE. */
bool past_take_moment(struct call *call, const char *flag, struct moment *moment);
/* The same, from -at or -before. */
bool past_take_at(struct call *call, struct moment *moment);

struct past_asking {
    pdk_client *client;
    const char *path;
    struct manage_request request;
    bool is_quiet; /* it reports no failure */

    /* The answer. The caller frees the rows either way. */
    struct buf rows;
    struct past_span span;
};

/* After a sync, and with every page. */
bool past_ask(struct call *call, struct past_asking *asking);
/* The same for a MANAGE_PAST, with the rows as a sorted subtree. That is empty if its top did not exist, and
 * the caller frees it either way. */
bool past_read_subtree(struct call *call, struct past_asking *asking, struct subtree *tree);
/* Makes the call's result what a read of its path would have given at that moment: the data, the ACL and the
 * Stat; or the Stat and the names below it, which for a subtree are whole paths. */
bool past_read_node(struct call *call, struct moment moment, enum past_depth depth);

/* That path as the servers have it. It lasts as long as the call. */
struct slice past_whole_path(struct call *call, const pdk_client *client, const char *path);
/* A sentence on how far back history goes. It lasts as long as the call. */
const char *past_reach_text(struct call *call, const struct past_span *span);
