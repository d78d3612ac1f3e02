#include "server.h"

#include "apache.h"
#include "base/random.h"
#include "network.h"
#include "plan.h"
#include "socket.h"
#include "state/inspect.h"
#include "witness.h"

#include <stdlib.h>

#define FIRST_WALL_CLOCK_MS INT64_C(1700000000000)

/* More turns than this in a row, each asking for the next at once with no input between, is a busy loop. */
enum { IDLE_TURNS_MAX = 1000 };

static uint64_t monotonic_us(void *arg)
{
    const struct server *server = arg;
    return server->world->now_us + server->uptime_offset_us;
}

static int64_t wall_clock_ms(void *arg)
{
    const struct server *server = arg;
    return FIRST_WALL_CLOCK_MS + (int64_t)(server->world->now_us / MS) + server->wall_clock_offset_ms;
}

static void fill_randomly(void *arg, void *bytes, size_t count)
{
    const struct server *server = arg;
    for (size_t i = 0; i < count; i++) {
        ((uint8_t *)bytes)[i] = (uint8_t)random_next(&server->world->random);
    }
}

static void note_members_changed(void *arg)
{
    ((struct server *)arg)->members_stale = true;
}

static void note_failure(void *arg, const char *why)
{
    struct server *server = arg;
    TRACE(server->world, "server %" PRIu64 " gives up: %s", server->id, why);
    server->ending = ENDS_PLAINLY;
    if (strstr(why, "without this server's data") && late_seed_may_give_up(server)) {
        return;
    }
    CHECK(server->world, server->disk.sync_will_fail, "no unexpected stop", "server %" PRIu64 " gave up: %s",
          server->id, why);
    server->world->counters[COUNT_FAILED_SYNCS]++;
}

static void note_start_over(void *arg, const char *why)
{
    struct server *server = arg;
    CHECK(server->world, server->disk.has_lost_entries || server->is_forked, "no needless start-over",
          "server %" PRIu64 " sets its data aside: %s", server->id, why);
    TRACE(server->world, "server %" PRIu64 " starts over: %s", server->id, why);
    server->ending = ENDS_TO_START_OVER;
}

struct server *server_new(struct world *world, uint64_t id)
{
    struct server *server = must_zalloc(sizeof *server);
    server->world = world;
    server->id = id;
    server->disk.fs = memory_fs_new(random_next(&world->random));
    return server;
}

static void check_state(const struct server *server)
{
    struct error err;
    CHECK(server->world, state_check(cluster_state(server->cluster), &err) == 0, "sound state",
          "server %" PRIu64 ": %s", server->id, err.text);
}

static void free_process(struct server *server)
{
    check_state(server);
    service_free(server->service);
    if (server->follow) {
        neighbour_end(server);
    }
    cluster_free(server->cluster);
    disk_drop_jobs(server);
    store_close(server->store);
    server->cluster = NULL;
    server->life++;
}

void server_free(struct server *server)
{
    if (server->cluster) {
        sockets_orphan(server, false);
        free_process(server);
    }
    memory_fs_free(server->disk.fs);
    free(server);
}

static void start_now(struct world *world, const struct event *event)
{
    (void)world;
    server_start(event->subject);
}

void server_start_after(struct server *server, uint64_t delay_us)
{
    world_after(server->world, delay_us, (struct event){start_now, .subject = server});
}

void server_crash(struct server *server, enum memory_fs_crash kind)
{
    struct world *world = server->world;
    bool power_cut = kind == MEMORY_FS_POWER_CUT;
    TRACE(world, "server %" PRIu64 " %s", server->id, power_cut ? "loses power" : "ends");
    if (server->cluster) {
        sockets_orphan(server, !power_cut);
        network_orphan(server, !power_cut);
        free_process(server);
        server_start_after(server, server->down_us);
    }
    memory_fs_crash(server->disk.fs, kind);
    server->disk.sync_will_fail = false;
    server->ending = ENDS_PLAINLY;
    server->paused_until_us = 0;
}

