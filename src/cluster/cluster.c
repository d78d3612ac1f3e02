/* Makes the parts, routes to them what the host brings, and runs them in order. None of them calls back here
 * but through a listener. */
#include "cluster/cluster.h"

#include "base/log.h"
#include "cluster/applier.h"
#include "cluster/edit.h"
#include "cluster/router.h"
#include "cluster/succession.h"
#include "cluster/upgrade.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HEARTBEAT_MS_MAX = 100 };

struct cluster {
    struct cluster_options options;
    struct cluster_host host;
    struct cluster_listener listener;
    monitoring_receiver receive_monitoring;
    void *monitoring_arg;

    /* These are lent to the parts. */
    struct raft_context context;
    struct meta meta;
    struct machine *machine;
    struct statuses statuses;
    struct cluster_metrics metrics;
    struct state_trash trash;

    struct consensus *consensus;
    const struct raft_parts *raft;
    struct seeding *seeding;
    struct bootstrap *bootstrap;
    struct proposer *proposer;
    struct forwarder *forwarder;
    struct reconfig *reconfig;
    struct server_lines *lines;
    struct edit *edit;
    struct divergence *divergence;
    struct snapshotter *snapshotter;
    struct backups *backups;
    struct retention *retention;
    struct heartbeat *heartbeat;
    struct applier *applier;
    struct router router;

    bool started;
    uint64_t leader_changed_ms, upgrade_reminder_ms;
};

struct cluster_options cluster_default_options(void)
{
    return (struct cluster_options){.version = VERSION_NEWEST,
                                    .election_timeout_ms = 750,
                                    .catch_up_timeout_ms = 20000,
                                    .snapshot_bytes_min = 64 * MIB,
                                    .snapshots_kept = 2,
                                    .snapshot_chunk_bytes = 256 * KIB,
                                    .ephemerals_a_turn = 4096};
}

static void start_over(struct cluster *cluster, const char *why)
{
    if (!cluster->context.failed) {
        cluster->context.failed = true;
        cluster->host.start_over(cluster->host.arg, why);
    }
}

static void on_leader_changed(void *arg, uint64_t former)
{
    struct cluster *cluster = arg;
    uint64_t leader = election_leader(cluster->raft->election);
    uint64_t term = cluster->raft->hard_state->term;
    applier_set_leading(cluster->applier, false);
    reconfig_restart(cluster->reconfig);
    seeding_end(cluster->seeding);
    proposer_leader_changed(cluster->proposer);
    cluster->listener.read_indexes_lost(cluster->listener.machine.arg);
    forwarder_resend(cluster->forwarder);
    if (former == cluster->context.id || leader == cluster->context.id) {
        heartbeat_hurry(cluster->heartbeat); /* Tell everyone at once. */
    }
    if (leader == NO_SERVER) {
        cluster->metrics.elections++;
        log_warn("server %" PRIu64 " no longer leads; looking for a leader", former);
    } else {
        histogram_add(&cluster->metrics.election_ms, cluster->context.now_ms - cluster->leader_changed_ms, 1);
    }
    if (leader != NO_SERVER && leader != cluster->context.id) {
        log_info("following server %" PRIu64 ", elected in term %" PRIu64, leader, term);
    } else if (leader != NO_SERVER && !cluster->options.standalone) {
        log_info("elected leader in term %" PRIu64, term);
    }
    cluster->leader_changed_ms = cluster->context.now_ms;
}

static bool on_seeding_propose(void *arg, struct entry entry)
{
    return cluster_propose_as_leader(arg, entry);
}

static bool on_seeding_use_version(void *arg, enum version version)
{
    return cluster_use_version(arg, version);
}

