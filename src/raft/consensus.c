#include "raft/consensus.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

enum { STOP_WAIT_MS = 1000 };

struct consensus {
    struct raft_parts parts;
    struct consensus_listener listener;
    uint64_t leaders_term;
    uint64_t stop_by_ms; /* 0 until consensus_stop */
    uint64_t stop_index; /* the last entry at that time */
    bool has_no_successor;
};

struct consensus *consensus_new(struct raft_context *context, struct storage *storage, uint64_t applied,
                                uint64_t random, struct consensus_listener listener)
{
    struct raft_parts raft = {context, storage, storage_log(storage),
                              .hard_state = storage_hard_state(storage)};
    raft.peers = peers_new(context, storage);
    raft.engine = engine_new(context, storage, raft.peers, applied);
    raft.election = election_new(context, storage, raft.peers, raft.engine, random);
    raft.proposals = proposals_new(context, storage, raft.engine);
    raft.read_index = read_index_new(context, storage, raft.peers, random);
    raft.sender = snapshot_sender_new(context, storage, raft.peers);
    raft.receiver = snapshot_receiver_new(context, storage, raft.peers, raft.engine);
    raft.replication = replication_new(context, storage, raft.peers, raft.sender);
    raft.transfer = leadership_transfer_new(context, raft.log, raft.peers, raft.engine, raft.replication);
    return MUST_NEW(struct consensus, raft, .listener = listener);
}

void consensus_free(struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    free(raft->transfer);
    replication_free(raft->replication);
    free(raft->receiver);
    free(raft->sender);
    read_index_free(raft->read_index);
    proposals_free(raft->proposals);
    free(raft->election);
    engine_free(raft->engine);
    peers_free(raft->peers);
    storage_free(raft->storage);
    free(consensus);
}

const struct raft_parts *consensus_parts(const struct consensus *consensus)
{
    return &consensus->parts;
}

static void change_leader(struct consensus *consensus, uint64_t leader)
{
    const struct raft_parts *raft = &consensus->parts;
    uint64_t former = election_leader(raft->election);
    if (leader == former) {
        return;
    }
    consensus->leaders_term = raft->hard_state->term;
    election_leader_changed(raft->election, leader);
    leadership_transfer_end(raft->transfer);
    PEERS_EACH (peer, raft->peers) {
        replication_restart(raft->replication, peer);
    }
    proposals_leader_changed(raft->proposals, election_leads(raft->election));
    read_index_leader_changed(raft->read_index);
    consensus->listener.leader_changed(consensus->listener.arg, former);
}

/* Call after anything that steps the engine. The parts so hear of a new leader between steps, never in one.
 */
static void follow_engine(struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    uint64_t leader = engine_leader(raft->engine);
    if (leader != election_leader(raft->election) || raft->hard_state->term != consensus->leaders_term) {
        change_leader(consensus, NO_SERVER);
        change_leader(consensus, leader);
    }
}

const struct peer *consensus_link_changed(struct consensus *consensus, uint64_t id, enum peer_port port,
                                          bool up)
{
    const struct raft_parts *raft = &consensus->parts;
    if (!up && peers_answers(raft->peers, id)) {
        log_warn("lost the link to server %" PRIu64, id);
    }
    const struct peer *peer = peers_set_link(raft->peers, id, port, up);
    if (peer && port == PEER_PORT_QUORUM) {
        replication_restart(raft->replication, peer);
    } else if (peer) {
        read_index_link_changed(raft->read_index, peer);
    }
    if (!up && id == election_leader(raft->election)) {
        election_lost_leader(raft->election);
    }
    return peer;
}

void consensus_hear_status(struct consensus *consensus, const struct peer *peer, struct raft_status status)
{
    peers_set_status(consensus->parts.peers, peer, status);
    election_hear_status(consensus->parts.election, peer);
}

/* Gives a message to the parts that run outside libraft. Returns whether libraft needs it too. */
static bool route(struct consensus *consensus, const struct peer *peer, const struct message *message)
{
    const struct raft_parts *raft = &consensus->parts;
    bool leads = election_leads(raft->election);
    bool same_term = message->term == raft->hard_state->term;
    const struct entry_id *commit = &message->commit;
    switch (message->type) {
    case MESSAGE_APPEND_RESULT:
        if (leads && same_term) {
            replication_hear_result(raft->replication, peer, &message->append_result);
        }
        return true;
    case MESSAGE_COMMIT:
        if (same_term && commit->term != 0 && raft_log_term(raft->log, commit->index) == commit->term) {
            engine_commit(raft->engine, commit->index);
        }
        return false;
    case MESSAGE_SNAPSHOT:
        snapshot_receiver_hear_chunk(raft->receiver, peer->id, message);
        return false;
    case MESSAGE_SNAPSHOT_RESULT:
        if (same_term) {
            snapshot_sender_hear_result(raft->sender, peer, &message->snapshot_result);
        }
        return false;
    case MESSAGE_READ_INDEX:
    case MESSAGE_READ_INDEX_RESULT:
    case MESSAGE_HEARTBEAT_ROUND:
    case MESSAGE_HEARTBEAT_ROUND_RESULT:
        if (message->type != MESSAGE_READ_INDEX || (leads && replication_serves(raft->replication, peer))) {
            read_index_receive(raft->read_index, peer, message);
        }
        return false;
    default:
        return message->type != MESSAGE_TIMEOUT_NOW || consensus->stop_by_ms == 0;
    }
}

