/* A client without threads or sockets. The test is its clock and its server. */
#pragma once

#include "client/core.h"
#include "wire/records.h"

struct client_rig {
    struct client *client;
    pdk_client *handle;
    int64_t now_ms;
    int64_t due_ms; /* when the client wants its next turn */
    struct buf sent;
};

void client_rig_open(struct client_rig *rig, const pdk_options *options);
/* Runs every callback that is still due. */
void client_rig_close(struct client_rig *rig);

/* Lets time pass, and the client do all that it then has to. What it writes is added to `sent`. */
void client_rig_turn(struct client_rig *rig, int64_t passed_ms);
void client_rig_receive(struct client_rig *rig, struct slice bytes);
/* Waits for the client to dial, and lets that succeed. */
void client_rig_accept(struct client_rig *rig);
/* The same, and answers the handshake. A timeout of 0 says that the session has expired. */
void client_rig_greet(struct client_rig *rig, int64_t session_id, int32_t timeout_ms);
void client_rig_drop(struct client_rig *rig);
