/* The JSON with which ZooKeeper's HTTP commands answer. */
#pragma once

#include "monitor/http.h"
#include "monitor/listing.h"

/* Adds the fields `command` and `error` if `reply` lacks them, and releases it. */
void command_reply(struct http_request *request, unsigned status, const char *command, json_t *reply);
/* The same with status 200, and with the listing as a last field. */
void command_reply_listing(struct http_request *request, const char *command, json_t *reply,
                           const struct monitor *monitor, enum listing_kind kind, const char *field);
void command_refuse(struct http_request *request, unsigned status, const char *command, const char *why);
