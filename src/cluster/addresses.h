/* Where the members are. The server lines in zoo.cfg say so until a reconfig stores others. */
#pragma once

#include "cluster/host.h"
#include "fsm/machine.h"

/* The servers to keep links to. */
void addresses_to_link(const struct members *configured, const struct machine *machine, bool is_joining,
                       struct members *members);
/* Has /zookeeper/config show the lines in zoo.cfg, for as long as none are stored. */
void addresses_show_configured(const struct cluster_options *options, struct state *state);