static void note_changes(struct server *server)
{
    bool leads = cluster_role(server->cluster) == ROLE_LEADER;
    if (leads && !server->leads && !server->is_stranger) {
        struct cluster_view view;
        cluster_view(server->cluster, &view);
        CHECK(server->world, !server->world->plan->steady, "no needless election",
              "server %" PRIu64 " takes over from a healthy leader", server->id);
        witness_leader(server->world, server->id, view.term);
        faults_note_leader(server);
    }
    server->leads = leads;
    if (server->members_stale) {
        struct members members;
        cluster_members(server->cluster, &members);
        server->members_stale = false;
        server->listed = 0;
        for (size_t i = 0; i < members.count; i++) {
            server->listed |= 1U << members.all[i].id;
        }
    }
}

static void plan_turn(struct server *server);

static void ring_timer(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    if (event->number != server->timer_us) {
        return;
    }
    server->timer_us = NEVER;
    if (world->now_us >= server->due_us) {
        plan_turn(server);
    } else {
        server->timer_us = server->due_us;
        world_at(world, server->due_us,
                 (struct event){ring_timer, .number = server->due_us, .process = server});
    }
}

static struct store_options folders_of(const struct server *server)
{
    const struct plan *plan = server->world->plan;
    return (struct store_options){DATA_DIR, LOG_DIR, plan->segment_bytes,
                                  .keeps_history = plan->keeps_history};
}

/* As src/datadir/prepare.c, on lines that name no other voter. Such a server is the quickest to refuse. */
static int try_start_alone(const struct server *server, struct memory_fs *fs, struct error *err)
{
    struct store_options options = folders_of(server);
    struct identity identity = {.server_id = server->id};
    struct store_contents contents;
    struct recovered recovered;
    struct store *store = store_open(memory_fs_interface(fs), &options, &contents, err);
    int rc = store ? recovery_load(store, &contents, false, &recovered, err) : err->code;
    if (rc == 0) {
        rc = identity_check(&identity, &recovered, err);
        recovery_free(&recovered);
    }
    store_close(store);
    return rc;
}

/* On copies of its disk. If the server could start before the move, it can after a crash at any step. */
static void crash_at_each_step_aside(const struct server *server, enum memory_fs_crash kind)
{
    struct store_options options = folders_of(server);
    struct error err;
    for (uint64_t steps = 0, goes_on = true; goes_on; steps++) {
        struct memory_fs *copy = disk_copy(server);
        goes_on = try_start_alone(server, copy, &err) == 0;
        if (goes_on) {
            memory_fs_halt_after(copy, steps);
            (void)recovery_set_aside(memory_fs_interface(copy), &options, &err);
            goes_on = memory_fs_halted(copy);
            memory_fs_crash(copy, kind);
            CHECK(server->world, try_start_alone(server, copy, &err) == 0, "recovery",
                  "server %" PRIu64 " cannot start after step %" PRIu64 " of setting its data aside: %s",
                  server->id, steps, err.text);
        }
        memory_fs_free(copy);
    }
}

/* Now and then the power fails half-way. */
static void set_aside(struct server *server)
{
    struct world *world = server->world;
    struct memory_fs *fs = server->disk.fs;
    struct store_options options = folders_of(server);
    struct error err;
    crash_at_each_step_aside(server, world_one_in(world, 2) ? MEMORY_FS_KILL : MEMORY_FS_POWER_CUT);
    memory_fs_set_room(fs, MEMORY_FS_UNLIMITED);
    if (world_one_in(world, 4)) {
        memory_fs_halt_after(fs, world_between(world, 0, 30));
    }
    bool done = recovery_set_aside(memory_fs_interface(fs), &options, &err) == 0;
    CHECK(world, done || memory_fs_halted(fs), "recovery", "server %" PRIu64 ": %s", server->id, err.text);
    memory_fs_crash(fs, MEMORY_FS_POWER_CUT);
    server->whole = false;
    server->disk.has_lost_entries = !done;
    if (done) {
        server->is_forked = false;
        server->disk.received_index = 0;
        world->counters[COUNT_SET_ASIDE]++;
    }
}

