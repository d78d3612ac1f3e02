/* What each server's lines name. They never decide who votes: the log does. But servers tell each other their
 * lines, so that the leader can follow an edit (cluster/edit.h), and so that each learns the addresses of
 * members that its own lines lack. */
#pragma once

#include "bootstrap/meta.h"
#include "bootstrap/status.h"
#include "cluster/relay.h"
#include "raft/consensus.h"

/* All is lent, and it keeps `configured_hash` in `meta`. */
struct server_lines *server_lines_new(const struct raft_parts *raft, const struct machine *machine,
                                      const struct statuses *statuses, const struct cluster_options *options,
                                      struct meta *meta, const struct cluster_relay *relay);
void server_lines_free(struct server_lines *lines);

/* Fills in what this server's status says of its lines. */
void server_lines_describe(const struct server_lines *lines, struct peer_status *status);
/* What to send that peer as the status's `lines`, which are lent. */
struct slice server_lines_for(const struct server_lines *lines, const struct peer *peer);
void server_lines_hear(struct server_lines *lines, const struct peer *peer, const struct peer_status *status);
/* At each turn. True if the servers to link to may have changed. */
bool server_lines_run(struct server_lines *lines, bool registered);
/* The stored members may have changed, or the state may be a new one. */
void server_lines_note_stored(struct server_lines *lines);

/* What that peer's lines name, or with NULL this server's. It is empty if a peer's are ours, or unknown. */
const struct configuration *server_lines_of(const struct server_lines *lines, const struct peer *peer);
/* What /zookeeper/config has stored; empty, with the version 0, before the first reconfig. */
const struct configuration *server_lines_stored(const struct server_lines *lines);
uint64_t server_lines_stored_version(const struct server_lines *lines);

/* The servers to keep links to. */
void server_lines_to_link(const struct server_lines *lines, struct members *members);
/* Those of a configuration whose addresses are known, with the roles that it gives them. */
void server_lines_spell(const struct server_lines *lines, const struct configuration *configuration,
                        struct members *members);
