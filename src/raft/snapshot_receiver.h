/* Receiving the leader's snapshot. Each chunk goes to disk, and to the application, as it comes. */
#pragma once

#include "raft/engine.h"

/* The application builds a new state machine from the chunks, beside the one in use. */
struct snapshot_restorer {
    void *arg;
    void (*begin)(void *arg);
    /* With the last chunk it fills in `snapshot`. ENOTSUP stops the server. */
    int (*feed)(void *arg, const struct snapshot_chunk *chunk, struct snapshot_metadata *snapshot,
                struct error *err);
    /* The snapshot, of this size, has replaced the log, and the new state machine must now be used. */
    void (*install)(void *arg, uint64_t bytes);
    /* It follows every `begin`. */
    void (*end)(void *arg);
};

/* The caller frees it. */
struct snapshot_receiver *snapshot_receiver_new(struct raft_context *context, const struct storage *storage,
                                                struct peers *peers, struct engine *engine);
void snapshot_receiver_listen(struct snapshot_receiver *receiver, struct snapshot_restorer restorer);
bool snapshot_receiver_is_active(const struct snapshot_receiver *receiver);
void snapshot_receiver_hear_chunk(struct snapshot_receiver *receiver, uint64_t from,
                                  const struct message *message);
void snapshot_receiver_run(struct snapshot_receiver *receiver);
