/* What the two halves of the libraft adapter share: engine.c steps the core and carries out its updates,
 * and engine_receive.c turns peers' messages into its events. */
#pragma once

#include "cluster/internal.h"
#include "cluster/workarounds.h"

struct engine {
    struct raft core;
    /* The entries of the step in hand: as libraft sees them, and as they are stored. */
    struct raft_entry *entries;
    struct slice *payloads;
    size_t count, capacity;
    /* Of the append or snapshot that the step in hand answers. */
    uint64_t request_term, request_serial;
    bool refused;
};

/* libraft keeps id 0 for nobody, and users may number a server 0. NO_SERVER wraps round to 0. */
static inline raft_id raft_id_of(uint64_t server_id)
{
    return server_id + 1;
}

static inline uint64_t server_id_of(raft_id id)
{
    return id - 1;
}

/* libraft must have an address, and never uses it. */
#define ENGINE_NO_ADDRESS "-"

/* Fills `entries` and `payloads` from an append's body. False, with nothing loaded, if it is malformed. */
bool engine_load_entries(struct engine *engine, struct slice bytes);
void engine_unload_entries(struct engine *engine);

/* Steps the core and carries out its update. Returns the update's flags, or -1 for a refused event. */
int engine_step(struct cluster *cluster, struct raft_event event);
/* Tells the core that the roster at that index is committed, which it never concludes by itself. */
void engine_confirm_roster(struct cluster *cluster, uint64_t index);
/* The core takes the configuration in it. */
struct raft_snapshot_metadata engine_metadata(uint64_t index, uint64_t term,
                                              const struct roster_entry *roster);
