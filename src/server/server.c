/* The server process: it loads the data, wires the deterministic core to sockets and disk threads, and
 * runs the event loop.
 *
 * Callbacks only hand input to the core. The core runs once per loop iteration, just before the loop waits
 * (take_turn). So all that arrived together is proposed as one batch, synced once, and written to each
 * socket with one call. */
#include "server/server.h"

#include "auth/audit.h"
#include "auth/credentials.h"
#include "base/log.h"
#include "datadir/backup_key.h"
#include "datadir/migration.h"
#include "datadir/prepare.h"
#include "datadir/settings.h"
#include "monitor/words.h"
#include "peer/mesh.h"
#include "server/admin.h"
#include "server/cgroup.h"
#include "server/clients.h"
#include "server/disk_threads.h"
#include "server/gauges.h"
#include "server/history_thread.h"
#include "server/logs.h"
#include "server/member_files.h"
#include "server/memory.h"
#include "server/neighbour.h"
#include "server/pace.h"
#include "server/ports.h"
#include "server/process.h"
#include "server/progress.h"
#include "server/signals.h"
#include "service/inspect.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

struct server {
    const struct config *config;
    struct audit audit;
    struct credentials credentials, neighbours_credentials;
    struct data data;
    struct backup_key backup_key;
    struct disk_metrics disk_metrics;
    struct gauges gauges;
    struct monitor monitor;
    int status;
    bool core_runs, ready, stopping, starts_over;
    struct progress progress;

    uv_loop_t loop;
    uv_prepare_t turn;
    uv_timer_t alarm;
    struct pace pace;
    uint64_t tree_bytes_max;
    struct memory_trimmer trimmer;
    struct signals signals;

    struct net *net;
    struct disk_threads *disk;
    struct history_thread *history; /* NULL if it keeps none */
    struct cluster *cluster;
    struct service *service;
    struct mesh *mesh; /* NULL when standalone */
    struct io_threads *io_threads;
    struct clients *clients;
    struct neighbour *neighbour; /* these two are NULL without a follow line */
    struct clients *neighbours_clients;
    struct admin *admin;
    struct ports *ports;
    struct member_files *member_files;
};

static void host_send(void *arg, uint64_t peer_id, enum peer_port port, struct slice head, struct slice body)
{
    mesh_send(((struct server *)arg)->mesh, peer_id, port, head, body);
}

static void host_submit(void *arg, struct store_job *job)
{
    disk_threads_submit(((struct server *)arg)->disk, job);
}

static void host_members_changed(void *arg)
{
    struct server *server = arg;
    if (server->mesh) {
        mesh_members_changed(server->mesh);
    }
}

static void host_fail(void *arg, const char *why)
{
    log_fatal("stopping: %s", why);
    process_notify(PROCESS_STOPPING);
    ((struct server *)arg)->status = EXIT_FAILURE;
}

static void host_start_over(void *arg, const char *why)
{
    log_error("this server sets its data aside, and joins the ensemble anew: %s", why);
    ((struct server *)arg)->starts_over = true;
}

static void on_job_done(void *arg, struct store_job *job)
{
    cluster_job_done(((struct server *)arg)->cluster, job);
}

/* The timer exists only to wake the loop, which then runs take_turn. */
static void on_alarm(uv_timer_t *alarm)
{
    (void)alarm;
}

/* Returns whether to poll. */
static bool keep_pace(struct server *server)
{
    struct pace *pace = &server->pace;
    uint64_t now_us = process_monotonic_us(NULL);
    pace_note_turn(pace, now_us, cluster_awaits_commit(server->cluster),
                   cluster_metrics(server->cluster)->commits);
    pace_note_hand_overs(pace, now_us, service_metrics(server->service)->turns_given_early);
    if (pace_may_yield(pace, now_us)) {
        (void)sched_yield();
        pace_note_yield(pace, now_us, process_monotonic_us(NULL));
    }
    return pace_polls(pace, now_us);
}

/* The core does not run until a client port is open. If Apache ZooKeeper still holds that port, it may
 * still be writing, and the data that we took over from it is stale. */
static bool core_may_run(const struct server *server)
{
    const struct config *config = server->config;
    bool takes_clients = config->client.port != 0 || config->secure_client.port != 0;
    return clients_listening(server->clients) || !takes_clients;
}

static void stop(struct server *server)
{
    server->stopping = true;
    process_notify(PROCESS_STOPPING);
    if (server->core_runs) {
        cluster_stop(server->cluster);
    }
}

