/* The replicated state: the tree, its ACLs, sessions and quotas. It does no I/O and reads no clock.
 * The same calls in the same order give the same state on every server, whatever its hash order. */
#pragma once

#include "base/error.h"
#include "wire/records.h"

struct state;
struct acl;
struct node;

/* Settings that change an outcome. A write carries the leader's in its log entry. */
enum state_rule {
    STATE_SKIP_ACL = 1 << 0,
    STATE_ENFORCE_QUOTA = 1 << 1,
    STATE_EXTENDED_TYPES = 1 << 2,
    STATE_SASL_SCHEME = 1 << 3,
    STATE_X509_SCHEME = 1 << 4,
    STATE_RECONFIG = 1 << 5,
    STATE_ALL_RULES = (1 << 6) - 1,
};

struct state_caller {
    int64_t session_id;
    uint32_t resume_count; /* as it was when this connection took the session */
    /* Pairs of sized strings, scheme then id, up to the end. The scheme "super" passes every check. */
    struct slice identities;
};

/* One node was created, deleted or given new data. All is lent until the observer returns. */
struct state_change {
    enum wire_event type; /* never WIRE_NODE_CHILDREN_CHANGED, which follows from the others */
    struct slice path;
    const struct acl *acl, *parent_acl; /* as they were when this change was made */
    int64_t ended_session_id;           /* not 0 if the end of that session is what deleted it */
    int64_t time_ms;                    /* the leader's wall clock */
    size_t data_bytes;                  /* of the node, once the whole write is done */
    bool ephemeral;
    int64_t ticket_czxid;    /* 0 unless it is a ticket; see state/turns.h */
    const struct node *node; /* for state_node_of */
};

/* A write would take a quota past one of its limits. */
struct quota_excess {
    struct slice path; /* of the quota, at or above the write's */
    bool hard;         /* so the write is refused */
    bool of_bytes;     /* or else of the count of nodes */
    int64_t total, limit;
};

/* A limit is the hard one if there is one, and -1 if there is none. */
struct quota_figures {
    int64_t count, bytes, count_limit, bytes_limit;
};

struct state_context {
    int64_t time_ms; /* the leader's wall clock */
    unsigned rules;
    /* May be NULL. Told each change in order, once the write is sure to succeed, and with state_zxid() as its
     * zxid. It must not write to the state. */
    void (*observer)(void *arg, const struct state_change *change);
    void *observer_arg;
    /* May be NULL. Told, with `observer_arg`, of each write that goes over a quota. */
    void (*over_quota)(void *arg, const struct quota_excess *excess);
    /* May be NULL. Told the same way of a parent whose sequence counter passes a mark on its way to the end,
     * or with INT32_MAX, of one that refuses a create. */
    void (*counter_running_out)(void *arg, struct slice parent, int32_t counter);
    /* May be NULL. Told the same way of a ticket whose place has got the turn. */
    void (*turn_came)(void *arg, struct slice ticket);
    bool has_turns; /* so that a delete or a check of a ticket's turn means something */
};

struct state_session {
    int64_t id;
    int32_t timeout_ms;
    uint32_t resume_count;
    uint8_t password[WIRE_PASSWORD_BYTES];
};

/* The mark is the last resume count. No connection has that, so none owns the session, and neither the digest
 * nor a snapshot needs a field for it. */
static inline bool state_session_is_evicted(const struct state_session *session)
{
    return session && session->resume_count == UINT32_MAX;
}

/* A fresh state with the system nodes, at zxid 0. */
struct state *state_new(void);
void state_free(struct state *state);

int64_t state_zxid(const struct state *state);
/* A running digest of all that is replicated, in constant time. */
uint64_t state_digest(const struct state *state);

/* Applies a client's write: any WIRE_ROUTE_WRITE operation but reconfig and deleteSubtree. `body` is as the
 * client sent it. The reply's body is appended to `reply` on WIRE_OK, unless that is NULL, as it is on all
 * other servers. WIRE_SESSION_EXPIRED and WIRE_SESSION_MOVED mean that the caller no longer owns a session.
 */
enum wire_error state_write(struct state *state, const struct state_context *context,
                            const struct state_caller *caller, int32_t opcode, struct slice body,
                            struct buf *reply);

/* Applies a deleteSubtree, or as much of it as `*budget` allows, which counts nodes. True once it is over,
 * with `*error` set. Until then call it again, with the same care as between the parts of a session's end. */
bool state_delete_subtree(struct state *state, const struct state_context *context,
                          const struct state_caller *caller, struct slice body, size_t *budget,
                          enum wire_error *error);

/* Deletes every ticket ahead of that one, unless it is gone. */
void state_take_turn(struct state *state, const struct state_context *context, struct slice path,
                     int64_t czxid);

/* Answers a WIRE_ROUTE_READ operation, appending the body to `reply` on WIRE_OK. Watches are the caller's
 * job. A multiRead whose reply passes STATE_MULTI_READ_BYTES_MAX is refused with WIRE_MARSHALLING_ERROR. */
enum wire_error state_read(const struct state *state, unsigned rules, const struct state_caller *caller,
                           const struct wire_request *request, struct buf *reply);
#define STATE_MULTI_READ_BYTES_MAX (16 * MIB)
/* About how long state_read's reply would be now, at the cost of a look-up. */
size_t state_read_size(const struct state *state, const struct state_caller *caller,
                       const struct wire_request *request);

