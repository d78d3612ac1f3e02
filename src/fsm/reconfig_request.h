/* A client's reconfig request, checked in the same way on every server. */
#pragma once

#include "fsm/entry.h"
#include "raft/configuration.h"
#include "wire/members.h"

_Static_assert(CONFIGURATION_MAX >= 2 * MEMBERS_MAX, "a reconfig adds members before it removes any");

/* The version that /zookeeper/config shows before the first reconfig, when reconfig is enabled. */
#define CONFIG_VERSION_FIRST (INT64_C(1) << 32)

/* A reconfig that was accepted, and that the leader has yet to carry out. */
struct pending_reconfig {
    uint64_t server_id, incarnation; /* whose client waits for the answer */
    struct members before, target;
};

struct configuration configuration_of_members(const struct members *members);
/* The reverse: each member's line from `first`, or else from `second`, with the role that the configuration
 * gives it. One that neither has is left out. */
void members_of_configuration(const struct configuration *configuration, const struct members *first,
                              const struct members *second, struct members *members);

/* Whether it has extended server lines, which VERSION_1 refuses. */
bool reconfig_request_is_extended(const struct state *state, const struct client_command *command);
/* Fills in the members before and after. On a refusal, `why` tells more than the code does. */
enum wire_error reconfig_request_check(const struct state *state, unsigned rules, enum version version,
                                       bool another_is_pending, const struct client_command *command,
                                       struct pending_reconfig *change, struct error *why);
