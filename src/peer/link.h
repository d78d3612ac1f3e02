/* One connection between two servers: a greeting each way, then length-prefixed messages.
 * An empty message only shows that the sender is alive. */
#pragma once

#include "base/queue.h"
#include "cluster/message.h"
#include "net/net.h"

struct greeting {
    enum peer_channel channel;
    uint64_t from, to;
    uint64_t ensemble_id; /* the sender's; 0 if it knows of none yet */
};

struct link;

/* After `failed`, or a false from the others, the link does nothing more until its owner frees it. */
struct link_handlers {
    bool (*greeted)(struct link *link, struct greeting greeting);
    bool (*received)(struct link *link, struct slice message);
    void (*failed)(struct link *link, const char *why);
};

struct link {
    struct list_link place; /* the owner's, as are the next four */
    void *owner;
    uint64_t peer_id;
    bool up;
    enum peer_channel channel;

    const struct link_handlers *handlers;
    uv_loop_t *loop;
    struct net_stream *stream;
    bool dialed, connected, greeted, dead;
    uint64_t heard_ms, spoke_ms;
    struct queue input;
    struct buf output;
};

/* The caller gives it a stream, with link_stream_handlers and the link as their argument. */
struct link *link_new(uv_loop_t *loop, const struct link_handlers *handlers, void *owner,
                      enum peer_channel channel);
extern const struct net_handlers link_stream_handlers;
/* Not from inside one of its handlers. */
void link_free(struct link *link);

/* These only gather. link_flush writes. */
void link_greet(struct link *link, struct greeting greeting);
void link_send(struct link *link, struct slice message);
void link_flush(struct link *link);