static void open_ports(struct server *server)
{
    struct error err;
    if (ports_tend(server->ports, &err) ||
        (!server->core_runs && core_may_run(server) && migration_fence(server->config, &err))) {
        log_fatal("%s", err.text);
        server->status = EXIT_FAILURE;
        stop(server);
        return;
    }
    server->core_runs = core_may_run(server);
    if (!server->ready && ports_all_tried(server->ports)) {
        server->ready = true;
        audit_start(&server->audit, true);
        process_notify(PROCESS_READY);
    }
}

static void run_core(struct server *server)
{
    if (server->mesh) {
        mesh_tend(server->mesh);
    }
    service_advance(server->service);
    /* The disk and the peers work on the next batch while we write to clients. */
    disk_threads_kick(server->disk);
    if (server->mesh) {
        mesh_flush(server->mesh);
    }
    uint64_t neighbour_ms = server->neighbour ? neighbour_tend(server->neighbour) : NEVER;
    logs_settle();
    uint64_t due_ms = service_flush(server->service);
    due_ms = MIN(due_ms, neighbour_ms);
    io_threads_flush(server->io_threads);
    memory_trim(&server->trimmer, cluster_memory_bytes(server->cluster), uv_now(&server->loop));
    (void)uv_timer_start(&server->alarm, on_alarm, keep_pace(server) ? 0 : due_ms, 0);
    if (server->ready && !server->stopping) {
        member_files_tend(server->member_files);
        progress_report(&server->progress, server->cluster, server->service);
    }
}

static void take_turn(uv_prepare_t *turn)
{
    struct server *server = turn->data;
    if (!server->stopping) {
        open_ports(server);
    }
    if (server->core_runs) {
        run_core(server);
    }
    if (server->core_runs ? cluster_stopped(server->cluster) : server->stopping) {
        uv_stop(&server->loop);
    }
}

static void on_signal(void *arg, int number)
{
    struct server *server = arg;
    if (number == SIGHUP) {
        logs_reopen();
        certificates_reload(server->credentials.certificates);
        if (server->neighbour) {
            certificates_reload(server->neighbours_credentials.certificates);
        }
    } else {
        log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
        stop(server);
    }
}

static void start_loop(struct server *server)
{
    int rc = uv_loop_init(&server->loop);
    server->net = rc == 0 ? net_new(&server->loop) : NULL;
    if (server->net == NULL) {
        panic(__FILE__, __LINE__, "the event loop cannot be made");
    }
    (void)uv_timer_init(&server->loop, &server->alarm);
    (void)uv_prepare_init(&server->loop, &server->turn);
    server->turn.data = server;
    signals_watch(&server->signals, &server->loop, on_signal, server);
}

static struct service_options settings_for_service(const struct config *config)
{
    struct service_options options = {.session_timeout_ms_min = config->session_timeout_ms_min,
                                      .session_timeout_ms_max = config->session_timeout_ms_max,
                                      .connections_max = config->connections_max,
                                      .connections_per_address_max = config->connections_per_address_max,
                                      .request_bytes_max = config->request_bytes_max,
                                      .turn_work = service_default_options().turn_work,
                                      .read_only_mode = config->read_only_mode,
                                      .reconfig_voters_min = config->standalone_enabled ? 2 : 1,
                                      .reap_interval_ms = config->container.check_interval_ms,
                                      .reaps_per_minute_max = config->container.per_minute_max,
                                      .refuses_digest = !config->auth.digest_scheme,
                                      .digest_algorithm = config->auth.digest_algorithm,
                                      .ensemble_scheme = config->auth.ensemble_scheme,
                                      .ensemble_names = config->auth.ensemble_names,
                                      .super_digest = config->auth.super_digest};
    for (enum auth_scheme scheme = 0; config->auth.required_schemes && scheme < SCHEMES; scheme++) {
        if (config_list_has(config->auth.required_schemes, slice_of_text(auth_scheme_name(scheme)))) {
            options.required_schemes |= 1U << scheme;
        }
    }
    return options;
}

static void start_core(struct server *server)
{
    struct disk_threads_options disk = {server->data.store, &server->disk_metrics,
                                        server->config->sync_warning_ms, on_job_done, server};
    server->disk = disk_threads_start(&server->loop, &disk);
    server->history = history_thread_start(server->config, server->tree_bytes_max);

    struct cluster_options cluster = settings_for_cluster(server->config);
    cluster.tree_bytes_max = server->tree_bytes_max;
    struct cluster_host cluster_host = {.arg = server,
                                        .monotonic_us = process_monotonic_us,
                                        .wall_clock_ms = process_wall_clock_ms,
                                        .random = process_random,
                                        .send = host_send,
                                        .submit = host_submit,
                                        .members_changed = host_members_changed,
                                        .fail = host_fail,
                                        .start_over = host_start_over};
    server->cluster = cluster_new(&cluster, &cluster_host, &server->data.recovered);
    server->audit.cluster = server->cluster;
    server->member_files = member_files_new(&server->loop, server->config, server->cluster);

    struct service_options service = settings_for_service(server->config);
    service.backup_key = slice_of(server->backup_key.bytes, sizeof server->backup_key.bytes);
    service.shows_clients = config_allows_word(server->config, SLICE_LITERAL("cons"));
    struct service_host service_host = {.arg = &server->monitor,
                                        .answer_word = words_answer,
                                        .audit = audit_hooks(&server->audit),
                                        .backup_saved = status_backup_saved,
                                        .history = history_thread_hooks(server->history)};
    server->service = service_new(&service, &service_host, server->cluster);
}

