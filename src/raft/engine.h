/* libraft, which decides what is safe: who leads, which entries match, and what is committed. The engine
 * carries out its updates by storing and sending. Any call may change the leader or the commit index. */
#pragma once

#include "raft/peers.h"

/* All up to `commit_index` is known to be committed. It does nothing until engine_start. */
struct engine *engine_new(struct raft_context *context, struct storage *storage, struct peers *peers,
                          uint64_t commit_index);
void engine_free(struct engine *engine);
/* Once the server has left PHASE_EMPTY. */
void engine_start(struct engine *engine);
bool engine_is_started(const struct engine *engine);

/* Of the current term; NO_SERVER if it is not known. Other modules go by election_leader. */
uint64_t engine_leader(const struct engine *engine);
void engine_forget_leader(struct engine *engine);
uint64_t engine_commit_index(const struct engine *engine);
void engine_commit(struct engine *engine, uint64_t index);

enum engine_news {
    ENGINE_NO_NEWS,
    ENGINE_HEARD_LEADER,
    ENGINE_ELECTION_UNDER_WAY, /* it has granted a vote, or was told to campaign */
    ENGINE_MALFORMED,
};

enum engine_news engine_receive_append(struct engine *engine, uint64_t from, const struct message *message);
/* A vote, its result, a TimeoutNow, or an append's result. */
enum engine_news engine_receive(struct engine *engine, uint64_t from, const struct message *message,
                                bool leader_is_gone);
/* Tells libraft how far the log is durable. */
void engine_persisted(struct engine *engine);
/* False if it must wait for the disk. */
bool engine_campaign(struct engine *engine);

/* On the leader. Sets the entries' indexes and holds references of its own. False if it takes none now. */
bool engine_submit(struct engine *engine, const struct store_entries *entries);
void engine_check_quorum(struct engine *engine);
void engine_transfer_leadership(struct engine *engine, uint64_t successor);

/* Our own snapshot is durable. */
void engine_snapshot_taken(struct engine *engine, uint64_t index);
/* The leader's is durable. Returns whether it has replaced the log. */
bool engine_install(struct engine *engine, uint64_t from, uint64_t term,
                    const struct snapshot_metadata *snapshot);
