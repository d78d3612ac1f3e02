/* The server's error codes as statuses. */
#pragma once

#include "client/extend.h"

enum { CLIENT_ERROR_BYTES_MAX = 1024 };

pdk_status status_of_code(int32_t code);
/* Why the server gave `code`, to follow "get /path: ". */
const char *status_explain(int32_t code);
