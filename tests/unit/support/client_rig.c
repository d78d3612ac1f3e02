#include "support/client_rig.h"

#include "client/session.h"
#include "client/task_queue.h"

void client_rig_open(struct client_rig *rig, const pdk_options *options)
{
    pdk_status status;
    *rig = (struct client_rig){.client = client_new(options, &status), .now_ms = 1000000};
    ASSERT(status == PDK_OK);
    rig->handle = &rig->client->root;
    rig->client->random = 1;
    client_rig_turn(rig, 0);
}

void client_rig_close(struct client_rig *rig)
{
    client_session_shut_down(rig->client, rig->now_ms);
    client_rig_turn(rig, 0);
    while (rig->client->link.phase != LINK_FINISHED) {
        client_rig_turn(rig, rig->due_ms - rig->now_ms);
    }
    client_free(rig->client);
    buf_free(&rig->sent);
}

void client_rig_turn(struct client_rig *rig, int64_t passed_ms)
{
    struct client *client = rig->client;
    rig->now_ms += passed_ms;
    client_lock(client);
    do {
        client_queue_run(client, CLIENT_NETWORK_THREAD);
        client_queue_run(client, CLIENT_CALLBACK_THREAD);
        rig->due_ms = client_session_advance(client, SIZE_MAX, rig->now_ms);
        buf_put_slice(&rig->sent, buf_slice(&client->link.output));
        client->link.output.len = 0;
    } while (client->queues[CLIENT_NETWORK_THREAD].count + client->queues[CLIENT_CALLBACK_THREAD].count > 0);
    client_unlock(client);
}

void client_rig_receive(struct client_rig *rig, struct slice bytes)
{
    client_session_received(rig->client, bytes, rig->now_ms);
    client_rig_turn(rig, 0);
}

void client_rig_accept(struct client_rig *rig)
{
    while (rig->client->link.phase == LINK_IDLE) {
        client_rig_turn(rig, rig->due_ms - rig->now_ms);
    }
    rig->sent.len = 0;
    client_session_opened(rig->client, rig->now_ms);
    client_rig_turn(rig, 0);
}

void client_rig_greet(struct client_rig *rig, int64_t session_id, int32_t timeout_ms)
{
    struct buf reply = {0};
    wire_put_connect_reply(&reply, &(struct wire_handshake){.timeout_ms = timeout_ms,
                                                            .session_id = session_id,
                                                            .password = SLICE_LITERAL("0123456789abcdef")});
    client_rig_accept(rig);
    rig->sent.len = 0;
    client_rig_receive(rig, buf_slice(&reply));
    buf_free(&reply);
}

void client_rig_drop(struct client_rig *rig)
{
    client_session_drop(rig->client, "cut", rig->now_ms);
    client_rig_turn(rig, 0);
}
