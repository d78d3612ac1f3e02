#include "raft/peers.h"

#include <stdlib.h>

/* Past this, messages are dropped as the network might drop them. */
#define HELD_BYTES_MAX (256 * KIB)

struct peers {
    struct raft_context *context;
    const struct storage *storage;
    struct buf head; /* of the message being sent */
    struct buf held;
    size_t count;
    struct peer all[PEERS_MAX];
};

struct peers *peers_new(struct raft_context *context, const struct storage *storage)
{
    return MUST_NEW(struct peers, context, .storage = storage);
}

void peers_free(struct peers *peers)
{
    buf_free(&peers->head);
    buf_free(&peers->held);
    free(peers);
}

const struct peer *peers_next(const struct peers *peers, const struct peer *after)
{
    size_t slot = after ? after->slot + 1 : 0;
    return slot < peers->count ? &peers->all[slot] : NULL;
}

const struct peer *peers_find(const struct peers *peers, uint64_t id)
{
    PEERS_EACH (peer, peers) {
        if (peer->id == id) {
            return peer;
        }
    }
    return NULL;
}

bool peers_answers(const struct peers *peers, uint64_t id)
{
    const struct peer *peer = peers_find(peers, id);
    return id == peers->context->id ||
           (peer && peer->linked[PEER_PORT_ELECTION] && peer->linked[PEER_PORT_QUORUM] && peer->heard);
}

struct configuration peers_silent_voters(const struct peers *peers, const struct configuration *among)
{
    struct configuration silent = {0};
    CONFIGURATION_EACH (member, among) {
        if (member->votes && !peers_answers(peers, member->id)) {
            configuration_put(&silent, *member);
        }
    }
    return silent;
}

bool peers_majority_answers(const struct peers *peers, const struct configuration *among)
{
    return configuration_voters(among) - peers_silent_voters(peers, among).count >=
           configuration_majority(among);
}

static struct peer *find_or_add(struct peers *peers, uint64_t id)
{
    const struct peer *known = peers_find(peers, id);
    if (known) {
        return &peers->all[known->slot];
    }
    for (size_t slot = peers->count % PEERS_MAX; slot < PEERS_MAX; slot++) {
        struct peer *peer = &peers->all[slot];
        if (!peer->linked[PEER_PORT_ELECTION] && !peer->linked[PEER_PORT_QUORUM]) {
            peers->count = MAX(peers->count, slot + 1);
            *peer = (struct peer){id, .slot = slot};
            return peer;
        }
    }
    return NULL;
}

const struct peer *peers_set_link(struct peers *peers, uint64_t id, enum peer_port port, bool up)
{
    ASSERT(id != peers->context->id && id <= INT64_MAX);
    struct peer *peer = find_or_add(peers, id);
    if (peer) {
        peer->linked[port] = up;
        peer->heard &= port != PEER_PORT_ELECTION;
    }
    return peer;
}

void peers_set_status(struct peers *peers, const struct peer *peer, struct raft_status status)
{
    struct peer *own = &peers->all[peer->slot];
    own->status = status;
    own->heard = true;
    own->heard_ms = peers->context->now_ms;
}

void peers_set_diverged(struct peers *peers, const struct peer *peer, bool diverged)
{
    peers->all[peer->slot].diverged = diverged;
}

static void send_bytes(const struct peers *peers, uint64_t id, enum peer_port port, struct slice head,
                       struct slice body)
{
    const struct peer *peer = peers_find(peers, id);
    if (peer && peer->linked[port] && !peers->context->failed) {
        peers->context->send(peers->context->arg, id, port, head, body);
    }
}

static struct slice encode(const struct peers *peers, struct message *message, struct buf *head)
{
    message->ensemble_id = storage_hard_state(peers->storage)->ensemble_id;
    message->first_configuration_hash = storage_hard_state(peers->storage)->first_configuration_hash;
    return message_encode(message, head);
}

void peers_send(struct peers *peers, uint64_t id, struct message message)
{
    peers->head.len = 0;
    struct slice body = encode(peers, &message, &peers->head);
    send_bytes(peers, id, message_port(message.type), buf_slice(&peers->head), body);
}

void peers_send_once_saved(struct peers *peers, uint64_t id, struct message message)
{
    if (!storage_is_saving(peers->storage)) {
        peers_send(peers, id, message);
    } else if (peers->held.len < HELD_BYTES_MAX) {
        buf_put_u64(&peers->held, id);
        buf_put_u8(&peers->held, (uint8_t)message_port(message.type));
        size_t start = buf_begin_sized(&peers->held);
        buf_put_slice(&peers->held, encode(peers, &message, &peers->held));
        buf_end_sized(&peers->held, start);
    }
}

void peers_send_held(struct peers *peers)
{
    for (struct reader in = reader_of(buf_slice(&peers->held)); in.left > 0;) {
        uint64_t id = reader_u64(&in);
        enum peer_port port = reader_u8(&in);
        send_bytes(peers, id, port, reader_sized(&in), SLICE_NULL);
    }
    buf_free(&peers->held);
}
