/* The cluster's life, its turn, and the routing of what the host brings. */
#include "cluster/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEARTBEAT_MS_MAX = 100, STOP_WAIT_MS = 1000 };

struct cluster_options cluster_default_options(void)
{
    return (struct cluster_options){.version = VERSION_NEWEST,
                                    .election_timeout_ms = 750,
                                    .catch_up_timeout_ms = 20000,
                                    .snapshot_bytes_min = 64 * MIB,
                                    .snapshots_kept = 2,
                                    .snapshot_chunk_bytes = 256 * KIB};
}

static void read_clock(struct cluster *cluster)
{
    cluster->now_ms = MAX(cluster->now_ms, cluster->host.monotonic_us(cluster->host.arg) / 1000);
}

uint64_t cluster_random_id(struct cluster *cluster)
{
    uint64_t id;
    cluster->host.random(cluster->host.arg, &id, sizeof id);
    return id ? id : 1;
}

struct cluster *cluster_new(const struct cluster_options *options, const struct cluster_host *host,
                            struct recovered *recovered)
{
    ASSERT(options->snapshots_kept >= 2 && !recovered->half_reseeded);
    if (recovered->loss.code != 0) {
        log_error("%s. This server will not vote or serve until it has copied the data from the others",
                  recovered->loss.text);
        recovery_forget_history(recovered);
    }
    struct cluster *cluster = must_zalloc(sizeof *cluster);
    cluster->options = *options;
    cluster->host = *host;
    cluster->leader = NO_SERVER;
    cluster->meta = recovered->meta;
    cluster->machine = recovered->machine;
    cluster->journal = recovered->journal;
    cluster->committed = cluster->machine->applied;
    cluster->log_is_stale = recovered->log_is_stale;
    cluster->founding = (struct founding){.seed = recovered->seed, .quorum_since_ms = NEVER};
    cluster->lost_entries = recovered->loss.code != 0;
    cluster->marker =
        (struct marker){recovered->log_end, .behind_since_ms = recovered->log_end.segment ? 0 : NEVER};
    cluster->retention.kept = must_alloc(options->snapshots_kept * sizeof(uint64_t));
    snapshot_start_from(cluster, recovered->snapshot_bytes);
    retention_start_from(cluster, recovered->older_snapshots, recovered->older_snapshot_count);
    free(recovered->older_snapshots);
    cluster->snapshotter.log_bytes = recovered->replayed_bytes;
    cluster->random = cluster_random_id(cluster);
    cluster->forwarder.nonce = cluster_random_id(cluster);
    identity_adopt(cluster);
    *recovered = (struct recovered){0};
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    engine_free(cluster);
    forward_free(cluster);
    barrier_free(cluster);
    for (size_t i = 0; i < cluster->peer_count; i++) {
        disk_close_window(&cluster->peers[i].feed.window);
    }
    disk_free(cluster);
    checkpoint_free(&cluster->receiver.checkpoint);
    machine_free(cluster->machine);
    journal_free(&cluster->journal);
    buf_free(&cluster->proposals.entries);
    buf_free(&cluster->held);
    buf_free(&cluster->scratch);
    buf_free(&cluster->outgoing);
    free(cluster->retention.kept);
    free(cluster);
}

void cluster_listen(struct cluster *cluster, const struct cluster_listener *listener)
{
    cluster->listener = *listener;
}

void cluster_fail(struct cluster *cluster, const char *format, ...)
{
    char why[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    if (!cluster->failed) {
        cluster->failed = true;
        cluster->host.fail(cluster->host.arg, why);
    }
}

void cluster_start_over(struct cluster *cluster, const char *why)
{
    if (!cluster->failed) {
        cluster->failed = true;
        cluster->host.start_over(cluster->host.arg, why);
    }
}

void cluster_set_leader(struct cluster *cluster, uint64_t leader)
{
    uint64_t former = cluster->leader;
    if (leader == former) {
        return;
    }
    cluster->leader = leader;
    if (cluster->leading) {
        cluster->leading = false;
        cluster->listener.leading_changed(cluster->listener.machine.arg, false);
    }
    cluster->reconfig = (struct reconfig_driver){0};
    cluster->founding.seeding = SEEDING_IDLE;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        feed_restart(cluster, &cluster->peers[i]);
    }
    election_leader_changed(cluster, former);
    proposals_leader_changed(cluster);
    barrier_leader_changed(cluster);
    cluster->listener.barriers_lost(cluster->listener.machine.arg);
    forward_resend(cluster);
    if (former == own_id(cluster) || is_leader(cluster)) {
        cluster->heartbeat_ms = 0; /* Tell everyone in this turn. */
    }
    if (leader == NO_SERVER) {
        log_warn("server %" PRIu64 " no longer leads; looking for a leader", former);
    } else if (!is_leader(cluster)) {
        log_info("following server %" PRIu64 ", elected in term %" PRIu64, leader, cluster->meta.term);
    } else if (!cluster->options.standalone) {
        log_info("elected leader in term %" PRIu64, cluster->meta.term);
    }
}