bool consensus_receive(struct consensus *consensus, const struct peer *peer, const struct message *message)
{
    const struct raft_parts *raft = &consensus->parts;
    enum engine_news news = ENGINE_NO_NEWS;
    follow_engine(consensus);
    if (message->type == MESSAGE_APPEND) {
        news = engine_receive_append(raft->engine, peer->id, message);
    } else if (route(consensus, peer, message)) {
        news = engine_receive(raft->engine, peer->id, message, election_leader_is_gone(raft->election));
    }
    follow_engine(consensus);
    if (news == ENGINE_HEARD_LEADER) {
        election_heard_leader(raft->election);
    } else if (news == ENGINE_ELECTION_UNDER_WAY) {
        election_postpone(raft->election);
    }
    return news != ENGINE_MALFORMED;
}

void consensus_job_done(struct consensus *consensus, struct store_job *job)
{
    const struct raft_parts *raft = &consensus->parts;
    if (store_job_queue(job) == STORE_QUEUE_LOG) {
        storage_job_done(raft->storage, job);
        if (!storage_is_saving(raft->storage)) {
            peers_send_held(raft->peers);
        }
    } else if (job->done) {
        engine_persisted(raft->engine); /* libraft must not learn of a snapshot beyond what it has stored. */
        job->done(job->arg, job);
        follow_engine(consensus);
    } else if (job->error) {
        log_warn("%s", job->error->text);
    }
}

void consensus_advance(struct consensus *consensus, bool heartbeat_is_due)
{
    const struct raft_parts *raft = &consensus->parts;
    election_note_turn(raft->election);
    engine_persisted(raft->engine); /* Once for all the appends that shared a sync. */
    follow_engine(consensus);
    if (heartbeat_is_due && election_leads(raft->election)) {
        engine_check_quorum(raft->engine);
        replication_heartbeat(raft->replication);
        follow_engine(consensus);
    }
}

bool consensus_leads_with_all_applied(const struct consensus *consensus, uint64_t applied)
{
    return election_leads(consensus->parts.election) &&
           applied >= proposals_first_index(consensus->parts.proposals);
}

void consensus_applied(struct consensus *consensus, uint64_t applied)
{
    const struct raft_parts *raft = &consensus->parts;
    bool knows_commit_index = consensus_leads_with_all_applied(consensus, applied);
    storage_note_applied(raft->storage, applied);
    read_index_run(raft->read_index, applied, knows_commit_index ? engine_commit_index(raft->engine) : 0);
}

static bool transfer_if_unfit(struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    bool stopping = consensus->stop_by_ms != 0;
    return (stopping || storage_is_stalled(raft->storage)) &&
           leadership_transfer_begin(raft->transfer, raft_log_configuration(raft->log), stopping,
                                     stopping ? "this server is stopping"
                                              : "this server's disk is full or hangs");
}

uint64_t consensus_flush(struct consensus *consensus, uint64_t applied, const struct configuration *others)
{
    const struct raft_parts *raft = &consensus->parts;
    bool stopping = consensus->stop_by_ms != 0;
    follow_engine(consensus);
    snapshot_receiver_run(raft->receiver);
    /* A successor cannot catch up with a log that keeps growing. */
    bool transferring = leadership_transfer_is_under_way(raft->transfer);
    proposals_run(raft->proposals, transferring);
    consensus_applied(consensus, applied);
    if (election_leads(raft->election)) {
        /* A sole voter leads before its term is durable. */
        if (!storage_is_saving(raft->storage)) {
            replication_run(raft->replication, engine_commit_index(raft->engine), others,
                            transferring || stopping);
        }
        (void)transfer_if_unfit(consensus);
        leadership_transfer_run(raft->transfer);
    }
    uint64_t election_due_ms = election_run(raft->election, !stopping);
    follow_engine(consensus);
    uint64_t storage_due_ms = storage_run(raft->storage);
    return MIN(election_due_ms, storage_due_ms);
}

bool consensus_awaits_commit(const struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    return election_leads(raft->election) ? engine_commit_index(raft->engine) < raft->log->last
                                          : storage_is_syncing(raft->storage);
}

void consensus_stop(struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    follow_engine(consensus);
    if (consensus->stop_by_ms == 0) {
        consensus->stop_by_ms = raft->context->now_ms + STOP_WAIT_MS;
        consensus->stop_index = raft->log->last;
    }
    consensus->has_no_successor = election_leads(raft->election) && !transfer_if_unfit(consensus);
}

bool consensus_has_stopped(const struct consensus *consensus)
{
    const struct raft_parts *raft = &consensus->parts;
    /* The successor may need our vote, which leaves once it is durable. */
    bool transferred =
        (!election_leads(raft->election) || consensus->has_no_successor) && !storage_is_saving(raft->storage);
    /* Tools that read a stopped server's folder should find all that it had received. */
    bool stored = raft->log->durable >= MIN(consensus->stop_index, raft->log->last);
    return consensus->stop_by_ms != 0 &&
           ((transferred && stored) || raft->context->now_ms >= consensus->stop_by_ms);
}
