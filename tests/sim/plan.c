#include "plan.h"

#include "apache.h"
#include "base/log.h"
#include "base/table.h"
#include "client.h"
#include "contender.h"
#include "network.h"
#include "socket.h"
#include "witness.h"

#include <stdlib.h>

#define RECOVERY_US_MAX (60 * SECOND)
#define LOOK_INTERVAL_US (100 * MS)

static void choose_members(struct world *world, struct plan *plan)
{
    static const uint64_t sizes[] = {1, 1, 3, 3, 3, 3, 3, 3, 5, 5, 5};
    uint64_t voters = sizes[world_between(world, 0, ARRAY_COUNT(sizes) - 1)];
    static const uint64_t focused_sizes[FOCUSES] = {
        [FOCUS_SHRINK] = 5, [FOCUS_ROLLBACK] = 3, [FOCUS_GROW] = 1};
    voters = plan->focus ? focused_sizes[plan->focus] : voters;
    uint64_t observers = !plan->follows && world_one_in(world, 4);
    uint64_t first = world_between(world, 0, SERVERS_MAX - 1);
    for (uint64_t i = 0; i < voters + observers; i++) {
        operator_put_member(&plan->options.members, (first + i) % SERVERS_MAX, i >= voters);
    }
    plan->options.standalone = voters + observers == 1 && (plan->focus || world_one_in(world, 2));
}

static void choose_settings(struct world *world, struct plan *plan)
{
    plan->is_drill = world_one_in(world, 8);
    plan->theme = (enum theme)world_between(world, 0, THEMES - 1);
    if (world->seed % FOCUS_EVERY == 0) {
        plan->focus = (enum focus)(1 + world->seed / FOCUS_EVERY % (FOCUSES - 1));
        plan->is_drill = false;
    }
    plan->follows = world->seed % FOCUS_EVERY == FOLLOWS_AT;
    plan->is_drill &= !plan->follows;
    plan->awaits_expiry = world_one_in(world, 4) && !plan->follows;
    plan->options = cluster_default_options();
    plan->options.left_over_ms = plan->follows ? APACHE_LEFT_OVER_US / MS + 400 : 0;
    plan->options.rules = STATE_RECONFIG | STATE_EXTENDED_TYPES;
    plan->options.snapshot_bytes_min = plan->focus ? 1536 : world_spread(world, 1536, 96 * KIB);
    plan->options.snapshot_chunk_bytes = world_spread(world, 100, 2 * KIB);
    plan->options.snapshots_kept = world_between(world, 2, 3);
    plan->options.catch_up_timeout_ms = (uint32_t)world_between(world, 2000, 6000);
    plan->service_options = service_default_options();
    plan->service_options.session_timeout_ms_min = 1500;
    plan->service_options.super_digest = SUPER_DIGEST;
    plan->service_options.backup_key = SLICE_LITERAL(BACKUP_KEY);
    plan->service_options.reap_interval_ms = 1000;
    plan->service_options.reconfig_voters_min = 1;
    /* So little that requests wait their turn, and events go through feeds. */
    if (world->seed % 4 == 2) {
        plan->service_options.turn_work = world_spread(world, 1, 20000);
    }
    if (world->seed % 5 < 2) {
        plan->options.ephemerals_a_turn = 1;
    }
    plan->service_options.read_only_mode = !plan->is_drill && world_one_in(world, 4);
    plan->segment_bytes = world_spread(world, 512, 8 * KIB);
    plan->latency_us = world_spread(world, 100, plan->is_drill ? 500 : 20 * MS);
    plan->overlaps_syncs = world->seed % 3 == 1;
    plan->sync_us = world_spread(world, 200, plan->is_drill ? 2 * MS : 30 * MS);
    plan->link_silence_us = plan->is_drill || world_one_in(world, 2) ? 10 * SECOND : 2 * SECOND;
    plan->think_us = world_spread(world, 200 * MS, 3 * SECOND);
    plan->faults_until_us = world_between(world, 4 * SECOND, 22 * SECOND);
    plan->data_bytes = world_spread(world, 8, 200);
    if (!plan->is_drill && world_one_in(world, 150)) {
        /* Enough to fill the windows, caches and queues, whose bounds are megabytes. These runs are slow. */
        plan->data_bytes = DATA_BYTES_MAX;
        plan->options.snapshot_bytes_min = world_spread(world, 2 * MIB, 32 * MIB);
        plan->segment_bytes = MIB;
    }
    plan->keeps_history = world->seed % 7 != 0;
    plan->history_bytes_max = world->seed % 7 > 3 ? plan->segment_bytes << (world->seed / 7 % 5) : 0;
    choose_members(world, plan);
}

