/* What the HTTP commands answer, under ZooKeeper's field names. The four-letter words print many of the same
 * reports as text. Each is a new object. */
#pragma once

#include "monitor/status.h"

#include <jansson.h>

/* reports_server.c */
json_t *report_server_stats(const struct monitor *monitor);
json_t *report_read_only(const struct monitor *monitor);
json_t *report_configuration(const struct monitor *monitor);
json_t *report_initial_configuration(const struct monitor *monitor);
json_t *report_environment(const struct monitor *monitor);
json_t *report_dirs(const struct monitor *monitor);
json_t *report_hash(const struct monitor *monitor);
json_t *report_last_snapshot(const struct monitor *monitor);
json_t *report_trace_mask(const struct monitor *monitor);
json_t *report_leader(const struct monitor *monitor);
json_t *report_observers(const struct monitor *monitor);
json_t *report_voting_view(const struct monitor *monitor);
json_t *report_zabstate(const struct monitor *monitor);

/* reports_clients.c. */
json_t *report_stats(const struct monitor *monitor);
json_t *report_connections(const struct monitor *monitor);

json_t *report_expiries(const struct monitor *monitor);
/* Like ZooKeeper's, it leaves out watches on children. */
json_t *report_watch_summary(const struct monitor *monitor);

/* The selector's interest bits, as Java numbers them. */
int report_interest(const struct connection_view *view);
/* As `cons` spells it. */
const char *report_last_operation(const struct connection_view *view);
