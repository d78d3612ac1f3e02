/* What servers say to each other. Every message names the version and the ensemble, so none is trusted
 * for the connection that it came on. A decoded message points into the bytes that it was read from. */
#pragma once

#include "cluster/meta.h"
#include "cluster/roster.h"
#include "cluster/version.h"

enum { MESSAGE_VERSION = 1 };

enum peer_channel {
    CHANNEL_CONTROL, /* the election port: votes and liveness, which never queue behind bulk data */
    CHANNEL_DATA,    /* the quorum port: the log, forwarded writes and snapshots */
    CHANNELS,
};

enum message_type {
    MESSAGE_STATUS = 1, /* everyone to everyone, each heartbeat */
    MESSAGE_VOTE,       /* index, index_term: the candidate's last entry */
    MESSAGE_VOTE_RESULT,
    MESSAGE_TIMEOUT_NOW,    /* index, index_term: the leader's last entry */
    MESSAGE_BARRIER,        /* index: applied; serial, number, nonce: echoed; body: the service's report */
    MESSAGE_BARRIER_PASSED, /* index: to apply first; body: the service's verdict */
    MESSAGE_ROUND,          /* serial: "is this still your term?" */
    MESSAGE_ROUND_RESULT,

    MESSAGE_APPEND,        /* index, index_term: of the entry before; number: committed; body: entries */
    MESSAGE_APPEND_RESULT, /* index: stored, or if refused the last certain to match; serial: echoed */
    MESSAGE_COMMIT,        /* index, index_term */
    MESSAGE_FORWARD,       /* number: an entry_kind; body: that entry's */
    MESSAGE_CHUNK,         /* index: the snapshot's; serial: the transfer's; number: the chunk's; body */
    MESSAGE_CHUNK_RESULT,  /* serial; number: how many are stored */
    MESSAGE_MONITORING,    /* body: opaque. From VERSION_2 on. */
    MESSAGE_TYPES,
};

enum message_flag {
    FLAG_REFUSED = 1 << 0,
    FLAG_PRE_VOTE = 1 << 1,
    FLAG_DISRUPT = 1 << 2, /* the leader asked for this election */
    FLAG_LAST = 1 << 3,
    FLAG_UNHURRIED = 1 << 4, /* no commit is likely to wait for the receiver to sync these entries */
    FLAGS_END = 1 << 5,
};

/* Each type uses the fields that its comment names. On the wire, those that are zero are left out. */
struct message {
    enum message_type type;
    unsigned flags;
    uint64_t ensemble_id, founders_hash;
    uint64_t term, index, index_term, serial, number, nonce;
    struct slice body;
};

enum peer_channel message_channel(enum message_type type);
void message_encode(const struct message *message, struct buf *out);
int message_decode(struct slice bytes, struct message *message, struct error *err);

/* The body of MESSAGE_APPEND is a run of these. */
void message_put_entry(struct buf *out, uint64_t term, uint8_t type, struct slice head, struct slice tail);
/* Leaves the record's index alone, and leaves `roster` alone unless the entry is a roster. Fails the reader
 * on an entry that could not be stored. */
void message_read_entry(struct reader *in, struct store_record *record, struct roster *roster);

enum cluster_role { ROLE_LOOKING, ROLE_FOLLOWER, ROLE_OBSERVER, ROLE_LEADER };

/* The body of MESSAGE_STATUS. */
struct peer_status {
    enum phase phase;
    bool leads, disk_stalled, snapshotting;
    bool founded; /* it knows the ensemble's id */
    uint64_t term;
    uint64_t configured_hash;
    struct seed_rank seed;
    int64_t zxid_floor; /* of that seed */
    uint64_t applied, digest;
    int64_t zxid;
    uint32_t clients;

    /* A server of VERSION_1 sends none of the rest, which is then zero but for `version` and the ids. */
    enum version version, wanted_version; /* the newest that it knows, and the one that a feature waits for */
    enum cluster_role role;
    bool serving;
    bool outvoted;         /* the receiver's state differs from one that a majority of the voters shares */
    uint64_t leader_id;    /* NO_SERVER if it knows of none */
    uint64_t applied_term; /* of the entry at `applied` */
    uint64_t disputed;     /* the receiver's `applied` as last heard, if the sender lacked that entry; or 0 */
    uint64_t seed_voter;   /* as in its seed_header */
};

void peer_status_encode(const struct peer_status *status, struct buf *out);
bool peer_status_decode(struct slice bytes, struct peer_status *status);
