/* The meta record: Raft's hard state, and what else a server must remember about itself. */
#pragma once

#include "fsm/seed_rank.h"
#include "raft/storage.h"

struct meta {
    struct hard_state hard_state;
    bool standalone;
    uint64_t server_id;
    uint64_t configured_hash; /* of the last server lines that were no edit; see cluster/server_lines.c */
    /* The best seed in sight when this server bootstrapped. As leader it settles for no less. The host may
     * mark it present beforehand, if it knows of lost data or db.autocreate is off: the server then
     * bootstraps no empty ensemble. */
    struct seed_rank seed_required;
    int64_t zxid_floor;
};

/* For a hard_state_encoder: puts the hard state into the record, and encodes all of it. */
void meta_encode(void *record, const struct hard_state *hard_state, struct buf *out);
int meta_decode(struct slice bytes, struct meta *meta, struct error *err);
