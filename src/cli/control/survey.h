/* Asking several servers for `status`, and showing what they say as a table or as JSON. */
#pragma once

#include "cli/control/probe.h"

/* Gives the exit status: success if each serves with a quorum and, with `needs_leader`, one of them leads. */
int survey_show(struct probe *probes, size_t count, bool needs_leader, bool as_json);
/* A line on the change of members that it reports, if it does. */
void survey_print_pending(const struct probe *probe);
