/* What has happened to the ensemble since this server started, as this server saw it. It is kept here, so
 * that it does not matter when, or whether, a page was looking. */
#pragma once

#include "monitor/status.h"

#include <jansson.h>
#include <uv.h>

struct events;

/* It looks at the server after every turn of the loop. The monitor must outlive it. */
struct events *events_new(uv_loop_t *loop, const struct monitor *monitor);
/* Its memory goes once the loop has run dry. */
void events_close(struct events *events);

/* The last few hundred, in the order in which they were noticed. Some are noticed after they began. */
json_t *events_report(const struct events *events);
