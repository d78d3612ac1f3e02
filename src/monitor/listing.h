/* The reports that name every ephemeral node or watch. They are made a part at a time, between turns, so they
 * show all that lasted throughout, and may show what came or went meanwhile. */
#pragma once

#include "monitor/status.h"

/* Like ZooKeeper's, those of watches leave out watches on children. */
enum listing_kind { LISTING_NONE, LISTING_EPHEMERALS, LISTING_WATCHES_BY_SESSION, LISTING_WATCHES_BY_PATH };

struct listing_options {
    enum listing_kind kind;
    /* Monitoring has no login, so without this it names only the paths that a client without one could learn.
     */
    bool all_paths;
    /* The fields of an object, in which a session id is decimal. Otherwise the lines of a four-letter word.
     */
    bool as_json;
    struct slice tail; /* copied, and put after it */
};

struct listing *listing_begin(const struct monitor *monitor, struct listing_options options);
/* These two take a listing, and fit a word_sequel. */
bool listing_next(void *arg, struct buf *out);
void listing_end(void *arg);

/* A watch may be on any bytes, and none of them may pass for a line of ours. So control characters, and
 * bytes that are not UTF-8, are spelled \xNN. */
void listing_put_text(struct buf *out, struct slice text);