static void make_parts(struct cluster *cluster, const struct identity *identity,
                       const struct recovered *recovered)
{
    struct raft_context *context = &cluster->context;
    const struct machine *machine = cluster->machine;
    const struct statuses *statuses = &cluster->statuses;
    struct storage *storage =
        storage_new(context, recovered->log, recovered->log_end, recovered->meta.hard_state,
                    (struct hard_state_encoder){&cluster->meta, meta_encode});
    cluster->consensus = consensus_new(context, storage, machine->applied, host_random_id(&cluster->host),
                                       (struct consensus_listener){cluster, on_leader_changed});
    const struct raft_parts *raft = cluster->raft = consensus_parts(cluster->consensus);
    cluster->statuses.peers = raft->peers;
    cluster->seeding =
        seeding_new(raft, machine, statuses, &cluster->meta, recovered->seed, host_random_id(&cluster->host),
                    (struct seeding_listener){cluster, on_seeding_propose, on_seeding_use_version});
    cluster->bootstrap =
        bootstrap_new(raft, statuses, seeding_seed(cluster->seeding), identity, &cluster->meta, recovered);
    cluster->proposer =
        proposer_new(raft->proposals, machine, &cluster->host, cluster->options.rules, &cluster->metrics);
    cluster->forwarder =
        forwarder_new(context, raft->peers, machine, cluster->proposer, host_random_id(&cluster->host));
    cluster->reconfig = reconfig_new(raft, statuses, cluster->proposer);
    cluster->lines =
        server_lines_new(raft, machine, statuses, &cluster->options, &cluster->meta, &cluster->router.relay);
    cluster->divergence = divergence_new(raft, machine, statuses, &cluster->metrics);
    cluster->snapshotter =
        snapshotter_new(raft, machine, statuses, &cluster->options, &cluster->host, &cluster->metrics);
    cluster->backups = backups_new(context, raft->log, machine, cluster->snapshotter);
    cluster->retention = retention_new(raft, cluster->backups, cluster->options.snapshots_kept);
    cluster->heartbeat = heartbeat_new((struct heartbeat_sources){
        cluster->consensus, machine, cluster->lines, seeding_seed(cluster->seeding), cluster->snapshotter,
        cluster->divergence, &cluster->statuses});
    cluster->router =
        (struct router){{cluster, raft, machine, cluster->forwarder, &cluster->listener, &cluster->trash},
                        cluster->heartbeat,
                        .left_over_ms = cluster->options.left_over_ms};
    cluster->applier = applier_new((struct applier_parts){
        raft, cluster->machine, &cluster->trash, &cluster->options, &cluster->host, &cluster->listener,
        &cluster->metrics, cluster->bootstrap, cluster->seeding, cluster->proposer, cluster->forwarder,
        cluster->reconfig, cluster->divergence, cluster->snapshotter, cluster->retention, cluster->lines,
        &cluster->router.relay});
    cluster->edit = edit_new((struct edit_parts){raft, machine, statuses, cluster->lines, cluster->reconfig,
                                                 cluster->proposer, cluster->heartbeat});
}

struct identity cluster_identity(const struct cluster_options *options)
{
    return (struct identity){options->server_id, options->standalone,
                             configuration_of_members(&options->members)};
}

struct cluster *cluster_new(const struct cluster_options *options, const struct cluster_host *host,
                            struct recovered *recovered)
{
    struct identity identity = cluster_identity(options);
    identity_adopt(&identity, recovered);
    struct raft_context context = {.id = options->server_id,
                                   .election_timeout_ms = options->election_timeout_ms,
                                   .heartbeat_ms =
                                       MIN(HEARTBEAT_MS_MAX, MAX(options->election_timeout_ms / 5, 1)),
                                   .catch_up_timeout_ms = options->catch_up_timeout_ms,
                                   .arg = host->arg,
                                   .send = host->send,
                                   .submit = host->submit,
                                   .fail = host->fail};
    struct cluster *cluster = MUST_NEW(
        struct cluster, *options, *host, .context = context, recovered->meta, recovered->machine,
        {.own_version = options->version, .own_tree_bytes_max = options->tree_bytes_max}, {.elections = 1});
    make_parts(cluster, &identity, recovered);
    snapshotter_start_from(cluster->snapshotter, recovered->snapshot_bytes, recovered->replayed_bytes);
    retention_start_from(cluster->retention, recovered->older_snapshots, recovered->older_snapshot_count);
    free(recovered->older_snapshots);
    *recovered = (struct recovered){0};
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    free(cluster->edit);
    applier_free(cluster->applier);
    server_lines_free(cluster->lines);
    free(cluster->heartbeat);
    free(cluster->retention);
    free(cluster->backups);
    free(cluster->snapshotter);
    free(cluster->divergence);
    free(cluster->reconfig);
    forwarder_free(cluster->forwarder);
    proposer_free(cluster->proposer);
    free(cluster->bootstrap);
    free(cluster->seeding);
    consensus_free(cluster->consensus);
    machine_free(cluster->machine);
    state_trash_free_some(&cluster->trash, SIZE_MAX);
    free(cluster);
}

