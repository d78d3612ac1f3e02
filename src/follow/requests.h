/* What this server asks of Apache's leader for its clients: writes, new sessions, resumes and ReadIndex. */
#pragma once

#include "base/queue.h"
#include "cluster/relay.h"
#include "follow/learner.h"

/* Zero all but the first two. */
struct requests {
    const struct relay_parts *parts;
    uint8_t session_byte; /* the top of each id that it gives out */

    struct queue writes; /* sent, and not yet applied */
    struct buf claimed;
    struct client_command command; /* decoded from that */
    uint32_t xid;
    uint64_t writes_sent, writes_applied;
    struct queue syncs;            /* sent, and not yet passed */
    struct queue synced, verdicts; /* the leader's answers to them */
};

/* Drops all. The service must await none of it. */
void requests_forget(struct requests *requests);
bool requests_are_many(const struct requests *requests);
int64_t requests_new_session_id(const struct requests *requests);

/* The learner must be up. */
void requests_propose(struct requests *requests, struct learner *learner,
                      const struct client_command *command);
void requests_read_index(struct requests *requests, struct learner *learner, struct read_index_id id,
                         struct slice touches);

/* As the learner tells them. */
void requests_note_revalidated(struct requests *requests, bool valid);
void requests_note_synced(struct requests *requests, int64_t zxid);
/* As apply_context's `claim`. The command is lent until the next call. */
const struct client_command *requests_claim(struct requests *requests, const struct transaction *transaction);
/* Finishes what waited for a sync that has passed. It fails if the leader has passed a request over, and the
 * link must then be closed. */
int requests_run(struct requests *requests, struct error *err);
