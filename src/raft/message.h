/* What servers say to each other. Every message names its version and its ensemble, so none is trusted for
 * the connection that it came on. A decoded message points into the bytes that it was read from. */
#pragma once

#include "base/reader.h"
#include "store/store.h"

enum { MESSAGE_VERSION = 1 };

/* Every two servers keep two connections, so that votes never queue behind entries or a snapshot. */
enum peer_port { PEER_PORT_ELECTION, PEER_PORT_QUORUM, PEER_PORTS };

enum message_type {
    /* On the election port. */
    MESSAGE_STATUS = 1, /* the application's */
    MESSAGE_VOTE,
    MESSAGE_VOTE_RESULT,
    MESSAGE_TIMEOUT_NOW,
    MESSAGE_READ_INDEX,
    MESSAGE_READ_INDEX_RESULT,
    MESSAGE_HEARTBEAT_ROUND,
    MESSAGE_HEARTBEAT_ROUND_RESULT,

    /* On the quorum port. */
    MESSAGE_APPEND,
    MESSAGE_APPEND_RESULT,
    MESSAGE_COMMIT,
    MESSAGE_FORWARD, /* the application's */
    MESSAGE_SNAPSHOT,
    MESSAGE_SNAPSHOT_RESULT,
    MESSAGE_MONITORING, /* the application's */
    MESSAGE_TURN_NOTE,  /* the application's */
    MESSAGE_TYPES,
};

struct entry_id {
    uint64_t index, term;
};

struct vote_request {
    struct entry_id last;
    bool pre_vote;
    bool forced; /* the leader asked for this election */
};

struct vote_result {
    bool pre_vote, refused;
};

/* The result echoes the request, but for the index and the payload. */
struct read_index_message {
    uint64_t index; /* the last that the sender has applied; in the result, the one that it must apply */
    uint64_t serial, sent_ms, nonce;
    struct slice payload;
};

struct append_request {
    struct entry_id previous;
    uint64_t commit_index;
    uint64_t stream;      /* changes whenever the leader moves next_index back */
    bool may_wait;        /* no commit is likely to wait for the receiver to sync these entries */
    struct slice entries; /* for message_read_entry */
};

struct append_result {
    bool refused;
    uint64_t index;  /* the last that is durable; in a refusal, the last that is certain to match */
    uint64_t stream; /* of the request, in a refusal */
};

struct forwarded_entry {
    uint64_t kind;
    struct slice body;
};

/* Raft's InstallSnapshot. */
struct snapshot_chunk {
    uint64_t index, transfer, number;
    bool last;
    struct slice bytes;
};

struct snapshot_result {
    uint64_t transfer, chunks_stored;
    bool refused;
};

struct message {
    enum message_type type;
    uint64_t term;
    union {
        struct vote_request vote;
        struct vote_result vote_result;
        struct entry_id timeout_now; /* the leader's last entry */
        struct read_index_message read_index;
        uint64_t heartbeat_round;
        struct append_request append;
        struct append_result append_result;
        struct entry_id commit;
        struct forwarded_entry forward;
        struct snapshot_chunk snapshot;
        struct snapshot_result snapshot_result;
        struct slice status, monitoring, turn_note;
    };
    uint64_t ensemble_id, first_configuration_hash; /* as in the sender's hard state */
};

enum peer_port message_port(enum message_type type);
/* Appends the fixed part. Returns the bytes that must follow it, which are not copied. */
struct slice message_encode(const struct message *message, struct buf *head);
int message_decode(struct slice bytes, struct message *message, struct error *err);

void message_put_entry(struct buf *entries, const struct log_entry *entry);
/* The caller owns it, and its index is 0. NULL if it is one that could not be stored. */
struct log_entry *message_read_entry(struct reader *entries);
