/* Between our types and libraft's. Only the engine uses these. */
#pragma once

#include "raft/message.h"
#include "raft/raft_log.h"

#include <raft.h>

/* libraft must have an address, and never uses it. */
#define NO_ADDRESS "-"

/* libraft keeps id 0 for nobody, and users may number a server 0. NO_SERVER wraps round to 0. */
static inline raft_id raft_id_of(uint64_t server_id)
{
    return server_id + 1;
}

static inline uint64_t server_id_of(raft_id id)
{
    return id - 1;
}

/* Whoever gets these must close the configuration, or free the entry's `buf` with raft_free. */
struct raft_configuration translate_configuration(const struct configuration *configuration);
struct raft_snapshot_metadata translate_snapshot(const struct snapshot_metadata *snapshot);
/* libraft reads no payload but a configuration's. `configuration` is NULL for the other types. */
struct raft_entry translate_entry(uint64_t term, uint8_t type, const struct configuration *configuration);

/* A vote, its result, a TimeoutNow, or an append's result. */
struct raft_message translate_received(const struct message *message);
/* The same four. False for libraft's own appends and snapshots, which are never sent. */
bool translate_to_send(const struct raft_message *sent, struct message *message);
