/* A request's life: made, queued, sent, and then answered or given up. */
#pragma once

#include "base/reader.h"
#include "client/core.h"
#include "client/encode.h"

/* Who waits for a request. It is posted once, with `status` and `result` set, and then owns `result`. */
struct outcome {
    struct client_task task;
    enum client_thread thread;
    pdk_status status;
    pdk_result *result; /* NULL only for want of memory */
};

struct request {
    struct list_link link;
    struct list *queue; /* that holds it, or NULL */
    struct alarm alarm;
    pdk_deadline deadline;
    pdk_op_kind kind;
    unsigned flags;
    struct buf frame;
    struct slice path;  /* as the server spells it, inside `frame`; null for none */
    size_t prefix_len;  /* of the part that the caller does not see */
    int64_t session_id; /* the only one that it may run in, or 0 */
    int32_t xid;
    int64_t sent_at_ms;
    pdk_watch_kind removes;
    bool lacks_acl;
    struct acl_lookup *lookup; /* of that ACL, while under way */
    struct watch *watch;       /* to set; NULL for none */
    struct outcome *outcome;   /* NULL if nobody waits, or no longer */
};

/* Without the mutex. Sets pdk_error() on failure. */
pdk_status client_request_new(struct client *client, struct slice prefix, const pdk_op *op,
                              pdk_deadline deadline, struct request **request);
/* Takes the request, even if it fails with pdk_error() set. `outcome` may be NULL. */
pdk_status client_request_enqueue(struct client *client, struct request *request, struct outcome *outcome);

/* Takes it out of the queues while other requests prepare for it. It will run in this session or not at all.
 */
void client_request_set_aside(struct client *client, struct request *request);
/* Puts it back, or fails it. */
void client_request_enqueue_again(struct client *client, struct request *request);
/* Queues a new one ahead of all others, whatever the limits. */
void client_request_put_first(struct client *client, struct request *request);
/* Takes `frame`, which differs in its ACLs. */
void client_request_replace_frame(struct client *client, struct request *request, struct buf frame);

/* These tell whoever waits, and free the request. `cause` follows the op's name and path. */
void client_request_fail(struct client *client, struct request *request, pdk_status status,
                         const char *cause);
/* It was sent, and no usable answer will come: a write's outcome is unknown, and a read gets `status`. */
void client_request_fail_sent(struct client *client, struct request *request, pdk_status status,
                              const char *cause);
/* False, with the request left as it was, if the body is malformed. */
bool client_request_answer(struct client *client, struct request *request, int32_t code, struct reader *body);

/* Moves unsent requests into the link's output, until that holds `bytes_max`. */
void client_request_send_some(struct client *client, size_t bytes_max, int64_t now_ms);
/* The connection is gone: reads go back to the head of the queue, and writes end with an unknown outcome. */
void client_request_recall_sent(struct client *client, const char *why);
/* Fails what may not run in a later session. */
void client_request_end_session(struct client *client);
void client_request_fail_unsent(struct client *client, pdk_status status, const char *cause);