/* Each call from the host begins with this. False once the server has failed. */
static bool enter(struct cluster *cluster)
{
    cluster->context.now_ms = MAX(cluster->context.now_ms, cluster_now_ms(cluster));
    if (!cluster->started) {
        cluster->started = true;
        cluster->leader_changed_ms = cluster->context.now_ms;
        bootstrap_start(cluster->bootstrap);
        applier_ensemble_changed(cluster->applier);
    }
    return !cluster->context.failed;
}

static bool registration_is_durable(const struct cluster *cluster)
{
    uint64_t index = forwarder_incarnation(cluster->forwarder);
    return index != 0 && cluster->raft->log->durable >= index;
}

static void run_bootstrap(struct cluster *cluster)
{
    enum bootstrap_news news = bootstrap_run(cluster->bootstrap, registration_is_durable(cluster));
    if (news == BOOTSTRAP_JOINED) {
        cluster->host.members_changed(cluster->host.arg);
    } else if (news == BOOTSTRAP_START_OVER) {
        start_over(cluster, "it has lost entries, and the others have a leader");
    }
}

void cluster_link_changed(struct cluster *cluster, uint64_t peer_id, enum peer_port port, bool up)
{
    bool is_new = peers_find(cluster->raft->peers, peer_id) == NULL;
    (void)enter(cluster);
    const struct peer *peer = consensus_link_changed(cluster->consensus, peer_id, port, up);
    if (peer && is_new) {
        cluster->statuses.by_slot[peer->slot] = (struct peer_status){0};
    }
    if (peer && port == PEER_PORT_ELECTION) {
        divergence_forget(cluster->divergence, peer);
        heartbeat_send_status(cluster->heartbeat);
    } else if (up && peer_id == election_leader(cluster->raft->election)) {
        forwarder_resend(cluster->forwarder);
    }
}

void cluster_note_unlinked_peer(struct cluster *cluster, uint64_t peer_id)
{
    bootstrap_note_unlinked_peer(cluster->bootstrap, peer_id);
}

static int hear_status(struct cluster *cluster, const struct peer *peer, struct slice bytes,
                       struct error *err)
{
    struct peer_status status;
    if (!peer_status_decode(bytes, &status)) {
        return error_invalid(err, "its status is malformed");
    }
    if (heartbeat_hear_status(cluster->heartbeat, peer, status)) {
        start_over(cluster,
                   "its history differs from the majority's, as when other members were put back from "
                   "copies of their disks");
    } else {
        run_bootstrap(cluster); /* The leader's first append may be right behind. */
    }
    return 0;
}

static int hear_forward(struct cluster *cluster, const struct peer *peer, struct forwarded_entry forward,
                        struct error *err)
{
    struct entry entry = {.kind = forward.kind == ENTRY_REGISTER ? ENTRY_REGISTER : ENTRY_BATCH};
    if (forward.kind != entry.kind || entry_decode_body(forward.body, &entry, err)) {
        return error_invalid(err, "what it forwards is malformed");
    }
    if (election_leads(cluster->raft->election)) {
        proposer_accept(cluster->proposer, peer, entry);
    }
    return 0;
}

int cluster_receive(struct cluster *cluster, uint64_t peer_id, struct slice bytes, struct error *err)
{
    const struct peer *peer = peers_find(cluster->raft->peers, peer_id);
    struct message message;
    if (peer == NULL) {
        return error_invalid(err, "more than %d servers are linked", PEERS_MAX);
    }
    if (message_decode(bytes, &message, err) || bootstrap_check_peer(cluster->bootstrap, message.ensemble_id,
                                                                     message.first_configuration_hash, err)) {
        return err->code;
    }
    if (!enter(cluster)) {
        return 0;
    }
    if (message.type == MESSAGE_STATUS) {
        return hear_status(cluster, peer, message.status, err);
    }
    if (message.type == MESSAGE_MONITORING && cluster->receive_monitoring) {
        cluster->receive_monitoring(cluster->monitoring_arg, peer_id, message.monitoring);
    }
    if (message.type == MESSAGE_MONITORING || !engine_is_started(cluster->raft->engine) || peer->diverged) {
        return 0;
    }
    if (message.type == MESSAGE_TURN_NOTE) {
        cluster->listener.turn_note(cluster->listener.machine.arg, message.turn_note);
        return 0;
    }
    if (message.type == MESSAGE_FORWARD) {
        return hear_forward(cluster, peer, message.forward, err);
    }
    if (message.type == MESSAGE_APPEND) {
        bootstrap_learn_ensemble(cluster->bootstrap, message.ensemble_id, message.first_configuration_hash);
    }
    uint64_t last = cluster->raft->log->last;
    bool sound = consensus_receive(cluster->consensus, peer, &message);
    if (message.type == MESSAGE_APPEND && cluster->raft->log->last > last) {
        cluster->metrics.entries_received += cluster->raft->log->last - last;
    }
    return sound ? 0 : error_invalid(err, "its entries are malformed, or contradict what is committed");
}

