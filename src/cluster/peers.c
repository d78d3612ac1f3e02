/* The other servers: who is linked, what each last said of itself, and sending to them. */
#include "cluster/internal.h"

/* Past this, messages are dropped as the network might drop them. */
#define HELD_BYTES_MAX (256 * KIB)

struct peer *peer_find(const struct cluster *cluster, uint64_t id)
{
    for (size_t i = 0; i < cluster->peer_count; i++) {
        if (cluster->peers[i].id == id) {
            return (struct peer *)&cluster->peers[i];
        }
    }
    return NULL;
}

static bool is_forgettable(const struct peer *peer)
{
    return !peer->linked[CHANNEL_CONTROL] && !peer->linked[CHANNEL_DATA] && !peer->feed.window.loading;
}

struct peer *peer_add(struct cluster *cluster, uint64_t id)
{
    size_t at = 0;
    while (at < cluster->peer_count &&
           (cluster->peer_count < PEERS_MAX || !is_forgettable(&cluster->peers[at]))) {
        at++;
    }
    if (at == PEERS_MAX) {
        return NULL;
    }
    cluster->peer_count = MAX(cluster->peer_count, at + 1);
    disk_close_window(&cluster->peers[at].feed.window);
    cluster->peers[at] = (struct peer){.id = id};
    return &cluster->peers[at];
}

bool peer_answers(const struct cluster *cluster, uint64_t id)
{
    const struct peer *peer = peer_find(cluster, id);
    return id == own_id(cluster) || (is_linked(peer) && peer->heard);
}

static void encode(const struct cluster *cluster, struct message *message, struct buf *out)
{
    message->ensemble_id = cluster->meta.ensemble_id;
    message->founders_hash = cluster->meta.founders_hash;
    message_encode(message, out);
}

static void send_bytes(struct cluster *cluster, uint64_t id, enum peer_channel channel, struct slice bytes)
{
    const struct peer *peer = peer_find(cluster, id);
    if (peer && peer->linked[channel] && !cluster->failed) {
        cluster->host.send(cluster->host.arg, id, channel, bytes);
    }
}

void peer_send(struct cluster *cluster, uint64_t id, struct message message)
{
    cluster->outgoing.len = 0;
    encode(cluster, &message, &cluster->outgoing);
    send_bytes(cluster, id, message_channel(message.type), buf_slice(&cluster->outgoing));
}

void peer_send_after_meta(struct cluster *cluster, uint64_t id, struct message message)
{
    if (cluster->meta_writes == 0) {
        peer_send(cluster, id, message);
    } else if (cluster->held.len < HELD_BYTES_MAX) {
        buf_put_u64(&cluster->held, id);
        buf_put_u8(&cluster->held, (uint8_t)message_channel(message.type));
        size_t start = buf_begin_sized(&cluster->held);
        encode(cluster, &message, &cluster->held);
        buf_end_sized(&cluster->held, start);
    }
}

void peers_meta_saved(struct cluster *cluster)
{
    if (cluster->told_phase != cluster->meta.phase) {
        cluster->told_phase = cluster->meta.phase;
        peers_send_status(cluster);
    }
    for (struct reader in = reader_of(buf_slice(&cluster->held)); in.left > 0;) {
        uint64_t id = reader_u64(&in);
        enum peer_channel channel = reader_u8(&in);
        send_bytes(cluster, id, channel, reader_sized(&in));
    }
    buf_free(&cluster->held);
}

struct peer_status own_status(const struct cluster *cluster)
{
    return (struct peer_status){.phase = cluster->told_phase,
                                .leads = is_leader(cluster),
                                .disk_stalled = disk_stalled(cluster),
                                .snapshotting = cluster->snapshotter.index != 0,
                                .founded = cluster->meta.ensemble_id != 0,
                                .term = cluster->meta.term,
                                .configured_hash = cluster->meta.configured_hash,
                                .seed = cluster->founding.seed.rank,
                                .zxid_floor = cluster->founding.seed.zxid_floor,
                                .applied = cluster->machine->applied,
                                .digest = state_digest(cluster->machine->state),
                                .zxid = state_zxid(cluster->machine->state),
                                .clients = cluster->clients,
                                .version = cluster->options.version,
                                .wanted_version = cluster->upgrade.wanted,
                                .role = cluster_role(cluster),
                                .serving = cluster->serving,
                                .leader_id = cluster->leader,
                                .applied_term = journal_term(&cluster->journal, cluster->machine->applied),
                                .seed_voter = cluster->founding.seed.voter};
}

