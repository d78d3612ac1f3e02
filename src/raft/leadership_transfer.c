#include "raft/leadership_transfer.h"

#include "base/log.h"

#include <inttypes.h>

struct leadership_transfer {
    const struct raft_context *context;
    const struct raft_log *log;
    const struct peers *peers;
    struct engine *engine;
    const struct replication *replication;
    uint64_t successor; /* NO_SERVER unless one is under way */
    uint64_t deadline_ms, retry_ms;
};

struct leadership_transfer *leadership_transfer_new(const struct raft_context *context,
                                                    const struct raft_log *log, const struct peers *peers,
                                                    struct engine *engine,
                                                    const struct replication *replication)
{
    return MUST_NEW(struct leadership_transfer, context, log, peers, engine, replication,
                    .successor = NO_SERVER);
}

static const struct peer *best_successor(const struct leadership_transfer *transfer,
                                         const struct configuration *among)
{
    const struct peer *best = NULL;
    CONFIGURATION_EACH (member, among) {
        const struct peer *peer = peers_find(transfer->peers, member->id);
        bool able = peer && member->votes &&
                    configuration_votes(raft_log_configuration(transfer->log), peer->id) &&
                    peers_answers(transfer->peers, peer->id) && peer->status.phase == PHASE_MEMBER &&
                    !peer->status.disk_stalled;
        if (able && (best == NULL || replication_match_index(transfer->replication, peer) >=
                                         replication_match_index(transfer->replication, best))) {
            best = peer;
        }
    }
    return best;
}

bool leadership_transfer_begin(struct leadership_transfer *transfer, const struct configuration *among,
                               bool urgent, const char *why)
{
    const struct raft_context *context = transfer->context;
    bool may_begin = transfer->successor == NO_SERVER && (urgent || context->now_ms >= transfer->retry_ms);
    const struct peer *successor = may_begin ? best_successor(transfer, among) : NULL;
    if (successor) {
        log_info("transferring leadership to server %" PRIu64 ": %s", successor->id, why);
        transfer->successor = successor->id;
        transfer->deadline_ms = context->now_ms + context->election_timeout_ms;
        transfer->retry_ms = transfer->deadline_ms + context->election_timeout_ms;
    }
    return leadership_transfer_is_under_way(transfer);
}

bool leadership_transfer_is_under_way(const struct leadership_transfer *transfer)
{
    return transfer->successor != NO_SERVER;
}

void leadership_transfer_end(struct leadership_transfer *transfer)
{
    transfer->successor = NO_SERVER;
}

void leadership_transfer_run(struct leadership_transfer *transfer)
{
    if (transfer->successor == NO_SERVER) {
        return;
    }
    if (transfer->context->now_ms < transfer->deadline_ms &&
        peers_answers(transfer->peers, transfer->successor)) {
        engine_transfer_leadership(transfer->engine, transfer->successor);
    } else {
        log_warn("server %" PRIu64 " did not take over", transfer->successor);
        leadership_transfer_end(transfer);
    }
}
