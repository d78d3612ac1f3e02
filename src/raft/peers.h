/* The other servers: which are linked, what each last said of itself, and sending to them. */
#pragma once

#include "raft/storage.h"

enum { PEERS_MAX = 2 * CONFIGURATION_MAX };

/* The part of a peer's status that matters to Raft. */
struct raft_status {
    enum phase phase;
    uint64_t term;
    bool leads, disk_stalled;
};

struct peer {
    uint64_t id;
    size_t slot; /* below PEERS_MAX, for other modules' tables. Once unlinked it may go to another server. */
    bool linked[PEER_PORTS];
    bool heard;    /* `status` came on the present link */
    bool diverged; /* its history differs from ours, so nothing that it says counts but its status */
    uint64_t heard_ms;
    struct raft_status status;
};

struct peers *peers_new(struct raft_context *context, const struct storage *storage);
void peers_free(struct peers *peers);

#define PEERS_EACH(each, peers)                                                                              \
    for (const struct peer *each = peers_next(peers, NULL); (each); (each) = peers_next(peers, each))
const struct peer *peers_next(const struct peers *peers, const struct peer *after);
/* NULL for this server, and for one that was never linked. */
const struct peer *peers_find(const struct peers *peers, uint64_t id);
/* Whether it is this server, or is linked on both ports and has told its status. */
bool peers_answers(const struct peers *peers, uint64_t id);
/* The voters of `among` that do not answer. */
struct configuration peers_silent_voters(const struct peers *peers, const struct configuration *among);
/* Whether a majority of its voters answers. */
bool peers_majority_answers(const struct peers *peers, const struct configuration *among);

/* NULL if there is no slot for it. */
const struct peer *peers_set_link(struct peers *peers, uint64_t id, enum peer_port port, bool up);
void peers_set_status(struct peers *peers, const struct peer *peer, struct raft_status status);
void peers_set_diverged(struct peers *peers, const struct peer *peer, bool diverged);

/* A message for a server that is not linked is dropped. */
void peers_send(struct peers *peers, uint64_t id, struct message message);
/* Holds it while the term and the vote are not durable, until peers_send_held. */
void peers_send_once_saved(struct peers *peers, uint64_t id, struct message message);
void peers_send_held(struct peers *peers);
