/* Clients' questions about the past, from the first request to the last page. The host answers each with one
 * replay, and the answer is then held for its connection.
 *
 * A replay can take longer than a client's pings may wait. So a request that finds no answer for a moment
 * gets an empty page, and the client asks on with its cursor. */
#pragma once

#include "service/surveys.h"

/* Start with a zeroed one. */
struct reading_page {
    uint64_t ticket, asked_ms;
    enum wire_error error;
    const char *reason; /* may be NULL */
    struct past_span span;
};

/* For a MANAGE_HISTORY or a MANAGE_PAST. False if the endpoint must wait: call it again, with the same page,
 * when that is resumed. It appends the next page's cursor to `next`, unless this is the last. */
bool readings_turn_page(struct surveyor who, struct slice path, const struct manage_request *request,
                        struct reading_page *page, struct buf *rows, struct buf *next);
/* Drops those that nobody asks about any more, and all of the endpoint `gone`, which may be NULL.
 * While the server is sent a snapshot, it drops all. */
void readings_drop(struct service_context *context, const struct endpoint *gone);