void cluster_job_done(struct cluster *cluster, struct store_job *job)
{
    enum phase phase = storage_durable_phase(cluster->raft->storage);
    if (enter(cluster)) {
        consensus_job_done(cluster->consensus, job);
    }
    if (phase != storage_durable_phase(cluster->raft->storage)) {
        heartbeat_send_status(cluster->heartbeat);
    }
    store_job_free(job);
}

bool cluster_advance(struct cluster *cluster)
{
    if (!enter(cluster)) {
        return false;
    }
    router_advance(&cluster->router);
    heartbeat_advance(cluster->heartbeat);
    return cluster_resume(cluster);
}

bool cluster_resume(struct cluster *cluster)
{
    bool paused = applier_run(cluster->applier);
    if (!paused && !cluster->context.failed) {
        router_run(&cluster->router);
        applier_set_leading(cluster->applier,
                            consensus_leads_with_all_applied(cluster->consensus, cluster->machine->applied));
        run_bootstrap(cluster);
        consensus_applied(cluster->consensus, cluster->machine->applied);
    }
    return paused;
}

uint64_t cluster_flush(struct cluster *cluster)
{
    const struct pending_reconfig *change = cluster->machine->reconfig;
    if (cluster->context.failed) {
        return NEVER;
    }
    bool leading = applier_is_leading(cluster->applier);
    seeding_run(cluster->seeding, registration_is_durable(cluster), leading);
    if (server_lines_run(cluster->lines, cluster_registered(cluster))) {
        cluster->host.members_changed(cluster->host.arg);
    }
    edit_run(cluster->edit, leading && !seeding_is_awaited(cluster->seeding));
    struct configuration served;
    served.count = 0;
    if (change) {
        served = configuration_of_members(&change->before);
    }
    edit_add_guests(cluster->edit, &served);
    if (leading && change) {
        reconfig_run(cluster->reconfig, change);
    } else if (leading && cluster->machine->ensemble_id != 0) {
        bool is_blocked =
            seeding_is_awaited(cluster->seeding) || router_awaits_apaches_tree(&cluster->router);
        upgrade_run(cluster->raft, &cluster->statuses, cluster->proposer,
                    is_blocked ? cluster->machine : NULL, &cluster->upgrade_reminder_ms);
        succession_run(cluster->raft, &cluster->statuses);
    }
    uint64_t forward_ms = forwarder_run(cluster->forwarder, election_leader(cluster->raft->election));
    uint64_t due_ms = consensus_flush(cluster->consensus, cluster->machine->applied, &served);
    bool was_snapshotting = snapshotter_is_busy(cluster->snapshotter);
    bool busy = snapshotter_run(cluster->snapshotter, retention_run(cluster->retention)) ||
                applier_has_work(cluster->applier);
    if (!was_snapshotting && snapshotter_is_busy(cluster->snapshotter)) {
        heartbeat_send_status(cluster->heartbeat); /* So that the others wait their turn. */
    }
    cluster->metrics.snapshots_sent = snapshot_sender_totals(cluster->raft->sender).begun;
    cluster->metrics.catch_ups_from_log = replication_catch_ups_from_log(cluster->raft->replication);
    cluster->metrics.read_indexes_pending = read_index_pending(cluster->raft->read_index);
    due_ms = MIN(MIN(due_ms, forward_ms), heartbeat_due_ms(cluster->heartbeat));
    return busy || due_ms <= cluster->context.now_ms ? 0 : due_ms - cluster->context.now_ms;
}

void cluster_stop(struct cluster *cluster)
{
    if (enter(cluster)) {
        consensus_stop(cluster->consensus);
    }
}

bool cluster_stopped(const struct cluster *cluster)
{
    return cluster->context.failed || consensus_has_stopped(cluster->consensus);
}

void cluster_listen(struct cluster *cluster, const struct cluster_listener *listener)
{
    cluster->listener = *listener;
    read_index_listen(cluster->raft->read_index,
                      (struct read_index_listener){listener->machine.arg, listener->read_index_reached_leader,
                                                   listener->read_index_done});
}

