/* This server's requests by path. There is a meter only while someone asks for its figures. */
#pragma once

#include "service/endpoint.h"

/* Appends a FACT_PATH for each path of the last period. A period lasts from one call to the next, unless that
 * is very short. The first call starts the meter, and it runs on for well over `interval_ms`. */
void meter_report(struct service_context *context, uint32_t interval_ms, struct buf *facts);
/* Ends it if nobody has asked for too long. */
void meter_expire(struct service_context *context);
void meter_stop(struct service_context *context);
/* The parts of a multi are a request each. */
void meter_count(struct meter *meter, const struct request *request, size_t reply_bytes);
