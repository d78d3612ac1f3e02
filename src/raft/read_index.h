/* Raft's ReadIndex, for any server. The leader notes its commit index and confirms by a heartbeat round that
 * it still leads. The request is done when the server that made it has applied that index. No clock is
 * trusted, since a successor can be elected at any time. */
#pragma once

#include "raft/peers.h"

/* The application's name for a request. */
struct read_index_id {
    uint64_t serial, sent_ms;
};

struct read_index_listener {
    void *arg;
    /* On the leader, once it has applied all that the sender had. It may answer the request's payload. */
    void (*reached_leader)(void *arg, struct slice payload, struct buf *answer);
    void (*done)(void *arg, struct read_index_id id, struct slice answer);
};

/* `nonce` is random, so that an answer to an earlier process is not taken for ours. */
struct read_index *read_index_new(const struct raft_context *context, const struct storage *storage,
                                  struct peers *peers, uint64_t nonce);
void read_index_free(struct read_index *reads);
void read_index_listen(struct read_index *reads, struct read_index_listener listener);

/* It may be lost, and a later one stands for all before it. `applied` is this server's last applied index. */
void read_index_request(struct read_index *reads, uint64_t leader, uint64_t applied, struct read_index_id id,
                        struct slice payload);
/* Answers to the requests so far will be ignored. */
void read_index_forget(struct read_index *reads);
/* A request, on the leader; or a result, a heartbeat round, or its result. */
void read_index_receive(struct read_index *reads, const struct peer *peer, const struct message *message);
/* The requests that this server holds as the leader, its own among them. */
size_t read_index_pending(const struct read_index *reads);
void read_index_link_changed(struct read_index *reads, const struct peer *peer);
void read_index_leader_changed(struct read_index *reads);
/* `commit_index` is 0 unless this server leads and has applied its no-op. */
void read_index_run(struct read_index *reads, uint64_t applied, uint64_t commit_index);
