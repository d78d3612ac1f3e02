/* The JSON with which ZooKeeper's HTTP commands answer. */
#pragma once

#include "monitor/http.h"

/* Adds the fields `command` and `error` if `reply` lacks them, and releases it. */
void command_reply(struct http_request *request, unsigned status, const char *command, json_t *reply);
void command_refuse(struct http_request *request, unsigned status, const char *command, const char *why);
