#include "bootstrap/meta.h"

enum { META_VERSION = 1 };

void meta_encode(void *record, const struct hard_state *hard_state, struct buf *out)
{
    struct meta *meta = record;
    meta->hard_state = *hard_state;
    buf_put_u8(out, META_VERSION);
    buf_put_u8(out, (uint8_t)meta->hard_state.phase);
    buf_put_u8(out, meta->standalone);
    buf_put_u64(out, meta->server_id);
    buf_put_u64(out, meta->hard_state.term);
    buf_put_u64(out, meta->hard_state.voted_for);
    buf_put_u64(out, meta->hard_state.ensemble_id);
    buf_put_u64(out, meta->hard_state.first_configuration_hash);
    buf_put_u64(out, meta->configured_hash);
    seed_rank_encode(meta->seed_required, out);
    buf_put_i64(out, meta->zxid_floor);
}

int meta_decode(struct slice bytes, struct meta *meta, struct error *err)
{
    struct reader in = reader_of(bytes);
    unsigned version = reader_u8(&in);
    if (version != META_VERSION) {
        return error_too_new(err, "the meta record has version %u, which needs a newer Paddock", version);
    }
    meta->hard_state.phase = reader_u8(&in);
    meta->standalone = reader_bool(&in);
    meta->server_id = reader_u64(&in);
    meta->hard_state.term = reader_u64(&in);
    meta->hard_state.voted_for = reader_u64(&in);
    meta->hard_state.ensemble_id = reader_u64(&in);
    meta->hard_state.first_configuration_hash = reader_u64(&in);
    meta->configured_hash = reader_u64(&in);
    meta->seed_required = seed_rank_decode(&in);
    meta->zxid_floor = reader_i64(&in);
    if (!reader_done(&in) ||
        (meta->hard_state.phase != PHASE_JOINING && meta->hard_state.phase != PHASE_MEMBER)) {
        return error_invalid(err, "the meta record is malformed");
    }
    return 0;
}
