/* The `manage` request, with which an operator looks at the ensemble or gives it an order.
 *
 * It travels as a `sync` with more bytes at the end; see wire_carrier. The server answers as to a sync, and
 * appends a manage_reply. Another server appends nothing. Decoded slices point into the input. */
#pragma once

#include "wire/facts.h"
#include "wire/past.h"

/* The protocol has these numbers. */
enum manage_kind {
    MANAGE_MEMBERS = 1,
    MANAGE_SESSIONS, /* a page of session_rows; with a target, that session's alone */
    MANAGE_PATHS,    /* path_rows, since it was last asked. The first request starts the counting. */
    /* A page of size_rows: the request's path, and then its children by name. The path's bytes are whole once
     * a child has come, or on the last page. */
    MANAGE_SIZES,

    /* Orders, which are the super user's. Each is answered once it has begun, and may be given again. */
    MANAGE_EVICT,
    MANAGE_LEAD,
    MANAGE_DRAIN,
    MANAGE_UNDRAIN,

    /* Pages of past_rows, which are empty while the server is at work. Ask for the next on the same
     * connection, within five seconds. */
    MANAGE_HISTORY, /* the newest changes of the request's path or subtree, oldest first */
    MANAGE_PAST,    /* that node at a moment, and then those below it, each after its parent */

    /* Whether a multi may have a checkCzxid or a raiseCounter. With an amount of 1 it makes that so, and with
     * 0 it only tells whether it could. */
    MANAGE_VERSION_2,
};

static inline bool manage_is_order(enum manage_kind kind)
{
    return kind >= MANAGE_EVICT && kind <= MANAGE_UNDRAIN;
}

static inline bool manage_is_of_past(enum manage_kind kind)
{
    return kind == MANAGE_HISTORY || kind == MANAGE_PAST;
}

enum { MANAGE_INTERVAL_MS_MAX = 60000 };

struct manage_request {
    enum manage_kind kind;
    uint64_t target; /* a session's id, or a server's */
    /* For MANAGE_PATHS, the ms until the next request; for a drain, clients a second; for MANAGE_HISTORY, the
     * most changes. */
    uint32_t amount;
    bool is_brief; /* sessions without their ephemerals and lock nodes; the past without data and ACLs */
    struct slice cursor; /* the `next` of the page before; null for the first */
    struct slice key;    /* the server's backup key, in place of being the super user; may be null */
    struct past_question past;
};

void manage_request_put(struct buf *out, const struct manage_request *request);
bool manage_request_decode(struct slice bytes, struct manage_request *request);

enum drain_stage {
    DRAIN_NONE,
    DRAIN_UNDER_WAY,
    DRAIN_DONE,      /* it has no clients, and does not lead */
    DRAIN_SUSPENDED, /* it takes clients, since no other server does */
};

static inline bool drain_refuses_clients(enum drain_stage stage)
{
    return stage == DRAIN_UNDER_WAY || stage == DRAIN_DONE;
}

/* NULL for DRAIN_NONE. */
const char *drain_stage_name(enum drain_stage stage);

/* As the server that was asked knows it. */
struct member_row {
    uint64_t id;
    bool votes, is_heard, leads;
    bool is_missing; /* it was asked for this reply, and gave no full answer */
    enum drain_stage drain;
    uint32_t clients;
};

struct session_row {
    int64_t id;
    int32_t timeout_ms;
    bool is_evicted;
    uint64_t expires_in_ms; /* unless it is heard from; 0 if the leader did not say */
    uint64_t ephemerals;    /* that the viewer may see */
    /* Sized paths of those that may be a lock's, for lock_search_try. */
    struct slice lock_nodes;
    bool is_partial; /* it has more ephemerals than were looked at */
    enum presence presence;

    /* Of its connection. The address is null if it has none. */
    struct slice address;
    uint64_t server_id, age_ms, watches;
    struct slice users; /* sized "scheme:name"; null if the viewer may not know them */
    struct usage total; /* here and below, both bytes are 0 if the viewer may not know them */
    struct rate recent; /* of the last five to ten seconds */
};

/* One member's requests for a path. Several rows may have the same. */
struct path_row {
    struct slice path;
    bool is_below; /* they were for paths below it that are not named */
    struct rate rate;
};

struct size_row {
    struct slice name; /* empty for the path itself */
    bool is_readable;  /* otherwise the figures are 0 */
    uint64_t nodes, bytes;
};

/* Each `read` reports through the reader's `failed`. */
void member_row_put(struct buf *rows, const struct member_row *row);
struct member_row member_row_read(struct reader *rows);
void session_row_put(struct buf *rows, const struct session_row *row);
struct session_row session_row_read(struct reader *rows);
void path_row_put(struct buf *rows, const struct path_row *row);
struct path_row path_row_read(struct reader *rows);
void size_row_put(struct buf *rows, const struct size_row *row);
struct size_row size_row_read(struct reader *rows);

struct manage_reply {
    enum wire_error error;
    struct slice reason;  /* for an error: a sentence, or null */
    struct slice members; /* member_rows */
    struct slice rows;
    struct slice next;     /* the cursor of the next page; null after the last */
    uint64_t hidden;       /* how many of this page's sessions the viewer may not see */
    struct past_span span; /* of the past; zero until the server has the answer */
};

void manage_reply_put(struct buf *out, enum manage_kind kind, const struct manage_reply *reply);
/* To a request of that kind. False if it, or any of its rows, is malformed. */
bool manage_reply_decode(struct slice bytes, enum manage_kind kind, struct manage_reply *reply);
/* False if that server is no member. */
bool manage_reply_member(const struct manage_reply *reply, uint64_t id, struct member_row *member);
