/* The server's error codes as statuses. */
#pragma once

#include "client/extend.h"

enum { CLIENT_ERROR_BYTES_MAX = 1024 };

/* This thread's pdk_error(), of that size. */
char *client_error_text(void);

pdk_status client_status_of_code(int32_t code);
/* Why the server gave `code`, to follow "get /path: ". */
const char *client_status_explain(int32_t code);
