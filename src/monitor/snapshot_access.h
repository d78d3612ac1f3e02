/* Who may take a snapshot over HTTP. It holds every node and every session's password. */
#pragma once

#include "monitor/http.h"
#include "monitor/status.h"

/* Judges the Authorization header. Unless it gives that right, this replies and returns false. */
bool snapshot_access_admit(const struct monitor *monitor, struct http_request *request);
