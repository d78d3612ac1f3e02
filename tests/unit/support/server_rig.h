/* Whole servers in memory, with an instant disk and network and a clock that moves only when told.
 * They are numbered from 1, and their randomness is the same in every run. */
#pragma once

#include "auth/audit.h"

enum { RIG_SERVERS_MAX = 3, RIG_CLIENTS_MAX = 4 };

struct rig_server {
    struct server_rig *rig;
    uint64_t id;
    struct memory_fs *disk;
    struct store *store;
    struct list jobs[STORE_QUEUES];
    struct buf inbox; /* pairs of a sender and a sized message */
    struct cluster *cluster;
    struct service *service;
    bool failed; /* it gave up, and takes no more turns */
    bool bulk_queue_hangs;
};

struct rig_client {
    struct connection *connection; /* NULL while it has none */
    struct buf received;
    bool reading;
    bool deaf; /* what it is sent counts as unsent */
};

struct server_rig {
    uint64_t now_us, random;
    struct audit audit;
    size_t count;
    struct rig_server servers[RIG_SERVERS_MAX];
    struct rig_client clients[RIG_CLIENTS_MAX];
};

/* Returns once all of them serve. One is standalone. The log is silenced for good. */
struct server_rig *server_rig_new(size_t count);
void server_rig_free(struct server_rig *rig);

/* Every server finishes its disk jobs, reads its messages and takes a turn. Then the time passes. */
void server_rig_turn(struct server_rig *rig, uint64_t then_wait_ms);
/* A turn for each millisecond. */
void server_rig_let_pass(struct server_rig *rig, uint64_t ms);
/* Enough turns for a write to be answered. */
void server_rig_settle(struct server_rig *rig);
struct rig_server *server_rig_find(struct server_rig *rig, enum cluster_role role);

void rig_client_connect(struct rig_client *client, struct rig_server *server);
/* Connects, and opens a session with the shortest timeout. The answer comes with later turns. */
void rig_client_greet(struct rig_client *client, struct rig_server *server);
