/* Where the members are. The server lines in zoo.cfg say so until a reconfig stores others. */
#pragma once

#include "cluster/host.h"
#include "fsm/machine.h"

/* The servers to keep links to. */
void addresses_to_link(const struct members *configured, const struct machine *machine, bool is_joining,
                       struct members *members);
/* Returns their version. Before the first reconfig that is 0, and there are none. */
uint64_t addresses_stored(const struct state *state, struct members *members);
/* Has /zookeeper/config show these lines, or with NULL none, for as long as none are stored. Unless
 * `apaches` is NULL, they get its client ports in place of their own. */
void addresses_show(const struct members *members, const struct members *apaches, unsigned rules,
                    struct state *state);