static void end_process(struct server *server)
{
    enum ending ending = server->ending;
    struct error err;
    bool marked = false;
    if (ending == ENDS_CLEANLY || ending == ENDS_CLEANLY_AND_LOSES_TAIL) {
        disk_await_syncs(server);
        marked = store_mark_log(server->store, cluster_ensemble_id(server->cluster), &err) == 0;
    }
    server_crash(server, MEMORY_FS_KILL);
    if (ending == ENDS_TO_START_OVER) {
        set_aside(server);
    } else if (ending == ENDS_WIPED) {
        disk_wipe(server);
        server->world->plan->late_seed.settled = true;
    } else if (ending == ENDS_CLEANLY_AND_LOSES_TAIL && marked) {
        disk_lose_tail(server, true);
    }
}

static void finish_turn(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    if (server->follow) {
        neighbour_tend(server);
    }
    uint64_t wait_ms = service_flush(server->service);
    note_changes(server);
    invariants_check(server);
    if (cluster_stopped(server->cluster)) {
        end_process(server);
        return;
    }
    server->idle_turns = wait_ms == 0 ? server->idle_turns + 1 : 0;
    CHECK(world, server->idle_turns < IDLE_TURNS_MAX, "no busy loop", "server %" PRIu64 " never waits",
          server->id);
    server->due_us = world->now_us + wait_ms * MS;
    if (server->due_us < server->timer_us) {
        server->timer_us = server->due_us;
        world_at(world, server->due_us,
                 (struct event){ring_timer, .number = server->due_us, .process = server});
    }
}

static void take_turn(struct world *world, const struct event *event)
{
    event->process->turn_planned = false;
    service_advance(event->process->service);
    finish_turn(world, event);
}

static void plan_turn(struct server *server)
{
    if (!server->turn_planned) {
        server->turn_planned = true;
        world_after(server->world, world_between(server->world, 10, 200),
                    (struct event){take_turn, .process = server});
    }
}

void server_wake(struct server *server)
{
    if (server->world->seed % 8 == 0) { /* In every run, it would take a tenth of the time. */
        invariants_check(server);
    }
    server->idle_turns = 0;
    plan_turn(server);
}

/* A process can stop anywhere. The worst place is between making a reply and writing it. */
void server_pause(struct server *server, uint64_t duration_us)
{
    struct world *world = server->world;
    TRACE(world, "server %" PRIu64 " pauses for %" PRIu64 " ms", server->id, duration_us / MS);
    server->paused_until_us = world->now_us + duration_us;
    if (server->turn_planned) {
        world->speaker = server;
        service_advance(server->service);
        world_at(world, server->paused_until_us, (struct event){finish_turn, .process = server});
    }
}

void server_stop(struct server *server)
{
    TRACE(server->world, "server %" PRIu64 " is told to stop", server->id);
    server->world->speaker = server;
    server->ending = server->ending == ENDS_PLAINLY ? ENDS_CLEANLY : server->ending;
    cluster_stop(server->cluster);
    server_wake(server);
}

static void check_start(const struct server *server, bool went_well, const struct error *err)
{
    CHECK(server->world, went_well, "recovery", "server %" PRIu64 " cannot start: %s", server->id, err->text);
}

static void open_store(struct server *server, struct store_contents *contents)
{
    struct store_options options = folders_of(server);
    struct error err;
    server->world->speaker = server;
    memory_fs_set_room(server->disk.fs, MEMORY_FS_UNLIMITED);
    server->store = store_open(memory_fs_interface(server->disk.fs), &options, contents, &err);
    check_start(server, server->store != NULL, &err);
}

static void recover(struct server *server, struct recovered *recovered)
{
    struct store_contents contents;
    struct error err;
    open_store(server, &contents);
    check_start(server, recovery_load(server->store, &contents, true, recovered, &err) == 0, &err);
    check_start(server, recovered->loss.code == 0 || server->disk.has_lost_entries, &recovered->loss);
}

struct error server_find_loss(struct server *server)
{
    struct store_contents contents;
    struct recovered recovered;
    struct error err;
    open_store(server, &contents);
    if (recovery_load(server->store, &contents, false, &recovered, &err) == 0) {
        err = recovered.loss;
        recovery_free(&recovered);
    }
    store_close(server->store);
    return err;
}