static void start(struct cluster *cluster)
{
    read_clock(cluster);
    if (cluster->started) {
        return;
    }
    cluster->started = true;
    cluster->last_turn_ms = cluster->now_ms;
    cluster->founding.remind_ms = cluster->now_ms + 4 * (uint64_t)cluster->options.election_timeout_ms;
    election_init(cluster);
    bool takes_part = cluster->meta.phase != PHASE_EMPTY && !cluster->lost_entries;
    if (takes_part) {
        disk_save_meta(cluster);
    }
    if (cluster->log_is_stale) {
        disk_submit_simple(cluster, STORE_RESET_LOG, cluster->journal.last + 1);
    }
    apply_ensemble_changed(cluster);
    if (takes_part) {
        engine_start(cluster);
    }
}

void cluster_link_changed(struct cluster *cluster, uint64_t peer_id, enum peer_channel channel, bool up)
{
    ASSERT(peer_id != own_id(cluster) && peer_id <= INT64_MAX);
    start(cluster);
    struct peer *peer = peer_find(cluster, peer_id);
    peer = peer ? peer : peer_add(cluster, peer_id);
    if (peer == NULL || cluster->failed) {
        return;
    }
    if (!up && peer_answers(cluster, peer_id)) {
        log_warn("lost the link to server %" PRIu64, peer_id);
    }
    peer->linked[channel] = up;
    if (channel == CHANNEL_DATA) {
        feed_restart(cluster, peer);
    } else {
        peer->heard = false;
        peer->history = (struct peer_history){0};
        peers_send_status(cluster);
    }
    if (peer_id == cluster->leader && !up) {
        election_lost_leader(cluster);
    } else if (peer_id == cluster->leader && channel == CHANNEL_DATA) {
        forward_resend(cluster);
    }
}

/* False if the message is malformed. */
static bool route(struct cluster *cluster, struct peer *peer, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_APPEND:
        founding_adopt_ensemble(cluster, message);
        return engine_receive(cluster, peer->id, message);
    case MESSAGE_APPEND_RESULT:
        feed_hear_result(cluster, peer, message);
        return engine_receive(cluster, peer->id, message);
    case MESSAGE_COMMIT:
        feed_hear_commit(cluster, message);
        return true;
    case MESSAGE_FORWARD:
        feed_hear_forward(cluster, peer);
        proposals_accept(cluster, &peer->queued, (enum entry_kind)(uint8_t)message->number, message->body);
        return true;
    case MESSAGE_CHUNK:
        install_hear_chunk(cluster, peer, message);
        return true;
    case MESSAGE_CHUNK_RESULT:
        transfer_hear_result(cluster, peer, message);
        return true;
    case MESSAGE_BARRIER:
    case MESSAGE_BARRIER_PASSED:
    case MESSAGE_ROUND:
    case MESSAGE_ROUND_RESULT:
        barrier_receive(cluster, peer, message);
        return true;
    default:
        return engine_receive(cluster, peer->id, message);
    }
}

int cluster_receive(struct cluster *cluster, uint64_t peer_id, struct slice bytes, struct error *err)
{
    start(cluster);
    struct peer *peer = peer_find(cluster, peer_id);
    struct message message;
    struct peer_status status;
    if (peer == NULL) {
        return error_invalid(err, "more than %d servers are linked", PEERS_MAX);
    }
    if (message_decode(bytes, &message, err) || peers_check_ensemble(cluster, &message, err)) {
        return err->code;
    }
    if (cluster->failed) {
        return 0;
    }
    if (message.type == MESSAGE_STATUS) {
        if (!peer_status_decode(message.body, &status)) {
            return error_invalid(err, "its status is malformed");
        }
        peers_hear_status(cluster, peer, &status);
        founding_run(cluster); /* The leader's first append may be right behind. */
    } else if (message.type == MESSAGE_MONITORING) {
        if (cluster->receive_monitoring) {
            cluster->receive_monitoring(cluster->monitoring_arg, peer_id, message.body);
        }
    } else if (cluster->engine && !peer->history.differs && !route(cluster, peer, &message)) {
        return error_invalid(err, "its entries are malformed, or contradict what is committed");
    }
    return 0;
}

