/* One connection to Apache's leader, as an observer that it does not list: the bytes in both directions.
 * Nothing that it hears is passed on before UPTODATE, since until then the leader may have no majority. */
#pragma once

#include "apache/replay.h"
#include "state/trash.h"

struct learner;

/* None of these may free the learner. */
struct learner_listener {
    void *arg;
    /* At UPTODATE, if the leader sent its whole tree. The transactions go on from `zxid`. The listener owns
     * `copy->state`; `copy` is NULL unless the tree was to be kept. */
    void (*copied)(void *arg, int64_t zxid, const struct replay *copy);
    /* A committed transaction, lent, which follows `previous`. The start of an epoch comes as one too. */
    void (*transaction)(void *arg, int64_t previous, const struct transaction *transaction);
    /* After those that UPTODATE has released. */
    void (*up_to_date)(void *arg);
    /* Each in the order of its requests. A sync comes after every transaction that was committed before. */
    void (*revalidated)(void *arg, bool valid);
    void (*synced)(void *arg, int64_t zxid);
};

struct learner_options {
    uint64_t id;
    int64_t zxid; /* the last that is held; 0 asks for the whole tree */
    bool keeps_tree;
    int64_t time_ms; /* for the start of an epoch */
    int64_t spare_session_id;
    struct state_trash *trash; /* may be NULL; gets a tree that has come only in part */
};

/* Of transactions that wait, here for UPTODATE or later for the log. */
#define LEARNER_WAITING_BYTES_MAX (128 * MIB)

struct learner *learner_new(struct learner_options options, struct learner_listener listener);
/* Takes NULL. */
void learner_free(struct learner *learner);
/* After a failure it can only be freed. ENOBUFS if too much came before UPTODATE. */
int learner_receive(struct learner *learner, struct slice bytes, struct error *err);
/* What is to be sent. The caller empties it. */
struct buf *learner_output(struct learner *learner);

/* Takes NULL. */
bool learner_is_up(const struct learner *learner);
/* Whether the leader began to send its whole tree, which costs it a walk. */
bool learner_was_sent_tree(const struct learner *learner);
/* Once it is up: whether the leader is of release 3.4. */
bool learner_leader_is_old(const struct learner *learner);

/* Only while it is up. `identities` are as in struct state_caller. */
void learner_request(struct learner *learner, int64_t session_id, int32_t xid, int32_t opcode,
                     struct slice body, struct slice identities);
/* Pairs of session id and timeout. */
void learner_touch(struct learner *learner, struct slice sessions);
/* Makes this link the session's owner. */
void learner_revalidate(struct learner *learner, int64_t session_id, int32_t timeout_ms);
void learner_sync(struct learner *learner);
