/* Any messages, in a peer's name, into a member of a running ensemble of three. The first byte chooses the
 * leader or a follower. Steps follow: a byte of `step_flag`s, and a sized message. A server that is lied to
 * may refuse the message or stop with a reason, and nothing worse. */
#include "support/server_rig.h"

enum { STEPS_MAX = 24, WAIT_TURNS = 8, WAIT_STEP_MS = 200 };

enum step_flag {
    FROM_OTHER = 1 << 0, /* not from the leader, or to the leader not from its first follower */
    THEN_TURN = 1 << 1,
    THEN_SETTLE = 1 << 2,
    THEN_WAIT = 1 << 3,
    AFTER_WRITE = 1 << 4, /* a client of the target has just sent a write */
    AS_IT_IS = 1 << 5,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small numbers count from just below `present`, where the interesting ones are. */
static uint64_t near(uint64_t number, uint64_t present)
{
    return number > 0 && number < 16 && present + number >= 8 ? present + number - 8 : number;
}

/* Gives it this ensemble's header, and terms and an index around the target's own: 8 stands for those. */
static void adapt(const struct cluster *target, struct slice bytes, struct buf *out)
{
    struct message message;
    struct error ignored;
    if (message_decode(bytes, &message, &ignored)) {
        buf_put_slice(out, bytes);
        return;
    }
    struct cluster_view view;
    cluster_view(target, &view);
    message.ensemble_id = view.ensemble_id;
    message.first_configuration_hash = 0;
    message.term = near(message.term, view.term);
    struct entry_id *const ids[MESSAGE_TYPES] = {[MESSAGE_VOTE] = &message.vote.last,
                                                 [MESSAGE_TIMEOUT_NOW] = &message.timeout_now,
                                                 [MESSAGE_APPEND] = &message.append.previous,
                                                 [MESSAGE_COMMIT] = &message.commit};
    uint64_t *const indexes[MESSAGE_TYPES] = {[MESSAGE_READ_INDEX] = &message.read_index.index,
                                              [MESSAGE_READ_INDEX_RESULT] = &message.read_index.index,
                                              [MESSAGE_APPEND_RESULT] = &message.append_result.index,
                                              [MESSAGE_SNAPSHOT] = &message.snapshot.index};
    struct entry_id *id = ids[message.type];
    if (id) {
        *id = (struct entry_id){near(id->index, view.last_index), near(id->term, view.term)};
    } else if (indexes[message.type]) {
        *indexes[message.type] = near(*indexes[message.type], view.last_index);
    }
    buf_put_slice(out, message_encode(&message, out));
}

static void send_write(struct rig_client *client)
{
    struct buf frame = {0};
    size_t start = wire_begin_request(&frame, 1, WIRE_SET_DATA);
    wire_put_request(&frame, &(struct wire_request){WIRE_SET_DATA, SLICE_LITERAL("/"), .version = -1});
    buf_end_sized(&frame, start);
    connection_receive(client->connection, buf_slice(&frame));
    buf_free(&frame);
}

static void take_step(struct rig_server *target, uint64_t sender, unsigned flags, struct slice bytes)
{
    struct server_rig *rig = target->rig;
    if ((flags & AFTER_WRITE) && rig->clients[0].connection) {
        send_write(rig->clients);
        server_rig_turn(rig, 0);
    }
    struct buf adapted = {0};
    struct error ignored;
    adapt(target->cluster, bytes, &adapted);
    (void)cluster_receive(target->cluster, sender, flags & AS_IT_IS ? bytes : buf_slice(&adapted), &ignored);
    buf_free(&adapted);
    if (flags & THEN_TURN) {
        server_rig_turn(rig, 1);
    }
    if (flags & THEN_SETTLE) {
        server_rig_settle(rig);
    }
    for (int turns = 0; (flags & THEN_WAIT) && turns < WAIT_TURNS; turns++) {
        server_rig_turn(rig, WAIT_STEP_MS);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server_rig *rig = server_rig_new(3);
    struct reader in = reader_of(slice_of(data, size));
    struct rig_server *leader = server_rig_find(rig, ROLE_LEADER);
    struct rig_server *follower = server_rig_find(rig, ROLE_FOLLOWER);
    struct rig_server *target = reader_u8(&in) & 1 ? leader : follower;
    uint64_t senders[] = {(target == leader ? follower : leader)->id, 1 + 2 + 3 - leader->id - follower->id};
    rig_client_greet(rig->clients, target);
    server_rig_settle(rig);
    for (int steps = 0; steps < STEPS_MAX && in.left > 0; steps++) {
        unsigned flags = reader_u8(&in);
        size_t length = reader_u32(&in);
        take_step(target, senders[flags & FROM_OTHER], flags, reader_take(&in, MIN(length, in.left)));
    }
    server_rig_settle(rig);
    server_rig_free(rig);
    return 0;
}
