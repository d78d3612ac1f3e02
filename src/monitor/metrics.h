/* The metrics, in the three forms that monitoring asks for. */
#pragma once

#include "monitor/status.h"

#include <jansson.h>

/* A new object with the fields of the `monitor` command, in the order in which `mntr` prints them. */
json_t *metrics_report(const struct monitor *monitor);
/* Prometheus's text format. */
void metrics_expose(const struct monitor *monitor, struct buf *out);
