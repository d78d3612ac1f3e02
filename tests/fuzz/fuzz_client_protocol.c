/* Any bytes from four connections into a standalone server. The input is a run of steps: a byte that names a
 * connection and an action, a length in one byte, and that many bytes. The server must send only whole
 * frames, keep its tree sound, and still serve a newcomer at the end. */
#include "state/inspect.h"
#include "support/server_rig.h"

enum { STEPS_MAX = 48 };

enum action {
    SEND_FRAME,
    SEND_FRAME_AND_SETTLE,
    SEND_BYTES,
    SEND_BYTES_UNGREETED,
    TURN,
    WAIT,
    TOGGLE_DEAFNESS,
    HANG_UP,
    ACTIONS,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void send_bytes(struct server_rig *rig, struct rig_client *client, enum action action,
                       struct slice bytes)
{
    if (client->connection == NULL) {
        (action == SEND_BYTES_UNGREETED ? rig_client_connect : rig_client_greet)(client, rig->servers);
    }
    struct buf sent = {0};
    (action <= SEND_FRAME_AND_SETTLE ? buf_put_sized : buf_put_slice)(&sent, bytes);
    if (client->reading) {
        connection_receive(client->connection, buf_slice(&sent));
    }
    buf_free(&sent);
    if (action == SEND_FRAME_AND_SETTLE) {
        server_rig_settle(rig);
    }
}

static void take_step(struct server_rig *rig, struct rig_client *client, enum action action,
                      struct slice bytes)
{
    if (action <= SEND_BYTES_UNGREETED) {
        send_bytes(rig, client, action, bytes);
    } else if (action == TURN) {
        server_rig_turn(rig, 0);
    } else if (action == WAIT) {
        /* In steps too short to count as a stall, and in all long enough for a session to expire. */
        for (size_t i = 0; i < 2 * bytes.len && i < 32; i++) {
            server_rig_turn(rig, 200);
        }
    } else if (client->connection && action == HANG_UP) {
        connection_ended(client->connection, bytes.len > 0);
        server_rig_turn(rig, 0);
    } else if (client->connection) {
        client->deaf = !client->deaf;
        connection_drained(client->connection);
    }
}

static void check_frames(const struct rig_client *client)
{
    struct slice payload;
    for (struct slice rest = buf_slice(&client->received); rest.len > 0;) {
        ASSERT(wire_take_frame(&rest, INT32_MAX, &payload) == WIRE_FRAME_WHOLE);
    }
}

static void check_serves_newcomer(struct server_rig *rig, struct rig_client *client)
{
    if (client->connection) {
        connection_ended(client->connection, false);
    }
    server_rig_settle(rig);
    rig_client_greet(client, rig->servers);
    server_rig_settle(rig);
    ASSERT(client->connection && client->received.len > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server_rig *rig = server_rig_new(1);
    struct reader in = reader_of(slice_of(data, size));
    for (int steps = 0; steps < STEPS_MAX && in.left >= 2; steps++) {
        unsigned choice = reader_u8(&in);
        size_t length = reader_u8(&in);
        struct rig_client *client = &rig->clients[choice / ACTIONS % RIG_CLIENTS_MAX];
        take_step(rig, client, choice % ACTIONS, reader_take(&in, MIN(length, in.left)));
    }
    server_rig_settle(rig);
    for (size_t i = 0; i < RIG_CLIENTS_MAX; i++) {
        check_frames(&rig->clients[i]);
    }
    check_serves_newcomer(rig, rig->clients);
    struct error err;
    ASSERT(!rig->servers[0].failed && state_check(cluster_state(rig->servers[0].cluster), &err) == 0);
    server_rig_free(rig);
    return 0;
}
