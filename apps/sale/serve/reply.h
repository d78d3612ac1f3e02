/* Turns a request's outcome into its HTTP response. */
#pragma once

#include "serve/request.h"

/* With `last`, the connection closes afterwards. */
enum MHD_Result reply_send(const struct request *request, bool last);
