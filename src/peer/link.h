/* One connection between two servers: perhaps a SASL login, a greeting each way, then length-prefixed
 * messages. An empty message only shows that the sender is alive. */
#pragma once

#include "base/queue.h"
#include "net/net.h"
#include "peer/link_sasl.h"
#include "raft/message.h"

struct greeting {
    enum peer_port peer_port;
    uint64_t from, to;
    uint64_t ensemble_id; /* the sender's; 0 if it knows of none yet */
};

struct link;

/* After `failed`, or a false from the others, the link does nothing more until its owner closes it. */
struct link_handlers {
    bool (*greeted)(struct link *link, struct greeting greeting);
    bool (*received)(struct link *link, struct slice message);
    void (*failed)(struct link *link, const char *why);
};

/* Part of its owner's struct. The owner sets the first four fields and the first `heard_ms`, may set `dead`,
 * and otherwise only reads it. */
struct link {
    const struct link_handlers *handlers;
    uv_loop_t *loop;
    struct net_stream *stream; /* with link_stream_handlers, and the link as their argument */
    struct link_sasl *sasl;
    bool connected, greeted, dead;
    uint64_t heard_ms, spoke_ms;
    struct queue input;
    struct buf output;
};

extern const struct net_handlers link_stream_handlers;

/* Not from inside one of its handlers. */
void link_close(struct link *link);

static inline void link_fail(struct link *link, const char *why)
{
    if (!link->dead) {
        link->dead = true;
        link->handlers->failed(link, why);
    }
}

/* These only gather. link_flush writes, once any login is done. */
void link_greet(struct link *link, struct greeting greeting);
void link_send(struct link *link, struct slice head, struct slice body);
void link_flush(struct link *link);
