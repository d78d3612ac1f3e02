/* What `status` found of several servers, as a table or as JSON. */
#pragma once

#include "cli/control/probe.h"

/* Whether each serves with a quorum. With `needs_leader`, one of them must also lead. */
bool survey_is_well(const struct probe *probes, size_t count, bool needs_leader);
void survey_print_table(const struct probe *probes, size_t count);
void survey_print_json(const struct probe *probes, size_t count, bool ok);
/* A line on the change of members that it reports, if it does. */
void survey_print_pending(const struct probe *probe);
