/* The transactions that Apache has committed and that this server has not applied yet. Every server keeps
 * them, so that a new leader can go on at once, and so that any other can if the leader has no link. */
#pragma once

#include "base/queue.h"
#include "follow/steps.h"

/* A zeroed one is empty. */
struct backlog {
    struct queue records;
    size_t count, proposed_bytes;
    int64_t start_zxid, end_zxid; /* the one that the first follows, and the last */
    uint64_t progress_ms;         /* when one was last applied, or came to an empty backlog */
    uint64_t proposes_until_ms;   /* though it does not lead */
};

/* Empties it. What is added next follows `zxid`. */
void backlog_restart(struct backlog *backlog, int64_t zxid);
void backlog_add(struct backlog *backlog, int64_t previous, const struct transaction *transaction,
                 uint64_t now_ms);
/* Drops what is applied, and proposes the rest if that is this server's job. */
void backlog_run(struct backlog *backlog, const struct relay_parts *parts);
/* Whether the state lacks some that come before the first. */
bool backlog_is_ahead(const struct backlog *backlog, const struct state *state);
/* How long the first has waited. */
uint64_t backlog_age_ms(const struct backlog *backlog, uint64_t now_ms);
