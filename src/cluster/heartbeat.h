/* The statuses that all servers send each other at every heartbeat. */
#pragma once

#include "bootstrap/seeding.h"
#include "cluster/divergence.h"
#include "cluster/server_lines.h"
#include "cluster/snapshotter.h"

/* What a status is made from. All is lent, and the peers' go into `statuses`. */
struct heartbeat_sources {
    struct consensus *consensus;
    const struct machine *machine;
    struct server_lines *lines;
    const struct seed_header *seed;
    const struct snapshotter *snapshotter;
    struct divergence *divergence;
    struct statuses *statuses;
};

/* The caller frees it. */
struct heartbeat *heartbeat_new(struct heartbeat_sources sources);
/* Asks the leader to make that version active. */
void heartbeat_want_version(struct heartbeat *heartbeat, enum version version);
struct peer_status heartbeat_own_status(const struct heartbeat *heartbeat);

uint64_t heartbeat_due_ms(const struct heartbeat *heartbeat);
/* Makes the next one due at once. */
void heartbeat_hurry(struct heartbeat *heartbeat);
/* Out of turn. */
void heartbeat_send_status(struct heartbeat *heartbeat);
/* Begins Raft's turn, and if a heartbeat is due, sends it. */
void heartbeat_advance(struct heartbeat *heartbeat);
/* True if this server's history turns out to differ from the majority's. */
bool heartbeat_hear_status(struct heartbeat *heartbeat, const struct peer *peer, struct peer_status status);