static void route_bulk_job(struct cluster *cluster, const struct store_job *job)
{
    if (job->kind == STORE_READ_CHUNK) {
        if (!backup_chunk_read(cluster, job) && !retention_chunk_read(cluster, job)) {
            (job->index == STORE_SEED ? seeding_chunk_read : transfer_chunk_read)(cluster, job);
        }
    } else if (job->kind == STORE_SAVE_MARK) {
        disk_mark_saved(cluster, job);
    } else if (job->kind == STORE_WRITE_CHUNK || job->kind == STORE_COMMIT_DRAFT ||
               job->kind == STORE_DROP_DRAFT) {
        (job->draft == STORE_DRAFT_OWN ? snapshot_job_done : install_job_done)(cluster, job);
    } else if (job->error) {
        log_warn("%s", job->error->text);
    }
}

void cluster_job_done(struct cluster *cluster, struct store_job *job)
{
    read_clock(cluster);
    if (!cluster->failed && store_job_lane(job) == STORE_LANE_LOG) {
        disk_job_done(cluster, job);
        return;
    }
    if (!cluster->failed) {
        engine_persisted(cluster);
        route_bulk_job(cluster, job);
    }
    store_job_free(job);
}

uint32_t cluster_heartbeat_ms(const struct cluster *cluster)
{
    return MIN(HEARTBEAT_MS_MAX, MAX(cluster->options.election_timeout_ms / 5, 1));
}

bool cluster_advance(struct cluster *cluster)
{
    start(cluster);
    if (cluster->failed) {
        return false;
    }
    if (cluster->now_ms - cluster->last_turn_ms > 3 * (uint64_t)cluster_heartbeat_ms(cluster)) {
        election_stalled(cluster); /* The silence was our own. */
    }
    cluster->last_turn_ms = cluster->now_ms;
    engine_persisted(cluster); /* Once for all the appends that shared a sync. */
    if (cluster->now_ms >= cluster->heartbeat_ms) {
        cluster->heartbeat_ms = cluster->now_ms + cluster_heartbeat_ms(cluster);
        if (is_leader(cluster)) {
            engine_check_quorum(cluster);
            feed_heartbeat(cluster);
        }
        peers_send_status(cluster);
    }
    return cluster_resume(cluster);
}

bool cluster_resume(struct cluster *cluster)
{
    if (apply_committed(cluster)) {
        return true;
    }
    founding_run(cluster);
    barrier_run(cluster);
    return false;
}

uint64_t cluster_flush(struct cluster *cluster)
{
    if (cluster->failed) {
        return NEVER;
    }
    install_run(cluster);
    seeding_run(cluster);
    upgrade_run(cluster);
    reconfig_run(cluster);
    forward_run(cluster);
    proposals_run(cluster);
    barrier_run(cluster);
    uint64_t feed_due_ms = feed_run(cluster);
    election_run(cluster);
    bool busy = snapshot_run(cluster) || apply_has_work(cluster);
    uint64_t disk_due_ms = disk_run(cluster);
    uint64_t due_ms =
        MIN(MIN(cluster->heartbeat_ms, cluster->election.campaign_ms), MIN(feed_due_ms, disk_due_ms));
    return busy || due_ms <= cluster->now_ms ? 0 : due_ms - cluster->now_ms;
}

bool cluster_awaits_commit(const struct cluster *cluster)
{
    bool awaited = is_leader(cluster) ? cluster->committed < cluster->journal.last
                                      : cluster->log_jobs > 0 && list_empty(&cluster->unhurried);
    return awaited || !list_empty(&cluster->forwarder.batches);
}

void cluster_stop(struct cluster *cluster)
{
    start(cluster);
    if (cluster->stop_by_ms == 0) {
        cluster->stop_by_ms = cluster->now_ms + STOP_WAIT_MS;
        cluster->stop_index = cluster->journal.last;
    }
    cluster->has_no_successor = is_leader(cluster) && !election_hand_over(cluster, current_roster(cluster),
                                                                          "this server is stopping");
}

bool cluster_stopped(const struct cluster *cluster)
{
    /* The successor may need our vote, which leaves once it is durable. */
    bool handed_over = (!is_leader(cluster) || cluster->has_no_successor) && cluster->meta_writes == 0;
    /* Tools that read a stopped server's folder should find all that it had received. */
    bool stored = cluster->journal.durable >= MIN(cluster->stop_index, cluster->journal.last);
    return cluster->failed ||
           (cluster->stop_by_ms != 0 && ((handed_over && stored) || cluster->now_ms >= cluster->stop_by_ms));
}
