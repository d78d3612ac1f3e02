/* What every part of a server is given: its id, the time, the timeouts, and the way out to the host.
 * Whoever drives the server owns it and sets the time. Parts change it only through raft_fail. */
#pragma once

#include "raft/message.h"

#define NEVER UINT64_MAX

struct raft_context {
    uint64_t id;
    uint64_t now_ms;
    uint32_t election_timeout_ms, heartbeat_ms;
    uint32_t catch_up_timeout_ms; /* how long a follower's catching up may go without progress */
    bool failed;

    void *arg;
    /* The message is `head` followed by `body`. Both are lent. */
    void (*send)(void *arg, uint64_t peer_id, enum peer_port port, struct slice head, struct slice body);
    void (*submit)(void *arg, struct store_job *job);
    void (*fail)(void *arg, const char *why);
};

/* Stops the server. Only the first cause is reported. */
void raft_fail(struct raft_context *context, const char *format, ...) PRINTF_LIKE(2, 3);
/* Paces a warning about something that lasts. When it is true, it moves `*remind_ms` on. */
bool raft_reminder_is_due(const struct raft_context *context, uint64_t *remind_ms);

/* For the bulk queue. Jobs on the log go through raft/storage.h. */
static inline void raft_submit(const struct raft_context *context, struct store_job job)
{
    context->submit(context->arg, store_job_new(job));
}