/* Clients that come to the neighbour's ports find its certificates and its SASL users there. */
static void meet_neighbour(struct server *server)
{
    const struct credentials *credentials = &server->neighbours_credentials;
    server->neighbours_clients = clients_new(server->net, server->io_threads, server->config->neighbour,
                                             certificates_for(credentials->certificates, TLS_FOR_CLIENTS),
                                             &credentials->sasl, server->service, &server->monitor.clients);
    server->neighbour =
        neighbour_new((struct neighbour_parts){&server->loop, server->net, server->config, credentials,
                                               server->cluster, server->neighbours_clients});
    server->monitor.follow = neighbour_follow(server->neighbour);
    server->monitor.arming_refusal = neighbour_refusal(server->neighbour);
    certificates_watch(credentials->certificates, &server->loop);
}

/* A peer's name often appears only once its server runs. The server also does without its HTTP ports while
 * the resolver is down, but a name that does not exist is a mistake. */
static void plan_ports(struct server *server)
{
    static const struct config_listener none = {0};
    const struct config *config = server->config;
    const struct credentials *credentials = &server->credentials;
    size_t io_threads =
        config_is_set(config, &config->io_threads) ? config->io_threads : io_threads_suitable_count();
    server->io_threads = io_threads_start(&server->loop, io_threads, &clients_handlers);
    server->clients = clients_new(server->net, server->io_threads, config,
                                  certificates_for(credentials->certificates, TLS_FOR_CLIENTS),
                                  &credentials->sasl, server->service, &server->monitor.clients);
    if (!config->standalone) {
        server->mesh = mesh_new(&server->loop, server->net, config,
                                certificates_for(credentials->certificates, TLS_FOR_PEERS),
                                &credentials->sasl, server->cluster);
    }
    server->monitor = (struct monitor){
        config, server->cluster, server->service, .disk = &server->disk_metrics,
        .host = gauges_start(&server->gauges, config, credentials->certificates, server->history)};
    status_start(&server->monitor);
    if (config->neighbour) {
        meet_neighbour(server);
    }
    server->admin = admin_new(&server->loop, server->net, credentials->certificates, &server->monitor);
    bool metrics_share_port = config->metrics.port == config->secure_metrics.port;
    const struct port_plan fixed[] = {
        {&config->client, PORT_RETRY_NEVER, clients_listen, server->clients},
        {&config->secure_client, PORT_RETRY_NEVER, clients_listen, server->clients},
        {server->mesh ? &config->quorum : &none, PORT_RETRY_ALWAYS, mesh_listen, server->mesh},
        {server->mesh ? &config->election : &none, PORT_RETRY_ALWAYS, mesh_listen, server->mesh},
        {metrics_share_port ? &none : &config->metrics, PORT_RETRY_IF_TEMPORARY, admin_listen, server->admin},
        {&config->secure_metrics, PORT_RETRY_IF_TEMPORARY, admin_listen, server->admin},
        {config->admin.enabled ? &config->admin.listener : &none, PORT_RETRY_IF_TEMPORARY, admin_listen,
         server->admin},
    };
    struct port_plan plans[ARRAY_COUNT(fixed) + 2 * ARRAY_COUNT(config->further_quorum)];
    memcpy(plans, fixed, sizeof fixed);
    for (size_t i = 0, at = ARRAY_COUNT(fixed); i < ARRAY_COUNT(config->further_quorum); i++) {
        plans[at++] =
            (struct port_plan){&config->further_quorum[i], PORT_RETRY_ALWAYS, mesh_listen, server->mesh};
        plans[at++] =
            (struct port_plan){&config->further_election[i], PORT_RETRY_ALWAYS, mesh_listen, server->mesh};
    }
    server->ports = ports_new(&server->loop, server->net, config, plans, ARRAY_COUNT(plans));
}

