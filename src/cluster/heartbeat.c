#include "cluster/heartbeat.h"

struct heartbeat {
    struct heartbeat_sources from;
    const struct raft_parts *raft;
    uint64_t due_ms;
};

struct heartbeat *heartbeat_new(struct heartbeat_sources sources)
{
    return MUST_NEW(struct heartbeat, sources, .raft = consensus_parts(sources.consensus));
}

uint64_t heartbeat_due_ms(const struct heartbeat *heartbeat)
{
    return heartbeat->due_ms;
}

void heartbeat_hurry(struct heartbeat *heartbeat)
{
    heartbeat->due_ms = 0;
}

void heartbeat_want_version(struct heartbeat *heartbeat, enum version version)
{
    struct statuses *statuses = heartbeat->from.statuses;
    if (version > statuses->own_wanted_version && version <= statuses->own_version) {
        statuses->own_wanted_version = version;
        heartbeat_hurry(heartbeat);
    }
}

struct peer_status heartbeat_own_status(const struct heartbeat *heartbeat)
{
    const struct raft_parts *raft = heartbeat->raft;
    const struct heartbeat_sources *from = &heartbeat->from;
    struct peer_status status = {.phase = storage_durable_phase(raft->storage),
                                 .leads = election_leads(raft->election),
                                 .disk_stalled = storage_is_stalled(raft->storage),
                                 .snapshotting = snapshotter_is_busy(from->snapshotter),
                                 .knows_ensemble_id = raft->hard_state->ensemble_id != 0,
                                 .term = raft->hard_state->term,
                                 .seed = from->seed->rank,
                                 .zxid_floor = from->seed->zxid_floor,
                                 .applied = from->machine->applied,
                                 .digest = machine_digest(from->machine).digest,
                                 .zxid = state_zxid(from->machine->state),
                                 .clients = from->statuses->own_clients,
                                 .version = from->statuses->own_version,
                                 .wanted_version = from->statuses->own_wanted_version,
                                 .role = view_role(raft),
                                 .serving = from->statuses->own_serving,
                                 .drain = from->statuses->own_drain,
                                 .leader_id = election_leader(raft->election),
                                 .applied_term = raft_log_term(raft->log, from->machine->applied),
                                 .seed_voter = from->seed->voter,
                                 .tree_bytes_max = from->statuses->own_tree_bytes_max};
    server_lines_describe(from->lines, &status);
    return status;
}

void heartbeat_send_status(struct heartbeat *heartbeat)
{
    struct peer_status status = heartbeat_own_status(heartbeat);
    struct buf origins = {0};
    struct buf bytes = {0};
    divergence_put_origins(heartbeat->from.divergence, &origins);
    status.origins = buf_slice(&origins);
    PEERS_EACH (peer, heartbeat->raft->peers) {
        divergence_tell(heartbeat->from.divergence, peer, &status);
        status.lines = server_lines_for(heartbeat->from.lines, peer);
        bytes.len = 0;
        peer_status_encode(&status, &bytes);
        peers_send(heartbeat->raft->peers, peer->id,
                   (struct message){MESSAGE_STATUS, .status = buf_slice(&bytes)});
    }
    buf_free(&bytes);
    buf_free(&origins);
}

void heartbeat_advance(struct heartbeat *heartbeat)
{
    const struct raft_context *context = heartbeat->raft->context;
    bool is_due = context->now_ms >= heartbeat->due_ms;
    consensus_advance(heartbeat->from.consensus, is_due);
    if (is_due) {
        heartbeat->due_ms = context->now_ms + context->heartbeat_ms;
        heartbeat_send_status(heartbeat);
    }
}

bool heartbeat_hear_status(struct heartbeat *heartbeat, const struct peer *peer, struct peer_status status)
{
    bool is_first = !peer->heard;
    struct raft_status for_raft = {status.phase, status.term, status.leads, status.disk_stalled};
    heartbeat->from.statuses->by_slot[peer->slot] = status;
    consensus_hear_status(heartbeat->from.consensus, peer, for_raft);
    heartbeat_want_version(heartbeat, status.wanted_version);
    bool we_differ = divergence_hear_status(heartbeat->from.divergence, peer);
    heartbeat->from.statuses->by_slot[peer->slot].origins = SLICE_NULL;
    heartbeat->from.statuses->by_slot[peer->slot].lines = SLICE_NULL;
    server_lines_hear(heartbeat->from.lines, peer, &status);
    divergence_tell(heartbeat->from.divergence, peer, &status);
    if (is_first && status.disputed != 0) {
        heartbeat_hurry(heartbeat); /* It should hear of that before it can campaign. */
    }
    return we_differ;
}
