/* What the log holds. Requests are replicated, not their results, so an entry carries all that its outcome
 * depends on: the version of the rules, the leader's settings and the leader's time. */
#pragma once

#include "cluster/seed.h"
#include "cluster/version.h"

/* A log_entry's `type`. These are libraft's numbers. */
enum entry_type {
    ENTRY_COMMAND = 1, /* an entry_header, then the body of its kind */
    ENTRY_BARRIER,     /* empty */
    ENTRY_ROSTER,
};

enum entry_kind {
    /* Any server proposes these. */
    ENTRY_REGISTER = 1, /* server id, nonce */
    ENTRY_BATCH,        /* a batch_header, then commands */

    /* Only the leader decrees these. They belong to its term, and are never sent again. */
    ENTRY_EXPIRE,       /* pairs of session id and resume count */
    ENTRY_REAP,         /* sized paths */
    ENTRY_SEED_BEGIN,   /* nothing */
    ENTRY_SEED_CHUNK,   /* a chunk of the seed's state */
    ENTRY_FOUND,        /* ensemble id, zxid floor, the seed's rank and digest */
    ENTRY_RECONFIG_END, /* error code, then the new member lines if anything changed */
    ENTRY_VERSION,      /* nothing: the version in its header becomes the active one */
    ENTRY_KINDS,
};

struct entry_header {
    enum version version; /* the active one, as far as the leader knew */
    enum entry_kind kind;
    unsigned rules;
    int64_t time_ms;
};

void entry_header_encode(struct entry_header header, struct buf *out);
struct entry_header entry_header_decode(struct reader *in);

/* A server numbers its batches within its incarnation: the index of the entry that registered it. */
struct batch_header {
    uint64_t server_id, incarnation, sequence;
    uint32_t attempt; /* how often the server has started over sending its batches */
};

void batch_header_encode(struct batch_header header, struct buf *out);
struct batch_header batch_header_decode(struct reader *in);

enum command_kind { COMMAND_WRITE = 1, COMMAND_OPEN_SESSION, COMMAND_RESUME_SESSION, COMMAND_RECONFIG };

/* One client's request. Each kind uses the fields that name it. */
struct client_command {
    enum command_kind kind;
    struct state_caller caller; /* write and reconfig; resume uses its session id */
    int32_t opcode;             /* write */
    struct slice body;          /* write and reconfig, as the client sent it */
    int32_t timeout_ms;         /* open and resume */
    struct slice password;      /* open and resume */
    /* reconfig: the members in the proposing server's zoo.cfg, empty if it is standalone */
    struct slice configured_members;
    uint8_t voters_min;
};

void command_encode(const struct client_command *command, struct buf *out);
/* The error says what is unknown or malformed. */
int command_decode(struct reader *in, struct client_command *command, struct error *err);
