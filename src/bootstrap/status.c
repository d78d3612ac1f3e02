#include "bootstrap/status.h"

void peer_status_encode(const struct peer_status *status, struct buf *out)
{
    buf_put_u8(out, (uint8_t)status->phase);
    buf_put_u8(out, status->leads);
    buf_put_u8(out, status->disk_stalled);
    buf_put_u8(out, status->knows_ensemble_id);
    buf_put_u64(out, status->term);
    buf_put_u64(out, status->configured_hash);
    seed_rank_encode(status->seed, out);
    buf_put_i64(out, status->zxid_floor);
    buf_put_u64(out, status->applied);
    buf_put_u64(out, status->digest);
    buf_put_i64(out, status->zxid);
    buf_put_u32(out, status->clients);
    buf_put_u8(out, status->snapshotting);
    if (status->version < VERSION_2) {
        return;
    }
    buf_put_u8(out, (uint8_t)status->version);
    buf_put_u8(out, (uint8_t)status->wanted_version);
    buf_put_u8(out, (uint8_t)status->role);
    buf_put_u8(out, status->serving);
    buf_put_u8(out, status->outvoted);
    buf_put_u64(out, status->leader_id);
    buf_put_u64(out, status->applied_term);
    buf_put_u64(out, status->disputed);
    buf_put_u64(out, status->seed_voter);
    buf_put_sized(out, status->origins);
    buf_put_u8(out, status->lines_edited);
    buf_put_u8(out, status->asks_to_observe);
    buf_put_sized(out, status->lines);
    buf_put_u64(out, status->tree_bytes_max);
    buf_put_u8(out, (uint8_t)status->drain);
}

/* What follows the known fields is left for later versions. */
bool peer_status_decode(struct slice bytes, struct peer_status *status)
{
    struct reader in = reader_of(bytes);
    *status = (struct peer_status){.version = VERSION_1, .leader_id = NO_SERVER, .seed_voter = NO_SERVER};
    status->phase = reader_u8(&in);
    status->leads = reader_bool(&in);
    status->disk_stalled = reader_bool(&in);
    status->knows_ensemble_id = reader_bool(&in);
    status->term = reader_u64(&in);
    status->configured_hash = reader_u64(&in);
    status->seed = seed_rank_decode(&in);
    status->zxid_floor = reader_i64(&in);
    status->applied = reader_u64(&in);
    status->digest = reader_u64(&in);
    status->zxid = reader_i64(&in);
    status->clients = reader_u32(&in);
    status->snapshotting = reader_bool(&in);
    if (in.left > 0) {
        status->version = reader_u8(&in);
        status->wanted_version = reader_u8(&in);
        status->role = reader_u8(&in);
        status->serving = reader_bool(&in);
        status->outvoted = reader_bool(&in);
        status->leader_id = reader_u64(&in);
        status->applied_term = reader_u64(&in);
        status->disputed = reader_u64(&in);
        status->seed_voter = reader_u64(&in);
        status->origins = reader_sized(&in);
        status->lines_edited = reader_bool(&in);
        status->asks_to_observe = reader_bool(&in);
        status->lines = reader_sized(&in);
        status->tree_bytes_max = reader_u64(&in);
        status->drain = reader_u8(&in);
    }
    return !in.failed && status->phase <= PHASE_MEMBER && status->role <= ROLE_LEADER;
}

bool statuses_say_known(const struct statuses *statuses, uint64_t id, enum version version)
{
    const struct peer *peer = peers_find(statuses->peers, id);
    return peers_answers(statuses->peers, id) &&
           (peer ? statuses->by_slot[peer->slot].version : statuses->own_version) >= version;
}

bool statuses_say_any_older(const struct statuses *statuses, const struct configuration *among,
                            enum version version)
{
    CONFIGURATION_EACH (member, among) {
        if (peers_answers(statuses->peers, member->id) &&
            !statuses_say_known(statuses, member->id, version)) {
            return true;
        }
    }
    return false;
}

/* If the absent servers were a quorum, they alone may have the last writes. */
static bool has_weighted_quorum(const struct weights *weights, const struct configuration *absent)
{
    weighted_set among = 0;
    for (size_t i = 0; i < weights->count; i++) {
        among |= (weighted_set)(configuration_find(absent, weights->all[i].id) != NULL) << i;
    }
    return weights_smallest_quorum(weights, among) != 0;
}

size_t statuses_lack_seeds(const struct statuses *statuses, const struct seed_header *own)
{
    if (own->former_members.count == 0) {
        return own->rank.present && own->rank.epoch == 0 ? SIZE_MAX : 0;
    }
    struct configuration absent = own->former_members;
    configuration_remove(&absent, own->voter);
    PEERS_EACH (peer, statuses->peers) {
        const struct peer_status *status = &statuses->by_slot[peer->slot];
        /* A better seed is no witness for ours, and its server may be in no position to bring it in. */
        if (peers_answers(statuses->peers, peer->id) && status->seed.present &&
            seed_rank_compare(status->seed, own->rank) <= 0) {
            configuration_remove(&absent, status->seed_voter);
        }
    }
    if (own->former_weights.count > 0) {
        return has_weighted_quorum(&own->former_weights, &absent);
    }
    size_t present = configuration_voters(&own->former_members) - configuration_voters(&absent);
    size_t majority = configuration_majority(&own->former_members);
    return majority - MIN(present, majority);
}