static void shut_down(struct server *server)
{
    ports_free(server->ports);
    member_files_free(server->member_files);
    if (server->mesh) {
        mesh_free(server->mesh);
    }
    certificates_stop_watching(server->credentials.certificates);
    admin_close(server->admin);
    gauges_stop(&server->gauges);
    service_free(server->service);
    if (server->neighbour) {
        certificates_stop_watching(server->neighbours_credentials.certificates);
        neighbour_free(server->neighbour);
        clients_free(server->neighbours_clients);
    }
    clients_free(server->clients);
    io_threads_stop(server->io_threads);
    if (!disk_threads_stop(server->disk) || !history_thread_stop(server->history)) {
        log_fatal("the disk hangs; leaving without it");
        logs_finish();
        _exit(EXIT_FAILURE);
    }
    struct error err;
    if (store_mark_log(server->data.store, cluster_ensemble_id(server->cluster), &err)) {
        log_warn("could not record how far the log is synced: %s", err.text);
    }
    net_close_lingering(server->net);
    uv_close((uv_handle_t *)&server->turn, NULL);
    uv_close((uv_handle_t *)&server->alarm, NULL);
    signals_close(&server->signals);
    (void)uv_run(&server->loop, UV_RUN_DEFAULT);
    free(server->io_threads);
    cluster_free(server->cluster);
    net_free(server->net);
    int rc = uv_loop_close(&server->loop);
    ASSERT(rc == 0);
}

static void serve(struct server *server)
{
    start_loop(server);
    start_core(server);
    plan_ports(server);
    certificates_watch(server->credentials.certificates, &server->loop);
    (void)uv_prepare_start(&server->turn, take_turn);
    (void)uv_run(&server->loop, UV_RUN_DEFAULT);
    if (server->ready) {
        audit_stop(&server->audit);
    } else {
        audit_start(&server->audit, false);
    }
    logs_settle();
    shut_down(server);
}

static int load(struct server *server, struct error *err)
{
    uint64_t start_us = process_monotonic_us(NULL);
    const struct config *neighbour = server->config->neighbour;
    if ((neighbour && credentials_load(neighbour, &server->neighbours_credentials, err)) ||
        credentials_load(server->config, &server->credentials, err)) {
        return EXIT_BAD_CONFIG;
    }
    if (data_open_for_serving(server->config, &server->data, err)) {
        return EXIT_BAD_FOLDER;
    }
    if (backup_key_publish(server->config, &server->backup_key, err)) {
        log_warn("until the next start, only the super user can take a backup: %s", err->text);
    }
    const struct state *state = server->data.recovered.machine->state;
    server->disk_metrics.load_ms = (process_monotonic_us(NULL) - start_us) / 1000;
    server->disk_metrics.snapshot_load_ms = server->data.recovered.snapshot_load_ms;
    server->disk_metrics.log_load_ms = server->data.recovered.log_load_ms;
    server->disk_metrics.replayed_entries = server->data.recovered.replayed_entries;
    if (server->data.recovered.machine->ensemble_id == 0 && server->data.recovered.seed.rank.present) {
        log_info("Paddock " PADDOCK_VERSION " read %s in %" PRIu64 " ms: the seed of a new ensemble",
                 server->config->data_dir, server->disk_metrics.load_ms);
        return 0;
    }
    log_info("Paddock " PADDOCK_VERSION " read %s in %" PRIu64 " ms: %zu nodes, zxid 0x%" PRIx64,
             server->config->data_dir, server->disk_metrics.load_ms, state_totals(state).nodes,
             (uint64_t)state_zxid(state));
    return 0;
}

/* Under a quota no time is spare: what polling spends is later taken from serving, in one long pause. */
static uint32_t choose_poll_us(const struct config *config)
{
    if (config_is_set(config, &config->commit_poll_us) || cgroup_cpu_quota_us("") == CGROUP_UNLIMITED) {
        return config->commit_poll_us;
    }
    log_info("not polling for commits, since a CPU quota applies");
    return 0;
}

static int run_once(const struct config *config, bool *starts_over)
{
    struct server server = {.config = config,
                            .audit = audit_new(config->auth.audit),
                            .pace = {.poll_us_max = choose_poll_us(config)},
                            .tree_bytes_max = memory_prepare(config)};
    struct error err;
    server.status = load(&server, &err);
    if (server.status == 0) {
        serve(&server);
    } else {
        log_fatal("%s", err.text);
        audit_start(&server.audit, false);
    }
    audit_free(&server.audit);
    data_close(&server.data);
    credentials_free(&server.credentials);
    credentials_free(&server.neighbours_credentials);
    *starts_over = server.starts_over && !server.stopping;
    return server.status;
}

int server_run(const struct config *config)
{
    process_prepare();
    for (;;) {
        bool starts_over;
        struct error err;
        int status = run_once(config, &starts_over);
        if (!starts_over) {
            return status;
        }
        if (data_set_aside(config, &err)) {
            log_fatal("%s", err.text);
            return EXIT_BAD_FOLDER;
        }
    }
}