struct relay_parts cluster_attach_relay(struct cluster *cluster, const struct cluster_relay *relay)
{
    cluster->router.relay = *relay;
    return cluster->router.parts;
}

void cluster_restart_leading(struct cluster *cluster)
{
    cluster->listener.leading_changed(cluster->listener.machine.arg, applier_is_leading(cluster->applier));
}

bool cluster_follows(const struct cluster *cluster)
{
    return router_follows(&cluster->router);
}

uint64_t cluster_left_over_until_ms(const struct cluster *cluster, const struct state_session *session)
{
    return router_left_over_until_ms(&cluster->router, session);
}

enum wire_error cluster_refusal(const struct cluster *cluster, int32_t opcode, struct slice body)
{
    return router_refusal(&cluster->router, opcode, body);
}

void cluster_propose(struct cluster *cluster, const struct client_command *command)
{
    router_propose(&cluster->router, command);
}

bool cluster_propose_as_leader(struct cluster *cluster, struct entry entry)
{
    ASSERT(applier_is_leading(cluster->applier));
    return proposer_propose(cluster->proposer, entry);
}

void cluster_request_read_index(struct cluster *cluster, struct read_index_id id, struct slice payload)
{
    router_request_read_index(&cluster->router, id, payload);
}

bool cluster_use_version(struct cluster *cluster, enum version version)
{
    heartbeat_want_version(cluster->heartbeat, version);
    return cluster_version(cluster) >= version;
}

bool cluster_may_use_version(const struct cluster *cluster, enum version version)
{
    bool known = !cluster_follows(cluster);
    CONFIGURATION_EACH (member, raft_log_configuration(cluster->raft->log)) {
        known &= statuses_say_known(&cluster->statuses, member->id, version);
    }
    return known;
}

void cluster_send_turn_note(struct cluster *cluster, const struct state_session *session, struct slice note)
{
    PEERS_EACH (peer, cluster->raft->peers) {
        /* A session that has never moved is on the server that its id names. */
        bool may_have_it = session->resume_count > 0 || (uint8_t)peer->id == (uint64_t)session->id >> 56;
        if (may_have_it && statuses_say_known(&cluster->statuses, peer->id, VERSION_2)) {
            peers_send(cluster->raft->peers, peer->id,
                       (struct message){MESSAGE_TURN_NOTE, .turn_note = note});
        }
    }
}

void cluster_listen_to_monitoring(struct cluster *cluster, monitoring_receiver receive, void *arg)
{
    cluster->receive_monitoring = receive;
    cluster->monitoring_arg = arg;
}

bool cluster_send_monitoring(struct cluster *cluster, uint64_t peer_id, struct slice bytes)
{
    ASSERT(bytes.len <= MONITORING_BYTES_MAX && peer_id != cluster->context.id);
    bool understands = statuses_say_known(&cluster->statuses, peer_id, VERSION_2);
    if (understands) {
        peers_send(cluster->raft->peers, peer_id, (struct message){MESSAGE_MONITORING, .monitoring = bytes});
    }
    return understands;
}

void cluster_view(const struct cluster *cluster, struct cluster_view *view)
{
    struct peer_status own = heartbeat_own_status(cluster->heartbeat);
    struct configuration configured = configuration_of_members(&cluster->options.members);
    view_fill(cluster->raft, &cluster->statuses, &own, &configured, view);
    view->leader_since_ms = cluster->leader_changed_ms;
}

void cluster_members(const struct cluster *cluster, struct members *members)
{
    server_lines_to_link(cluster->lines, members);
}

void cluster_stored_members(const struct cluster *cluster, struct members *members)
{
    server_lines_spell(cluster->lines, server_lines_stored(cluster->lines), members);
}

uint64_t cluster_stored_members_version(const struct cluster *cluster)
{
    return server_lines_stored_version(cluster->lines);
}

bool cluster_lines_are_edited(const struct cluster *cluster)
{
    return heartbeat_own_status(cluster->heartbeat).lines_edited;
}

void cluster_format_members(const struct cluster *cluster, struct buf *out)
{
    struct members members;
    server_lines_spell(cluster->lines, raft_log_configuration(cluster->raft->log), &members);
    members_format(&members, out);
}

const char *cluster_pending_members(const struct cluster *cluster)
{
    return edit_pending(cluster->edit);
}