/* Whether that write, were it applied now, could make the state take more memory. */
bool state_write_grows(const struct state *state, int32_t opcode, struct slice body);
/* With no ACL check. False if there is no such node. */
bool state_stat(const struct state *state, struct slice path, struct wire_stat *stat);
bool acl_allows(const struct acl *acl, unsigned rules, struct slice identities, int32_t any_of_permissions);

/* Sessions that these give are lent until the next change to the state. */

/* The id has the low byte of `server_id` on top, and never repeats. */
const struct state_session *state_open_session(struct state *state, const struct state_context *context,
                                               uint64_t server_id, int32_t timeout_ms,
                                               const uint8_t password[WIRE_PASSWORD_BYTES]);
/* Raises the resume count and sets the timeout. NULL, and no change, for an unknown id, a wrong password or
 * an evicted session. */
const struct state_session *state_resume_session(struct state *state, int64_t id, int32_t timeout_ms,
                                                 struct slice password);
/* Takes the session from its client for good. It keeps its nodes until it expires. False if nothing changes.
 */
bool state_evict_session(struct state *state, int64_t id);
/* Closes the session, unless it is gone or was resumed since. Returns whether it did. */
bool state_expire_session(struct state *state, const struct state_context *context, int64_t id,
                          uint32_t resume_count);
/* Call before a session is closed or expired, and again for as long as it is true. If the session has more
 * ephemerals than `*budget`, it deletes that many as a part of that write. Otherwise it takes them off the
 * budget. Between the parts, nothing else may write or begin a snapshot, and few reads give a true answer. */
bool state_end_session_in_part(struct state *state, const struct state_context *context, int64_t id,
                               uint32_t resume_count, size_t *budget);
/* Whether that read is one of the few: its answer is the same before and after that session's end, or the
 * deleteSubtree that is under way. */
bool state_read_outlasts(const struct state *state, int64_t session_id, const struct wire_request *request);
const struct state_session *state_find_session(const struct state *state, int64_t id);
/* In constant time. False if there is no such session. */
bool state_password_fits(const struct state *state, int64_t id, struct slice password);
void state_each_session(const struct state *state,
                        void (*visit)(void *arg, const struct state_session *session), void *arg);
/* The sessions of one slot in turn, from a NULL `after` to a NULL result. A session's slot is a hash of its
 * id, the same on each server. */
enum { STATE_SESSION_SLOTS = 1 << 14 };
const struct state_session *state_next_in_slot(const struct state *state, uint32_t slot,
                                               const struct state_session *after);

/* Looks at up to `budget` containers and TTL nodes, going on from the last call, and names those that are due
 * at `time_ms`. Returns true when a pass is complete. Its place is local, outside the replicated state. */
bool state_find_reapable(struct state *state, int64_t time_ms, size_t budget,
                         void (*found)(void *arg, struct slice path), void *arg);
/* Deletes the node if it is still due at the context's time. Returns whether it did. */
bool state_reap(struct state *state, const struct state_context *context, struct slice path);

/* /zookeeper/config. Until the first reconfig it shows each server's own spelling of the members, which
 * state_show_local_config copies in: that text is in neither the digest nor a snapshot. */
void state_show_local_config(struct state *state, struct slice text);
/* Whether the caller owns its session and may write the node: WIRE_OK, a session error or WIRE_NO_AUTH. */
enum wire_error state_may_reconfig(const struct state *state, unsigned rules,
                                   const struct state_caller *caller);
/* Takes a zxid and stores `member_lines` (each ends in a newline) and then "version=<that zxid in hex>". */
void state_set_config(struct state *state, const struct state_context *context, struct slice member_lines);
/* What the last state_set_config stored, or null. */
struct slice state_stored_config(const struct state *state);
/* Whether no client has ever changed the tree. There may be sessions. */
bool state_is_unused(const struct state *state);
/* For data that bootstraps a new ensemble: forgets the stored config, and moves the zxid up to `zxid`. */
void state_bootstrap(struct state *state, int64_t zxid);

/* A snapshot is exact as of state_snapshot_begin, though writes go on between the calls. One runs at a time.
 * state_snapshot_next appends one chunk: whole records, `budget_bytes` and at most one record more, found in
 * time proportional to that. It returns false with the last chunk, and the snapshot is then over. */
void state_snapshot_begin(struct state *state);
bool state_snapshot_next(struct state *state, size_t budget_bytes, struct buf *chunk);
void state_snapshot_abandon(struct state *state);

/* Builds a state from a snapshot's chunks, in order. They are checked as bytes that nobody vouches for. */
struct state_loader;
struct state_loader *state_loader_new(void);
int state_loader_feed(struct state_loader *loader, struct slice chunk, struct error *err);
/* Frees the loader. The caller owns the state; NULL if it is incomplete or fails its recorded digest. */
struct state *state_loader_finish(struct state_loader *loader, struct error *err);
/* Frees the loader. What it has loaded is the caller's, and is good only to be freed. NULL gives NULL. */
struct state *state_loader_abandon(struct state_loader *loader);
void state_loader_free(struct state_loader *loader);

/* What a snapshot's first chunk says of the whole. False if it does not begin as one does. */
bool state_snapshot_peek(struct slice chunk, int64_t *zxid, uint64_t *digest);

struct state_totals {
    size_t nodes, ephemerals, sessions;
    uint64_t path_and_data_bytes;
};
struct state_totals state_totals(const struct state *state);
/* About how much memory it takes. */
uint64_t state_memory_bytes(const struct state *state);
/* The highest sequence counter of any parent. It visits them all only if the one that had it has gone. */
int32_t state_highest_counter(const struct state *state);
