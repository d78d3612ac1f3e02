/* A plan's writes as requests that are sent together. */
#pragma once

#include "shell/site.h"
#include "subtree/plan.h"

enum { MULTI_PARTS_MAX = 1000, ROUND_PARTS_MAX = 8 * MULTI_PARTS_MAX };

/* Each request is a run of parts: a multi, unless it has just one. */
struct round {
    const struct site *site;
    pdk_op parts[ROUND_PARTS_MAX], requests[ROUND_PARTS_MAX];
    size_t part_count, request_count, bytes;
    size_t multi_room_bytes; /* in the last request */
    struct text_list kept;   /* all that the parts point to */

    bool has_written;
    pdk_status status; /* of the first failure */
    char *path, *error;
};

struct round *round_new(const struct site *site);
/* Drops the requests, and keeps the outcome. */
void round_clear(struct round *round);
void round_free(struct round *round);

/* What these put into an op lasts until the round is cleared. The second says how many it fills in. */
void round_give_acl(struct round *round, pdk_op *op, struct slice acl);
size_t round_make_ops(struct round *round, const struct subtree_write *write,
                      pdk_op ops[SUBTREE_REQUESTS_MAX]);

/* Of a request for just those ops, and the most that the site takes. */
size_t round_request_bytes(const struct round *round, const pdk_op *ops, size_t count, struct slice acl);
size_t round_request_bytes_max(const struct site *site);

/* The ops stay in one request. The round must not be full. */
void round_add(struct round *round, const pdk_op *ops, size_t count, size_t bytes, bool goes_alone);
bool round_is_full(const struct round *round);
/* Waits for all the answers, and clears it. False if any request failed. */
bool round_send(struct round *round);
