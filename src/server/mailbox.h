/* Messages from one thread's loop to another's. The sender gathers a turn's worth, and posts them at once. */
#pragma once

#include "base/buf.h"

#include <pthread.h>
#include <uv.h>

struct letter {
    void *subject;
    uint64_t number;
    unsigned kind;
    size_t byte_count; /* of what follows it */
};

struct mailbox {
    struct buf gathered; /* the sender's */
    pthread_mutex_t mutex;
    struct buf posted;
    struct buf taken; /* this and the rest are the receiver's */
    uv_async_t bell;
    void (*read)(struct letter letter, struct slice bytes);
};

/* `read` runs on `loop`, and its bytes are lent. Call these two while no other thread uses that loop or the
 * mailbox. It must stay in place until the loop has run dry. */
void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop, void (*read)(struct letter, struct slice));
void mailbox_close(struct mailbox *mailbox);

void mailbox_add(struct mailbox *mailbox, struct letter letter, struct slice bytes);
void mailbox_post(struct mailbox *mailbox);
/* Reads what has been posted, without waiting for the loop to do so. */
void mailbox_collect(struct mailbox *mailbox);
