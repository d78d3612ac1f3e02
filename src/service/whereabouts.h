/* What this server tells the members about its own clients: their addresses, users, watches and locks. */
#pragma once

#include "service/expiry.h"
#include "service/grants.h"
#include "service/tracker.h"
#include "service/watches.h"

/* Where the facts are read from. */
struct whereabouts_sources {
    const struct service_context *context;
    const struct tracker *tracker;
    const struct watches *watches;
    const struct expiry *expiry;
    const struct grants *grants;
};

/* As an inquiry_answerer. */
bool whereabouts_answer(struct whereabouts_sources from, const struct question *question, struct buf *facts);
