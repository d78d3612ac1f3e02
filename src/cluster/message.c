#include "cluster/message.h"

#include "cluster/entry.h"

static const size_t number_offsets[] = {
    offsetof(struct message, ensemble_id), offsetof(struct message, founders_hash),
    offsetof(struct message, term),        offsetof(struct message, index),
    offsetof(struct message, index_term),  offsetof(struct message, serial),
    offsetof(struct message, number),      offsetof(struct message, nonce),
};

static uint64_t *number_at(const struct message *message, size_t position)
{
    return (uint64_t *)(void *)((char *)message + number_offsets[position]);
}

enum peer_channel message_channel(enum message_type type)
{
    return type < MESSAGE_APPEND ? CHANNEL_CONTROL : CHANNEL_DATA;
}

void message_encode(const struct message *message, struct buf *out)
{
    unsigned present = 0;
    for (size_t i = 0; i < ARRAY_COUNT(number_offsets); i++) {
        present |= (unsigned)(*number_at(message, i) != 0) << i;
    }
    buf_put_u8(out, MESSAGE_VERSION);
    buf_put_u8(out, (uint8_t)message->type);
    buf_put_u8(out, (uint8_t)message->flags);
    buf_put_u8(out, (uint8_t)present);
    for (size_t i = 0; i < ARRAY_COUNT(number_offsets); i++) {
        if (present >> i & 1) {
            buf_put_u64(out, *number_at(message, i));
        }
    }
    buf_put_slice(out, message->body);
}

int message_decode(struct slice bytes, struct message *message, struct error *err)
{
    struct reader in = reader_of(bytes);
    unsigned version = reader_u8(&in);
    if (version != MESSAGE_VERSION) {
        return error_invalid(err, "it speaks version %u of the peer protocol, and this server %u", version,
                             MESSAGE_VERSION);
    }
    message->type = reader_u8(&in);
    message->flags = reader_u8(&in);
    unsigned present = reader_u8(&in);
    for (size_t i = 0; i < ARRAY_COUNT(number_offsets); i++) {
        *number_at(message, i) = present >> i & 1 ? reader_u64(&in) : 0;
    }
    message->body = reader_rest(&in);
    if (message->type >= MESSAGE_TYPES || message->flags >= FLAGS_END) {
        return error_too_new(err, "its message has the unknown type %u or flags 0x%x", message->type,
                             message->flags);
    }
    /* No real term or index comes near the limit, and below it no sum overflows. */
    bool sound = !in.failed && message->type >= MESSAGE_STATUS && message->term <= INT64_MAX &&
                 message->index <= INT64_MAX && message->index_term <= message->term;
    return sound ? 0 : error_invalid(err, "its message is malformed");
}

void message_put_entry(struct buf *out, uint64_t term, uint8_t type, struct slice head, struct slice tail)
{
    buf_put_u64(out, term);
    buf_put_u8(out, type);
    buf_put_u32(out, (uint32_t)(head.len + tail.len));
    buf_put_slice(out, head);
    buf_put_slice(out, tail);
}

void message_read_entry(struct reader *in, struct store_record *record, struct roster *roster)
{
    record->term = reader_u64(in);
    record->type = reader_u8(in);
    record->payload = reader_take(in, reader_u32(in));
    bool sound = record->term > 0 && record->type >= ENTRY_COMMAND && record->type <= ENTRY_ROSTER &&
                 record->payload.len <= LOG_ENTRY_BYTES_MAX;
    if (sound && record->type == ENTRY_ROSTER) {
        struct reader payload = reader_of(record->payload);
        roster_decode(&payload, roster);
        sound = reader_done(&payload);
    }
    if (!sound) {
        reader_fail(in);
    }
}

void peer_status_encode(const struct peer_status *status, struct buf *out)
{
    buf_put_u8(out, (uint8_t)status->phase);
    buf_put_u8(out, status->leads);
    buf_put_u8(out, status->disk_stalled);
    buf_put_u8(out, status->founded);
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
}

/* What follows the known fields is left for later versions. */
bool peer_status_decode(struct slice bytes, struct peer_status *status)
{
    struct reader in = reader_of(bytes);
    *status = (struct peer_status){.version = VERSION_1, .leader_id = NO_SERVER, .seed_voter = NO_SERVER};
    status->phase = reader_u8(&in);
    status->leads = reader_bool(&in);
    status->disk_stalled = reader_bool(&in);
    status->founded = reader_bool(&in);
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
    }
    return !in.failed && status->phase <= PHASE_MEMBER && status->role <= ROLE_LEADER;
}
