/* Chooses who decides what the service asks for: Raft's leader, or through the relay Apache's. */
#pragma once

#include "cluster/heartbeat.h"
#include "cluster/relay.h"

/* The pointers are lent. */
struct router {
    struct relay_parts parts;
    struct heartbeat *heartbeat;
    uint32_t left_over_ms;
    struct cluster_relay relay; /* zeroed if there is none */
    uint64_t undecided_ms;      /* when this process began, last had no history, or saw Apache decide */
};

/* In each turn: the first before entries are applied, and the second after. */
void router_advance(struct router *router);
void router_run(struct router *router);
bool router_awaits_apaches_tree(const struct router *router);

/* These are the cluster's functions of the same names. */
bool router_follows(const struct router *router);
uint64_t router_left_over_until_ms(const struct router *router, const struct state_session *session);
bool router_congested(const struct router *router);
enum wire_error router_refusal(const struct router *router, int32_t opcode, struct slice body);
void router_propose(struct router *router, const struct client_command *command);
void router_request_read_index(struct router *router, struct read_index_id id, struct slice payload);
