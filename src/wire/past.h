/* Questions about the past, and their rows. They travel in a `manage`; see MANAGE_HISTORY and MANAGE_PAST.
 * Decoded slices point into the input. The protocol has the numbers of these enums. */
#pragma once

#include "wire/records.h"

enum moment_kind {
    MOMENT_NONE,
    MOMENT_ZXID,
    MOMENT_TIME, /* in ms since 1970 */
    MOMENT_AGE,  /* in ms, by the server's clock */
};

struct moment {
    enum moment_kind kind;
    int64_t value;
};

enum past_depth { PAST_NODE, PAST_CHILDREN, PAST_SUBTREE };

struct past_question {
    struct moment from;  /* the first change, or the tree's moment. With none, the earliest there is. */
    struct moment until; /* the last change */
    enum past_depth depth;
};

void past_question_put(struct buf *out, const struct past_question *question);
struct past_question past_question_read(struct reader *in);

/* What an answer covers. */
struct past_span {
    int64_t zxid;       /* of the tree that is shown, or up to which changes were looked for */
    int64_t reach_ms;   /* how far back this server's history goes; 0 if it has none */
    int64_t reach_zxid; /* the same; 0 if that is not known */
    bool is_cut;        /* the question goes back further than that */
    bool has_more;      /* earlier changes were left out for the limit */
    /* On the last page of one that is cut: the member that reaches furthest, if that is another. */
    uint64_t further_id;
    int64_t further_ms;
};

void past_span_put(struct buf *out, const struct past_span *span);
struct past_span past_span_read(struct reader *in);

enum past_change {
    PAST_NO_CHANGE,
    PAST_CREATE,
    PAST_DELETE,
    PAST_SET_DATA,
    PAST_SET_ACL,
    PAST_OPEN_SESSION, /* these two have no node, and no server sends them */
    PAST_END_SESSION,
    PAST_CHANGES,
};

enum past_cause {
    PAST_BY_REQUEST,
    PAST_BY_MULTI,
    PAST_BY_DELETE_SUBTREE,
    PAST_BY_CLOSE,
    PAST_BY_EXPIRY,
    PAST_BY_CONTAINER,
    PAST_BY_TTL,
    PAST_BY_TURN,
    PAST_BY_RECONFIG,
    PAST_CAUSES,
};

/* As in "setData" and "multi". */
const char *past_change_name(enum past_change change);
const char *past_cause_name(enum past_cause cause);

/* A node at some moment; or as a change left it, or as a delete found it. */
struct past_row {
    struct slice path;    /* with any chroot */
    bool is_readable;     /* otherwise the rest is zero */
    bool is_administered; /* otherwise digests' hashes are masked, and a change has no author */
    struct slice data, acl;
    struct wire_stat stat;
    enum wire_create_mode mode; /* never a sequential one */
    int64_t ttl_ms;
    int32_t next_sequence; /* from MANAGE_PAST, the highest that this path has had from then until now */

    enum past_change change; /* without one, the rest is zero */
    enum past_cause cause;
    bool is_apaches; /* it was followed, so there is no address or user */
    int64_t zxid, time_ms;
    struct slice top; /* of a deleteSubtree: its path, which may be above this one */
    uint64_t nodes;   /* and how many it deleted at and below this one */
    struct past_author {
        int64_t session_id;   /* 0 for none */
        struct slice address; /* may be null */
        struct slice users;   /* sized "scheme:name" */
    } author;
};

void past_row_put(struct buf *rows, const struct past_row *row);
struct past_row past_row_read(struct reader *rows);
