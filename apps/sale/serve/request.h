/* What an HTTP request asks for: its route and its fields, checked. */
#pragma once

#include "serve/ticket.h"

#include <microhttpd.h>

enum { BODY_BYTES_MAX = 4096 };

enum action {
    ACTION_PAGE,
    ACTION_HEALTH,
    ACTION_METRICS,
    ACTION_LOOK_UP,
    ACTION_BUY,
    ACTION_NO_ROUTE,
    ACTION_BAD_METHOD,
    ACTION_OTHER_SITE,
};

struct request {
    struct ticket ticket; /* first, so that a ticket leads back to its request */
    struct MHD_Connection *connection;
    enum action action;
    const char *methods; /* those that the route takes */
    bool submitted;
    size_t body_bytes; /* above BODY_BYTES_MAX if it did not fit */
    char body[BODY_BYTES_MAX];
};

/* Sets the action and fills in the ticket. For bad input it returns false, with the ticket's cause. */
bool request_parse(struct request *request, const char *method, const char *path,
                   const struct settings *settings);
