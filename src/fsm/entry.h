/* What the log's commands hold. Requests are replicated, not their results, so an entry carries all that its
 * outcome depends on: the version of the rules, the leader's settings and the leader's time. A decoded entry
 * points into the bytes that it was read from. */
#pragma once

#include "fsm/seed_rank.h"
#include "fsm/version.h"
#include "state/state.h"

enum entry_kind {
    /* Any server sends these to the leader. */
    ENTRY_REGISTER = 1,
    ENTRY_BATCH,

    /* Only the leader proposes these. They belong to its term, and are never sent again. */
    ENTRY_EXPIRE,
    ENTRY_REAP,
    ENTRY_SEED_BEGIN,
    ENTRY_SEED_CHUNK,
    ENTRY_BOOTSTRAP,
    ENTRY_RECONFIG_END,
    ENTRY_VERSION, /* its version becomes the active one */
    ENTRY_MEMBERS, /* edited server lines have changed the members that a reconfig stored */
    ENTRY_KINDS,
};

/* A server's process makes itself known. The entry's index becomes its incarnation. */
struct registration {
    uint64_t server_id, nonce;
};

struct batch {
    uint64_t server_id, incarnation;
    uint64_t sequence;     /* counts within the incarnation */
    uint32_t attempt;      /* how often the server has begun to send its batches again */
    struct slice commands; /* for command_decode */
};

/* Makes the ensemble, with the seed that the entries before it hold, if its rank is present. */
struct bootstrap_entry {
    uint64_t ensemble_id;
    int64_t zxid_floor;
    struct seed_rank seed;
    uint64_t seed_digest;
};

struct reconfig_end {
    enum wire_error error;
    struct slice member_lines; /* empty if nothing has changed */
};

struct entry {
    enum entry_kind kind;
    union {
        struct registration registration;
        struct batch batch;
        struct slice expiries; /* for expired_session_decode */
        struct slice reaped;   /* paths, each with its length */
        struct slice seed_chunk;
        struct slice member_lines;
        struct slice bytes; /* any of those four, which are stored alike */
        struct bootstrap_entry bootstrap;
        struct reconfig_end reconfig_end;
    };
    /* The leader's stamp. */
    enum version version;
    unsigned rules;
    int64_t time_ms;
};

/* Each appends the fixed part, and returns the bytes that must follow it, which are not copied. The body is
 * what a server sends to the leader: all but the kind and the stamp. */
struct slice entry_encode(const struct entry *entry, struct buf *head);
struct slice entry_encode_body(const struct entry *entry, struct buf *head);
/* ENOTSUP for what only a newer Paddock knows. The second needs `kind` to be set. */
int entry_decode(struct slice bytes, struct entry *entry, struct error *err);
int entry_decode_body(struct slice bytes, struct entry *entry, struct error *err);

/* It is skipped if the session has been resumed since. */
struct expired_session {
    int64_t session_id;
    uint32_t resume_count;
};

void expired_session_encode(struct expired_session expiry, struct buf *out);
struct expired_session expired_session_decode(struct reader *in);

enum command_kind {
    COMMAND_WRITE = 1,
    COMMAND_OPEN_SESSION,
    COMMAND_RESUME_SESSION,
    COMMAND_RECONFIG,
    /* A server's own, with no outcome. Its body is a ticket's czxid and path. */
    COMMAND_TAKE_TURN,
    COMMAND_FOLLOW, /* a server's own too; see fsm/followed.h */
    COMMAND_EVICT,  /* with no outcome either. Its caller is the operator, and its body the session's id. */
};

/* One client's request. Each kind uses the fields that name it. */
struct client_command {
    enum command_kind kind;
    struct state_caller caller; /* write and reconfig; resume uses its session id */
    int32_t opcode;             /* write */
    struct slice body;          /* write and reconfig, as the client sent it */
    int32_t timeout_ms;         /* open and resume */
    struct slice password;      /* open and resume */
    /* reconfig: the members as the proposing server spells them, empty if it is standalone */
    struct slice configured_members;
    uint8_t voters_min;
    bool may_wait; /* nobody is held up while it gathers with others; not encoded */
};

void command_encode(const struct client_command *command, struct buf *out);
/* The error says what is unknown or malformed. */
int command_decode(struct reader *in, struct client_command *command, struct error *err);