struct log_position server_find_log_end(struct server *server, struct log_position *mark)
{
    struct store_contents contents;
    struct recovered recovered;
    struct error err;
    open_store(server, &contents);
    check_start(server, recovery_load(server->store, &contents, false, &recovered, &err) == 0, &err);
    *mark = contents.mark.ensemble_id == recovered.meta.hard_state.ensemble_id ? contents.mark.synced
                                                                               : (struct log_position){0};
    recovery_free(&recovered);
    store_close(server->store);
    return recovered.log_end;
}

void server_plant_seed(struct server *server)
{
    struct store_contents contents;
    struct state *state = state_new();
    struct seed_header header = {{true, 0, 1}, .zxid_floor = seed_next_epoch(0)};
    struct error err;
    open_store(server, &contents);
    int rc =
        seed_write(memory_fs_interface(server->disk.fs), store_seed_path(server->store), header, state, &err);
    check_start(server, rc == 0, &err);
    store_close(server->store);
    state_free(state);
}

/* Takes what was recovered and closes the store. Now and then the power fails half-way. */
static bool try_reseed(struct server *server, struct recovered *recovered)
{
    struct world *world = server->world;
    struct memory_fs *fs = server->disk.fs;
    struct error err;
    if (world_one_in(world, 4)) {
        memory_fs_halt_after(fs, world_between(world, 0, 25));
    }
    bool done = recovery_reseed(memory_fs_interface(fs), server->store, recovered, &err) == 0;
    check_start(server, done || memory_fs_halted(fs), &err);
    TRACE(world, "server %" PRIu64 " %s", server->id, done ? "is reseeded" : "loses power while it reseeds");
    recovery_free(recovered);
    store_close(server->store);
    memory_fs_crash(fs, MEMORY_FS_POWER_CUT);
    server->disk.received_index = 0;
    server->disk.has_lost_entries =
        !done; /* With nothing to keep, it leaves no seed to say what it was doing. */

    return done;
}

struct seed_header server_reseed(struct server *server)
{
    struct recovered recovered;
    do {
        recover(server, &recovered);
    } while (!try_reseed(server, &recovered));
    server->has_former_log = false;
    recover(server, &recovered);
    recovery_free(&recovered);
    store_close(server->store);
    return recovered.seed;
}

static bool must_reseed(const struct server *server, const struct recovered *recovered)
{
    return recovered->half_reseeded || (recovered->meta.standalone && !server->options.standalone);
}

void server_start(struct server *server)
{
    struct world *world = server->world;
    const struct late_seed *late = &world->plan->late_seed;
    if (!server->in_use || server->cluster || (server == late->holder && world->now_us < late->start_us)) {
        return;
    }
    server->options.version = server->version;
    TRACE(world, "server %" PRIu64 " starts", server->id);
    struct recovered recovered;
    for (recover(server, &recovered); must_reseed(server, &recovered); recover(server, &recovered)) {
        (void)try_reseed(server, &recovered);
    }
    server->has_former_log = server->is_stranger;
    struct error err;
    struct identity identity = cluster_identity(&server->options);
    check_start(server, identity_check(&identity, &recovered, &err) == 0, &err);

    recovered.meta.seed_required.present |= server->joins_only && !server->has_meta;
    struct cluster_host host = {server,         monotonic_us,  wall_clock_ms,        fill_randomly,
                                network_send,   disk_take_job, note_members_changed, note_failure,
                                note_start_over};
    server->uptime_offset_us = world_one_in(world, 2) ? 0 : world_between(world, 0, 1000000 * SECOND);
    server->disk.last_appended = recovered.log.last;
    server->cluster = cluster_new(&server->options, &host, &recovered);
    server->service = service_new(&world->plan->service_options, &(struct service_host){0}, server->cluster);
    if (world->apache) {
        neighbour_begin(server);
    }
    server->turn_planned = server->leads = false;
    server->members_stale = true;
    server->standing = (struct standing){.leader_id = NO_SERVER};
    server->timer_us = NEVER;
    check_state(server);
    note_changes(server);
    server_wake(server);
}
