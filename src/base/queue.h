/* Bytes added at the back, through `buf`, and taken from the front. A zeroed one is empty and ready. */
#pragma once

#include "base/buf.h"

struct queue {
    struct buf buf;
    size_t start;
};

static inline size_t queue_length(const struct queue *queue)
{
    return queue->buf.len - queue->start;
}

/* All that is queued, lent until the queue next changes. */
static inline struct slice queue_peek(const struct queue *queue)
{
    return slice_from(buf_slice(&queue->buf), queue->start);
}

static inline void queue_drop(struct queue *queue, size_t count)
{
    ASSERT(count <= queue_length(queue));
    queue->start += count;
    /* Moving the rest only when it is the smaller part keeps the cost per byte constant. */
    if (queue->start >= queue_length(queue)) {
        buf_drop_front(&queue->buf, queue->start);
        queue->start = 0;
    }
}

/* Moves up to `most` bytes from the front, and returns how many. */
static inline size_t queue_take(struct queue *queue, void *into, size_t most)
{
    size_t count = MIN(most, queue_length(queue));
    memcpy(into, queue_peek(queue).data, count);
    queue_drop(queue, count);
    return count;
}

static inline void queue_free(struct queue *queue)
{
    buf_free(&queue->buf);
    queue->start = 0;
}