struct server *plan_leader(const struct world *world)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (world->servers[id]->cluster && world->servers[id]->leads) {
            return world->servers[id];
        }
    }
    return NULL;
}

struct endpoint *plan_client(const struct world *world, size_t id)
{
    if (id < world->client_count) {
        return &world->clients[id]->end;
    }
    id -= world->client_count;
    return id < world->contender_count ? contender_endpoint(world->contenders[id]) : NULL;
}

void plan_restart_clients(struct world *world)
{
    struct endpoint *client;
    for (size_t id = 0; (client = plan_client(world, id)); id++) {
        client->restart(client, false);
    }
    world->plan->lock_token = 0;
    buf_free(&world->plan->guarded_writes);
}

/* A session of six seconds keeps its connection through any one failover, and a short one is soon lost. */
int32_t plan_session_timeout_ms(struct world *world)
{
    if (world->plan->is_drill) {
        return 6000;
    }
    return (int32_t)(world->plan->theme == THEME_SESSIONS ? world_between(world, 1500, 3000)
                                                          : world_between(world, 3000, 6000));
}

uint64_t plan_think_us(struct world *world)
{
    return world_between(world, MS, world->plan->stage == STAGE_FAULTS ? world->plan->think_us : 400 * MS);
}

static const char *server_ailment(const struct server *server)
{
    const struct world *world = server->world;
    if (!server_is_awake(server) || !server->whole || service_mode(server->service) != SERVICE_SERVING ||
        cluster_role(server->cluster) == ROLE_LOOKING) {
        TRACE(world, "server %" PRIu64 " is not serving yet", server->id);
        return "a member does not serve";
    }
    if (world->plan->stage != STAGE_QUIET) {
        return NULL;
    }
    struct cluster_view view;
    uint64_t ours;
    uint64_t true_digest;
    cluster_view(server->cluster, &view);
    if (view.applied_index != witness_machine(world)->applied || view.durable_index != view.applied_index) {
        return "a member lags";
    }
    bool agrees = witness_digest(world, view.applied_index, &true_digest) &&
                  cluster_digest_at(server->cluster, view.applied_index, &ours) && ours == true_digest;
    bool saw_another = cluster_metrics(server->cluster)->digest_mismatches > 0;
    CHECK(world, agrees && (!saw_another || world->plan->rollback.majority != 0), "equal states",
          "server %" PRIu64 " ends with another digest, or has seen one", server->id);
    return NULL;
}

const char *plan_ailment(const struct world *world)
{
    struct members members;
    operator_members(world, &members);
    const char *ailment = witness_machine(world)->reconfig ? "a reconfig does not end" : NULL;
    ailment = world->plan->edits.active ? "the members do not follow the edited lines" : ailment;
    for (size_t i = 0; i < members.count && ailment == NULL; i++) {
        ailment = server_ailment(world->servers[members.all[i].id]);
    }
    for (size_t i = 0; i < world->client_count && ailment == NULL; i++) {
        const struct client *client = world->clients[i];
        ailment = client_trusts_session(client) && !client->end.socket->pipes[TO_SERVER].muted
                      ? NULL
                      : "a client has no session";
    }
    for (size_t i = 0; i < world->contender_count && ailment == NULL; i++) {
        ailment = contender_is_connected(world->contenders[i]) ? NULL : "libpaddock has no session";
    }
    return ailment;
}

static const char *unmet_goal(const struct world *world)
{
    const struct plan *plan = world->plan;
    const char *unmet = plan_ailment(world);
    for (size_t i = 0; i < world->client_count && unmet == NULL; i++) {
        const struct client *client = world->clients[i];
        if (client->progress.writes == 0 || client->progress.syncs == 0) {
            unmet = "a client cannot write and sync";
        } else if (plan->stage == STAGE_QUIET && !workload_is_settled(client)) {
            unmet = "a client waits for a reply or an event";
        }
    }
    for (size_t i = 0; i < world->contender_count && unmet == NULL; i++) {
        unmet = contender_has_recovered(world->contenders[i]) ? NULL : "a client cannot lock and write";
    }
    if (unmet == NULL && plan->awaits_expiry &&
        state_totals(witness_state(world)).sessions > world->client_count + world->contender_count) {
        unmet = "an abandoned session does not expire";
    }
    return unmet || management_is_settled(world) ? unmet : "an evicted session does not end";
}

