/* What each server tells every other at each heartbeat. An empty server has nothing else to go on. */
#pragma once

#include "bootstrap/seed.h"
#include "fsm/version.h"
#include "raft/peers.h"
#include "wire/manage.h"

enum cluster_role { ROLE_LOOKING, ROLE_FOLLOWER, ROLE_OBSERVER, ROLE_LEADER };

struct peer_status {
    enum phase phase;
    bool leads, disk_stalled, snapshotting;
    bool knows_ensemble_id;
    uint64_t term;
    uint64_t configured_hash; /* of what its server lines name */
    struct seed_rank seed;
    int64_t zxid_floor; /* of that seed */
    uint64_t applied, digest;
    int64_t zxid;
    uint32_t clients;

    /* A server of VERSION_1 sends none of the rest, which is then zero but for `version` and the ids. */
    enum version version, wanted_version; /* the newest that it knows, and the one that a feature waits for */
    enum cluster_role role;
    bool serving;
    enum drain_stage drain;
    bool outvoted;         /* the receiver's state differs from one that a majority of the voters shares */
    uint64_t leader_id;    /* NO_SERVER if it knows of none */
    uint64_t applied_term; /* of the entry at `applied` */
    uint64_t disputed;     /* the receiver's `applied` as last heard, if the sender lacked that entry; or 0 */
    uint64_t seed_voter;   /* as in its seed_header */
    struct slice origins;  /* for cluster/divergence.c; lent, so not kept with the rest */
    bool lines_edited;     /* since its lines last named the members */
    uint64_t tree_bytes_max; /* as in its cluster_options */
    bool asks_to_observe;    /* while it is no member */
    struct slice lines;      /* its server lines, unless the receiver's name the same members; lent too */
};

void peer_status_encode(const struct peer_status *status, struct buf *out);
bool peer_status_decode(struct slice bytes, struct peer_status *status);

/* The last status of each peer. Whoever receives them keeps it up to date. */
struct statuses {
    const struct peers *peers;
    enum version own_version, own_wanted_version;
    uint64_t own_tree_bytes_max;
    uint32_t own_clients;
    bool own_serving;
    enum drain_stage own_drain;
    struct peer_status by_slot[PEERS_MAX];
};

/* Whether that server answers, and knows the version. */
bool statuses_say_known(const struct statuses *statuses, uint64_t id, enum version version);
/* Whether one of these servers answers, and does not know the version. */
bool statuses_say_any_older(const struct statuses *statuses, const struct configuration *among,
                            enum version version);
/* Raft's rule for an election, applied to seeds: the best of a majority holds all that was committed. So
 * unless all voters answer, this server's seed can be chosen only beside seeds from a majority of its former
 * voters. Returns how many more of those it takes at least. A standalone server's data cannot be told from a
 * stale copy of it, so for that it takes all voters, and it returns SIZE_MAX. */
size_t statuses_lack_seeds(const struct statuses *statuses, const struct seed_header *own);
