/* While the ensemble follows Apache ZooKeeper, Apache's leader decides writes and times sessions. What the
 * service asks of a leader then goes to a relay, which src/follow provides. cluster/router.h chooses. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/forwarder.h"

/* The first four stand in for the cluster's functions of the same names. */
struct cluster_relay {
    void *arg;
    bool (*congested)(void *arg);
    enum wire_error (*refusal)(void *arg, int32_t opcode, struct slice body);
    void (*propose)(void *arg, const struct client_command *command);
    void (*request_read_index)(void *arg, struct read_index_id id, struct slice payload);

    /* As in struct apply_context. */
    const struct client_command *(*claim)(void *arg, const struct transaction *transaction);
    /* After entries were applied, in every turn, and before anything else is told of a cut-over. */
    void (*run)(void *arg);
    /* The server registers again: what it has proposed may be lost, and the service awaits nothing. */
    void (*start_over)(void *arg);

    const struct members *members; /* Apache's, under the ids of the servers beside them; lent */
};

/* Lent for the cluster's life. */
struct relay_parts {
    struct cluster *cluster;
    const struct raft_parts *raft;
    const struct machine *machine;
    struct forwarder *forwarder;
    const struct cluster_listener *listener;
    struct state_trash *trash;
};

/* Before the first turn. `relay` is copied. */
struct relay_parts cluster_attach_relay(struct cluster *cluster, const struct cluster_relay *relay);
/* Has the service, if this server leads, look again at whether it is to time the sessions. */
void cluster_restart_leading(struct cluster *cluster);
