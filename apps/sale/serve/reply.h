/* Turns a request's outcome into its HTTP response. */
#pragma once

#include "serve/metrics.h"
#include "serve/request.h"

/* With `last`, the connection closes afterwards. */
enum MHD_Result reply_send(const struct request *request, const struct metrics *metrics, bool last);