static void look_at_recovery(struct world *world, const struct event *event)
{
    struct plan *plan = world->plan;
    const char *unfinished = plan->follows ? neighbours_finish(world) : versions_finish_upgrade(world);
    const char *unmet = unfinished ? unfinished : unmet_goal(world);
    CHECK(world, unmet == NULL || world->now_us < plan->deadline_us, "progress",
          "a minute after the last fault, %s", unmet);
    if (unmet == NULL) {
        world->over = plan->stage == STAGE_QUIET;
        plan->stage = STAGE_QUIET;
    }
    world_after(world, LOOK_INTERVAL_US, *event);
}

void plan_end_faults(struct world *world)
{
    TRACE(world, "the faults are over");
    world->plan->stage = STAGE_RECOVERY;
    world->plan->deadline_us = world->now_us + RECOVERY_US_MAX;
    faults_mend(world);
    for (size_t i = 0; i < world->client_count; i++) {
        world->clients[i]->progress = (struct progress){0};
    }
    world_after(world, LOOK_INTERVAL_US, (struct event){.happen = look_at_recovery});
}

static void trace_log_line(void *arg, enum log_level level, const char *line)
{
    (void)level;
    const struct world *world = arg;
    TRACE(world, "server %" PRIu64 " logs: %s", world->speaker ? world->speaker->id : 0, line);
}

static void populate(struct world *world)
{
    struct plan *plan = world->plan;
    static const char *const themes[THEMES] = {"mostly processes", "mostly disks", "mostly the network",
                                               "mostly sessions", "mostly operators"};
    const struct members *members = &plan->options.members;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        world->servers[id] = server_new(world, id);
    }
    world->network = network_new(world);
    world->witness = witness_new(world);
    if (plan->follows) {
        apache_begin(world);
        neighbours_plan(world);
        plan->version_is_wanted = true;
    } else {
        late_seed_choose(world);
    }
    versions_choose(world);
    if (!plan->follows) {
        edits_choose(world);
    }
    for (size_t i = 0; i < members->count; i++) {
        struct server *server = world->servers[members->all[i].id];
        operator_provide(server, members);
        bool is_late = server == plan->late_seed.holder;
        server_start_after(server, is_late ? plan->late_seed.start_us : world_spread(world, MS, 2 * SECOND));
    }
    world->client_count = world_between(world, 2, CLIENTS_MAX);
    for (size_t i = 0; i < world->client_count; i++) {
        world->clients[i] = client_begin(world, i);
    }
    /* Turns make version 2 active, so the other runs keep to Curator's way. */
    world->plan->takes_turns = !world->plan->focus && world_one_in(world, 2);
    world->plan->version_is_wanted |= world->plan->takes_turns;
    for (size_t id = 0; id < SERVERS_MAX && world->plan->takes_turns && world->plan->is_drill; id++) {
        world->servers[id]->version = VERSION_NEWEST; /* An upgrade would be a second fault. */
    }
    world->contender_count =
        world->plan->takes_turns ? CONTENDERS_MAX : world_between(world, 2, CONTENDERS_MAX);
    for (size_t i = 0; i < world->contender_count; i++) {
        world->contenders[i] = contender_new(world, world->client_count + i);
    }
    TRACE(world, "seed %" PRIu64 ": %s, %zu servers, %zu clients and %zu with libpaddock", world->seed,
          plan->is_drill ? "a drill" : themes[plan->theme], members->count, world->client_count,
          world->contender_count);
}

uint64_t plan_run_seed(uint64_t seed, bool tracing, struct outcomes *outcomes)
{
    struct plan plan = {0};
    struct world world = {.seed = seed,
                          .random = table_hash_number(seed),
                          .tracing = tracing,
                          .counters = outcomes->counters,
                          .broken_promise = outcomes->broken_promise,
                          .plan = &plan};
    log_redirect(trace_log_line, &world);
    choose_settings(&world, &plan);
    populate(&world);
    (plan.is_drill ? drill_begin : faults_begin)(&world);
    management_begin(&world);
    world_run(&world);

    for (size_t id = 0; id < SERVERS_MAX; id++) {
        server_free(world.servers[id]);
    }
    for (size_t i = 0; i < world.client_count; i++) {
        client_end(world.clients[i]);
    }
    for (size_t i = 0; i < world.contender_count; i++) {
        contender_free(world.contenders[i]);
    }
    buf_free(&plan.guarded_writes);
    if (plan.stale_copy) {
        memory_fs_free(plan.stale_copy);
    }
    sockets_free(&world);
    if (world.apache) {
        apache_end(world.apache);
    }
    witness_free(world.witness);
    free(world.network);
    log_redirect(NULL, NULL);
    return world.fingerprint;
}