void peers_send_status(struct cluster *cluster)
{
    struct peer_status status = own_status(cluster);
    for (size_t i = 0; i < cluster->peer_count; i++) {
        status.disputed = cluster->peers[i].history.disputed;
        status.outvoted = divergence_outvotes(cluster, &cluster->peers[i]);
        cluster->scratch.len = 0;
        peer_status_encode(&status, &cluster->scratch);
        peer_send(cluster, cluster->peers[i].id,
                  (struct message){MESSAGE_STATUS, .body = buf_slice(&cluster->scratch)});
    }
}

void peers_hear_status(struct cluster *cluster, struct peer *peer, const struct peer_status *status)
{
    bool is_first = !peer->heard;
    peer->status = *status;
    peer->heard = true;
    peer->heard_ms = cluster->now_ms;
    divergence_hear_status(cluster, peer);
    if (is_first && peer->history.disputed != 0) {
        cluster->heartbeat_ms = 0; /* It should hear of that before it can campaign. */
    }
    if (peer->id != cluster->leader || peer->history.differs || status->term < cluster->meta.term) {
        return;
    }
    if (status->leads && status->term == cluster->meta.term && is_linked(peer)) {
        election_heard_leader(cluster);
    } else if (status->term == cluster->meta.term && cluster->election.leader_said_so) {
        election_lost_leader(cluster);
    }
    /* A status from before it won can arrive after its first append, which came on the other link. */
    cluster->election.leader_said_so |= status->leads;
}

void cluster_listen_to_monitoring(struct cluster *cluster, monitoring_receiver receive, void *arg)
{
    cluster->receive_monitoring = receive;
    cluster->monitoring_arg = arg;
}

bool cluster_send_monitoring(struct cluster *cluster, uint64_t peer_id, struct slice bytes)
{
    ASSERT(bytes.len <= MONITORING_BYTES_MAX && peer_id != own_id(cluster));
    bool understands = upgrade_is_known_to(cluster, peer_id, VERSION_2);
    if (understands) {
        peer_send(cluster, peer_id, (struct message){MESSAGE_MONITORING, .body = bytes});
    }
    return understands;
}

static bool differ(uint64_t ours, uint64_t theirs)
{
    return ours != 0 && theirs != 0 && ours != theirs;
}

uint64_t cluster_ensemble_id(const struct cluster *cluster)
{
    return cluster->meta.ensemble_id;
}

int cluster_check_peer_ensemble(const struct cluster *cluster, uint64_t ensemble_id, struct error *err)
{
    if (differ(cluster->meta.ensemble_id, ensemble_id)) {
        return error_invalid(err, "it belongs to ensemble %016" PRIx64 ", and this server to %016" PRIx64,
                             ensemble_id, cluster->meta.ensemble_id);
    }
    if (ensemble_id != 0 && ensemble_id == cluster->founding.seed.former_ensemble) {
        return error_invalid(err,
                             "it still belongs to the ensemble that this server's seed replaces; stop it, "
                             "and empty its data folders or run `paddock reseed` on it");
    }
    return 0;
}

int peers_check_ensemble(const struct cluster *cluster, const struct message *message, struct error *err)
{
    if (cluster_check_peer_ensemble(cluster, message->ensemble_id, err)) {
        return err->code;
    }
    if (differ(cluster->meta.founders_hash, message->founders_hash)) {
        return error_invalid(err, "it belongs to another ensemble, founded with other server lines");
    }
    return 0;
}