bool cluster_registered(const struct cluster *cluster)
{
    return forwarder_incarnation(cluster->forwarder) != 0 &&
           cluster->raft->hard_state->phase == PHASE_MEMBER && !cluster->context.failed &&
           !seeding_is_awaited(cluster->seeding) && !router_awaits_apaches_tree(&cluster->router);
}

bool cluster_awaits_commit(const struct cluster *cluster)
{
    return consensus_awaits_commit(cluster->consensus) || forwarder_unapplied_bytes(cluster->forwarder) > 0;
}

bool cluster_congested(const struct cluster *cluster)
{
    return router_congested(&cluster->router);
}

bool cluster_receives_snapshot(const struct cluster *cluster)
{
    return snapshot_receiver_is_active(cluster->raft->receiver);
}

uint64_t cluster_tree_bytes_max(const struct cluster *cluster)
{
    uint64_t least = cluster->options.tree_bytes_max;
    PEERS_EACH (peer, cluster->raft->peers) {
        uint64_t its = cluster->statuses.by_slot[peer->slot].tree_bytes_max;
        if (its != 0 && (least == 0 || its < least) &&
            configuration_votes(raft_log_configuration(cluster->raft->log), peer->id)) {
            least = its;
        }
    }
    return least;
}

int64_t cluster_unfinished_write(const struct cluster *cluster)
{
    return cluster->machine->unfinished_write_session_id;
}

uint64_t cluster_memory_bytes(const struct cluster *cluster)
{
    return state_memory_bytes(cluster->machine->state) + state_trash_bytes(&cluster->trash);
}

bool cluster_has_history(const struct cluster *cluster)
{
    return cluster->machine->ensemble_id != 0 && !router_awaits_apaches_tree(&cluster->router);
}

uint64_t cluster_ensemble_id(const struct cluster *cluster)
{
    return cluster->raft->hard_state->ensemble_id;
}

int cluster_check_peer_ensemble(const struct cluster *cluster, uint64_t ensemble_id, struct error *err)
{
    return bootstrap_check_peer(cluster->bootstrap, ensemble_id, 0, err);
}

void cluster_set_clients(struct cluster *cluster, uint32_t clients, bool serving)
{
    cluster->statuses.own_clients = clients;
    cluster->statuses.own_serving = serving;
}

void cluster_set_drain(struct cluster *cluster, enum drain_stage stage)
{
    cluster->statuses.own_drain = stage;
    heartbeat_hurry(cluster->heartbeat);
}

enum drain_stage cluster_drain(const struct cluster *cluster)
{
    return cluster->statuses.own_drain;
}

const char *cluster_transfer_leadership(struct cluster *cluster, uint64_t id)
{
    ASSERT(election_leads(cluster->raft->election));
    return succession_begin(cluster->raft, &cluster->statuses, id);
}

const struct cluster_host *cluster_host(const struct cluster *cluster)
{
    return &cluster->host;
}

uint64_t cluster_now_ms(const struct cluster *cluster)
{
    return cluster->host.monotonic_us(cluster->host.arg) / 1000;
}

int64_t cluster_wall_clock_ms(const struct cluster *cluster)
{
    return cluster->host.wall_clock_ms(cluster->host.arg);
}

const struct cluster_options *cluster_options(const struct cluster *cluster)
{
    return &cluster->options;
}

struct state *cluster_state(const struct cluster *cluster)
{
    return cluster->machine->state;
}

enum version cluster_active_version(const struct cluster *cluster)
{
    return cluster->machine->version;
}

enum version cluster_version(const struct cluster *cluster)
{
    return cluster_follows(cluster) ? VERSION_1 : cluster->machine->version;
}

uint32_t cluster_heartbeat_ms(const struct cluster *cluster)
{
    return cluster->context.heartbeat_ms;
}

enum cluster_role cluster_role(const struct cluster *cluster)
{
    return view_role(cluster->raft);
}

const struct cluster_metrics *cluster_metrics(const struct cluster *cluster)
{
    return &cluster->metrics;
}

struct applied_digest cluster_digest(const struct cluster *cluster)
{
    return machine_digest(cluster->machine);
}

bool cluster_digest_at(const struct cluster *cluster, uint64_t index, uint64_t *digest)
{
    return machine_digest_at(cluster->machine, index, digest);
}

struct backups *cluster_backups(const struct cluster *cluster)
{
    return cluster->backups;
}

const struct raft_parts *cluster_raft(const struct cluster *cluster)
{
    return cluster->raft;
}
