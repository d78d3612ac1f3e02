/* A client's reconfig request, judged the same way on every server. */
#pragma once

#include "cluster/machine.h"

/* The version that /zookeeper/config shows before the first reconfig, when reconfig is enabled. */
#define CONFIG_VERSION_FIRST (INT64_C(1) << 32)

/* Fills in the members before and after. On a refusal, `why` tells more than the code does. */
enum wire_error reconfig_request_check(const struct machine *machine, unsigned rules,
                                       const struct client_command *command, struct pending_reconfig *change,
                                       struct error *why);
