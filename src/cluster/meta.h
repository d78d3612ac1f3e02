/* What a server must remember about itself beside its log. */
#pragma once

#include "cluster/seed.h"

enum phase {
    PHASE_EMPTY,   /* no meta record yet: it asks its peers whether to found or to join */
    PHASE_JOINING, /* it may have forgotten votes and entries, so nothing may count on it yet */
    PHASE_MEMBER,
};

struct meta {
    enum phase phase;
    bool standalone;
    uint64_t server_id;
    uint64_t term, voted_for;
    uint64_t ensemble_id;     /* random, and 0 until the founding is known to be committed */
    uint64_t founders_hash;   /* of the first roster; it tells ensembles apart until then */
    uint64_t configured_hash; /* of the roster in zoo.cfg at the last start */
    /* The best seed in sight when this server founded. As leader it settles for no less. The host may mark it
     * present beforehand, if it knows of lost data: the server then founds no empty ensemble. */
    struct seed_rank seed_required;
    int64_t zxid_floor;
};

void meta_encode(const struct meta *meta, struct buf *out);
int meta_decode(struct slice bytes, struct meta *meta, struct error *err);
