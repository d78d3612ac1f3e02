/* The faults of a rough run. Each seed uses most kinds of one theme and a few others, since all at once would
 * mostly keep the ensemble down, where little can go wrong. */
#include "client.h"
#include "contender.h"
#include "network.h"
#include "plan.h"
#include "socket.h"
#include "witness.h"

#include <errno.h>

static uint64_t some_time(struct world *world)
{
    return world_one_in(world, 2) ? world_spread(world, 2 * MS, SECOND)
                                  : world_spread(world, 700 * MS, 9 * SECOND);
}

static uint64_t some_time_from_now(struct world *world)
{
    return world->now_us + some_time(world);
}

/* One that is awake, unless hardly any is. */
static struct server *some_server(struct world *world)
{
    struct server *server;
    int tries = 20;
    do {
        server = world->servers[world_between(world, 0, SERVERS_MAX - 1)];
    } while (!server_is_awake(server) && --tries > 0);
    return server;
}

static void count(const struct server *server, enum counter counter)
{
    server->world->counters[counter]++;
}

static void kill_process(struct server *server)
{
    count(server, COUNT_KILLS);
    server_crash(server, MEMORY_FS_KILL);
}

static void cut_power(struct server *server)
{
    count(server, COUNT_POWER_CUTS);
    server_crash(server, MEMORY_FS_POWER_CUT);
}

static void cut_all_power(struct server *server)
{
    struct world *world = server->world;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        world->servers[id]->down_us = world_spread(world, MS, 2 * SECOND);
        server_crash(world->servers[id], MEMORY_FS_POWER_CUT);
    }
    count(server, COUNT_POWER_CUTS);
}

static void crash_in_mid_job(struct server *server)
{
    server->disk.planned_crash = world_one_in(server->world, 3) ? MEMORY_FS_KILL : MEMORY_FS_POWER_CUT;
    memory_fs_halt_after(server->disk.fs, world_spread(server->world, 1, 40) - 1);
}

static void stop(struct server *server)
{
    count(server, COUNT_STOPS);
    server_stop(server);
}

static void pause_process(struct server *server)
{
    count(server, COUNT_PAUSES);
    server_pause(server, some_time(server->world));
}

static void jump_clock(struct server *server)
{
    count(server, COUNT_CLOCK_JUMPS);
    server->wall_clock_offset_ms = (int64_t)world_between(server->world, 0, 200000000) - 100000000;
}

static void slow_disk(struct server *server)
{
    server->disk.slow_until_us = some_time_from_now(server->world);
}

static void hang_disk(struct server *server)
{
    count(server, COUNT_DISK_HANGS);
    server->disk.hung_until_us = MAX(server->disk.hung_until_us, server->world->now_us + server->down_us);
}

static void fill_disk(struct server *server)
{
    server->disk.full_until_us = some_time_from_now(server->world);
    memory_fs_set_room(server->disk.fs, world_spread(server->world, 1, 4 * KIB) - 1);
}

static void fail_sync(struct server *server)
{
    server->disk.sync_will_fail = true;
    memory_fs_fail_sync(server->disk.fs, world_between(server->world, 0, 6), EIO);
}

static void damage_snapshot(struct server *server)
{
    if (world_one_in(server->world, 2)) {
        server_crash(server, MEMORY_FS_KILL);
    }
    disk_damage_newest_snapshot(server);
}

static void rot_snapshots(struct server *server)
{
    server->disk.snapshots_to_rot = world_between(server->world, 2, 4);
}

static void lose_tail(struct server *server)
{
    if (world_one_in(server->world, 2)) {
        server_stop(server);
        server->ending = server->ending == ENDS_CLEANLY ? ENDS_CLEANLY_AND_LOSES_TAIL : server->ending;
    } else {
        server_crash(server, MEMORY_FS_KILL);
        disk_lose_tail(server, false);
    }
}

static void sever(struct server *server, uint64_t peer_id, uint64_t until_us, bool loses)
{
    for (enum peer_port port = 0; port < PEER_PORTS; port++) {
        network_block(server, peer_id, port, until_us, loses);
        network_block(server->world->servers[peer_id], server->id, port, until_us, loses);
    }
}

void faults_isolate(struct server *server, uint64_t until_us, bool loses)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        sever(server, id, until_us, loses);
    }
    count(server, COUNT_PARTITIONS);
}

static void isolate(struct server *server)
{
    uint64_t until_us = some_time_from_now(server->world);
    faults_isolate(server, until_us, world_one_in(server->world, 2));
}

/* Between two sides that need not cover all servers, one way or both, on one port or both. */
static void partition(struct server *server)
{
    struct world *world = server->world;
    uint64_t near = world_one_in(world, 2) ? 0 : world_between(world, 0, 127);
    near |= 1U << server->id;
    uint64_t far = ~near & (world_one_in(world, 3) ? world_between(world, 0, 127) : 127);
    uint64_t directions = world_between(world, 1, 3);
    uint64_t ports = world_one_in(world, 2) ? 3 : world_between(world, 1, 2);
    uint64_t until_us = some_time_from_now(world);
    bool loses = world_one_in(world, 2);
    TRACE(world,
          "sides 0x%" PRIx64 " and 0x%" PRIx64 ", directions %" PRIu64 ", ports %" PRIu64 ", for %" PRIu64
          " ms",
          near, far, directions, ports, (until_us - world->now_us) / MS);
    for (size_t from = 0; from < SERVERS_MAX; from++) {
        for (size_t to = 0; to < SERVERS_MAX; to++) {
            bool cut = ((directions & 1) && (near >> from & far >> to & 1)) ||
                       ((directions & 2) && (far >> from & near >> to & 1));
            for (enum peer_port port = 0; cut && port < PEER_PORTS; port++) {
                if (ports >> port & 1) {
                    network_block(world->servers[from], to, port, until_us, loses);
                }
            }
        }
    }
    count(server, COUNT_PARTITIONS);
}

static void wipe_and_turn(struct world *world, const struct event *event)
{
    struct server *server = event->subject;
    const struct server *sleeper = world->servers[event->number];
    if (world->plan->stage != STAGE_FAULTS || !server_is_awake(server) || !server_is_paused(sleeper)) {
        return;
    }
    server->down_us = MS;
    operator_wipe(server);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (id != sleeper->id) {
            sever(server, id, sleeper->paused_until_us + 2 * SECOND, true);
        }
    }
}

/* A leader sleeps through its successor's election, and wakes with nobody to tell it. */
static void wake_alone(struct server *sleeper)
{
    uint64_t pause_us = world_between(sleeper->world, SECOND, 2 * SECOND);
    faults_isolate(sleeper, sleeper->world->now_us + pause_us + SECOND, true);
    count(sleeper, COUNT_PAUSES);
    server_pause(sleeper, pause_us);
}

/* As above, but it finds one server, which has forgotten that election. */
static void wake_among_amnesiacs(struct server *forgetful)
{
    struct world *world = forgetful->world;
    struct server *sleeper = plan_leader(world);
    if (sleeper == NULL || server_is_paused(sleeper)) {
        return;
    }
    forgetful = forgetful == sleeper ? some_server(world) : forgetful;
    uint64_t pause_us = world_between(world, SECOND, 2 * SECOND);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (id != forgetful->id) {
            sever(sleeper, id, world->now_us + pause_us + 2 * SECOND, true);
        }
    }
    count(sleeper, COUNT_PAUSES);
    server_pause(sleeper, pause_us);
    world_after(world, pause_us - world_between(world, 0, 100 * MS),
                (struct event){wipe_and_turn, forgetful, .number = sleeper->id});
}

static void reset_links(struct server *server)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        for (enum peer_port port = 0; port < PEER_PORTS; port++) {
            if (world_one_in(server->world, 2)) {
                network_reset(server, id, port);
            }
        }
    }
    count(server, COUNT_LINK_RESETS);
}

static void storm(struct server *server)
{
    network_storm(server->world, some_time_from_now(server->world));
}

/* The holder of the lock, if there is one, or else any that may want it. */
static struct contender *some_contender(struct world *world)
{
    for (size_t i = 0; i < world->contender_count; i++) {
        if (contender_holds(world->contenders[i])) {
            return world->contenders[i];
        }
    }
    return world->contenders[world_between(world, 0, world->contender_count - 1)];
}

static struct endpoint *some_client(struct world *world)
{
    return world_one_in(world, 4)
               ? contender_endpoint(some_contender(world))
               : plan_client(world,
                             world_between(world, 0, world->client_count + world->contender_count - 1));
}

/* Sessions take seconds to expire, so the first fault that may cost one holds off the mending. */
static void last_until(struct world *world, uint64_t until_us)
{
    struct plan *plan = world->plan;
    plan->faults_until_us = plan->prolonged ? plan->faults_until_us : MAX(plan->faults_until_us, until_us);
    plan->prolonged = true;
}

static void mute_client(struct server *server)
{
    struct endpoint *client = some_client(server->world);
    uint64_t directions = world_between(server->world, 1, 3);
    TRACE(server->world, "client %zu is muted in directions %" PRIu64, client->id, directions);
    for (enum direction direction = 0; client->socket && direction < DIRECTIONS; direction++) {
        client->socket->pipes[direction].muted |= directions >> direction & 1;
    }
    if (world_one_in(server->world, 2)) {
        client->offline_until_us =
            server->world->now_us + world_between(server->world, 2 * SECOND, 9 * SECOND);
        last_until(server->world, client->offline_until_us);
    }
}

/* The server and its clients are on the losing side, and no close gets through to them. */
static void strand_client(struct server *server)
{
    struct world *world = server->world;
    struct endpoint *client = some_client(world);
    if (client->socket) {
        TRACE(world, "client %zu is stranded with server %" PRIu64, client->id, client->socket->server->id);
        client->offline_until_us = world->now_us + world_between(world, 4 * SECOND, 10 * SECOND);
        client->socket->loses_close = true;
        faults_isolate(client->socket->server, client->offline_until_us, true);
        last_until(world, client->offline_until_us);
    }
}

/* Unlike a stock client, libpaddock must be right however late an answer comes. */
static void delay_last_answer(struct server *server)
{
    struct world *world = server->world;
    struct contender *contender = some_contender(world);
    for (size_t i = 0; i < world->contender_count; i++) {
        const struct socket *socket = contender_endpoint(world->contenders[i])->socket;
        contender = socket && socket->server == server ? world->contenders[i] : contender;
    }
    struct endpoint *client = contender_endpoint(contender);
    client->offline_until_us = world->now_us + world_between(world, 4 * SECOND, 9 * SECOND);
    contender_hear_late(contender);
    last_until(world, client->offline_until_us);
}

static void answer_unreported(struct server *server)
{
    struct world *world = server->world;
    struct contender *contender = some_contender(world);
    struct endpoint *client = contender_endpoint(contender);
    client->offline_until_us = world->now_us + world_between(world, 4 * SECOND, 9 * SECOND);
    contender_go_unreported(contender);
    last_until(world, client->offline_until_us);
}

static void move_client(struct server *server)
{
    struct endpoint *client = some_client(server->world);
    if (client->socket) {
        client->lose_connection(client, "it was reset");
    }
}

static void restart_client(struct server *server)
{
    struct endpoint *client = some_client(server->world);
    client->restart(client, world_one_in(server->world, 2));
}

static void ambush_next_leader(struct server *server)
{
    server->world->plan->ambushes = world_between(server->world, 1, 4);
    (world_one_in(server->world, 2) ? isolate : cut_power)(server);
}

static void strike_soon(struct world *world, struct server *server, uint64_t within_writes);

static void rebootstrap_now(struct world *world, const struct event *event)
{
    struct server *leader = plan_leader(world);
    (void)event;
    if (world->plan->stage == STAGE_FAULTS && leader && server_is_awake(leader)) {
        operator_rebootstrap(leader);
    }
}

/* Some seeds will lack the last writes. */
static void rebootstrap_with_laggards(struct server *server)
{
    struct world *world = server->world;
    for (size_t id = 0, laggards = 0; id < SERVERS_MAX && laggards < 2; id++) {
        if (world->servers[id]->cluster && !world->servers[id]->leads) {
            faults_isolate(world->servers[id], world->now_us + SECOND, true);
            laggards++;
        }
    }
    for (size_t i = 0; i < world->client_count; i++) {
        workload_write(world->clients[i]);
    }
    world_after(world, 500 * MS, (struct event){.happen = rebootstrap_now});
}

static void reconfigure_under_fire(struct server *server)
{
    int64_t asker = server->world->plan->reconfig_session;
    operator_reconfigure(server);
    if (server->world->plan->reconfig_session != asker) {
        for (size_t id = 0; id < SERVERS_MAX; id++) {
            if (server->world->servers[id]->cluster && world_one_in(server->world, 4)) {
                crash_in_mid_job(server->world->servers[id]);
            }
        }
        strike_soon(server->world, NULL, 4);
        strike_soon(server->world, NULL, 8);
    }
}

static const struct fault {
    enum theme theme;
    const char *name;
    void (*strike)(struct server *server);
    enum focus focus;
} faults[] = {
    {THEME_PROCESSES, "kill", kill_process, FOCUS_NONE},
    {THEME_PROCESSES, "power cut", cut_power, FOCUS_NONE},
    {THEME_PROCESSES, "blackout", cut_all_power, FOCUS_NONE},
    {THEME_PROCESSES, "graceful stop", stop, FOCUS_NONE},
    {THEME_PROCESSES, "pause", pause_process, FOCUS_NONE},
    {THEME_PROCESSES, "trouble for the next leaders", ambush_next_leader, FOCUS_NONE},
    {THEME_PROCESSES, "another version", versions_swap, FOCUS_NONE},
    {THEME_PROCESSES, "a new feature", versions_use_newest, FOCUS_NONE},
    {THEME_DISKS, "crash in a disk job", crash_in_mid_job, FOCUS_NONE},
    {THEME_DISKS, "slow disk", slow_disk, FOCUS_NONE},
    {THEME_DISKS, "hung disk", hang_disk, FOCUS_NONE},
    {THEME_DISKS, "full disk", fill_disk, FOCUS_NONE},
    {THEME_DISKS, "failed sync", fail_sync, FOCUS_NONE},
    {THEME_DISKS, "damaged snapshot", damage_snapshot, FOCUS_NONE},
    {THEME_DISKS, "rotting snapshots", rot_snapshots, FOCUS_NONE},
    {THEME_DISKS, "lost tail", lose_tail, FOCUS_NONE},
    {THEME_NETWORK, "isolation", isolate, FOCUS_NONE},
    {THEME_NETWORK, "isolated sleeper", wake_alone, FOCUS_NONE},
    {THEME_NETWORK, "partition", partition, FOCUS_NONE},
    {THEME_NETWORK, "link resets", reset_links, FOCUS_NONE},
    {THEME_NETWORK, "storm", storm, FOCUS_NONE},
    {THEME_SESSIONS, "muted client", mute_client, FOCUS_NONE},
    {THEME_SESSIONS, "stranded client", strand_client, FOCUS_NONE},
    {THEME_SESSIONS, "late answer", delay_last_answer, FOCUS_NONE},
    {THEME_SESSIONS, "unreported answer", answer_unreported, FOCUS_NONE},
    {THEME_SESSIONS, "moved client", move_client, FOCUS_NONE},
    {THEME_SESSIONS, "restarted client", restart_client, FOCUS_NONE},
    {THEME_SESSIONS, "clock jump", jump_clock, FOCUS_NONE},
    {THEME_OPERATOR, "wipe", operator_wipe, FOCUS_NONE},
    {THEME_OPERATOR, "wipe behind a sleeper's back", wake_among_amnesiacs, FOCUS_NONE},
    {THEME_OPERATOR, "reconfig", operator_reconfigure, FOCUS_NONE},
    {THEME_OPERATOR, "reconfig under fire", reconfigure_under_fire, FOCUS_NONE},
    {THEME_OPERATOR, "retirement", operator_retire, FOCUS_NONE},
    {THEME_OPERATOR, "bootstrapping anew", operator_rebootstrap, FOCUS_GROW},
    {THEME_OPERATOR, "bootstrapping anew with laggards", rebootstrap_with_laggards, FOCUS_SHRINK},
    {THEME_OPERATOR, "rollback", rollback_begin, FOCUS_ROLLBACK},
};

static void strike(struct world *world, const struct event *event)
{
    struct server *leader = plan_leader(world);
    struct server *server = leader && world_one_in(world, 2) ? leader : some_server(world);
    server = event->subject ? event->subject : server;
    if (world->plan->stage == STAGE_FAULTS && server_is_awake(server) && !operator_needs_calm(world)) {
        server->down_us = some_time(world);
        TRACE(world, "FAULT: %s, at server %" PRIu64 ", for %" PRIu64 " ms", faults[event->number].name,
              server->id, server->down_us / MS);
        faults[event->number].strike(server);
    }
}

static uint64_t write_time_us(const struct plan *plan)
{
    return 4 * plan->latency_us + 2 * plan->sync_us + MS;
}

static void strike_soon(struct world *world, struct server *server, uint64_t within_writes)
{
    uint64_t kind;
    do {
        kind = world_between(world, 0, ARRAY_COUNT(faults) - 1);
    } while (!(world->plan->fault_kinds >> kind & 1));
    world_after(world, world_between(world, 0, within_writes * write_time_us(world->plan)),
                (struct event){strike, server, .number = kind});
}

static void snipe(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    if (world->plan->stage == STAGE_FAULTS && !operator_needs_calm(world)) {
        server->down_us = world_spread(world, MS, SECOND);
        (world_one_in(world, 3) ? kill_process : cut_power)(server);
    }
}

void faults_note_release(struct server *server)
{
    struct world *world = server->world;
    const struct server *leader = plan_leader(world);
    if (plan_is_rough(world) && !operator_needs_calm(world) && leader && leader != server &&
        world_one_in(world, 4)) {
        sever(server, leader->id, world->now_us + world_spread(world, 20 * MS, 500 * MS),
              world_one_in(world, 2));
    }
}

void faults_note_milestone(struct server *server)
{
    struct world *world = server->world;
    struct plan *plan = world->plan;
    if (plan->snipes == 0 || !plan_is_rough(world) || !world_one_in(world, 6)) {
        return;
    }
    plan->snipes--;
    uint64_t at_us = world->now_us + world_between(world, 0, 2 * write_time_us(plan));
    if (world_one_in(world, 2)) {
        server->disk.hung_until_us = MAX(server->disk.hung_until_us, at_us + 1);
    }
    world_at(world, at_us, (struct event){snipe, .process = server});
}

void faults_note_leader(struct server *leader)
{
    struct world *world = leader->world;
    if (world->plan->ambushes > 0) {
        world->plan->ambushes--;
        strike_soon(world, world_one_in(world, 4) ? NULL : leader, 1);
    }
}

static void plan_fault(struct world *world, const struct event *event);

/* Goes on once the zxid has passed the event's number. */
static void await_write(struct world *world, const struct event *event)
{
    uint64_t zxid = (uint64_t)state_zxid(witness_state(world));
    if (zxid > event->number || world->now_us >= world->plan->faults_until_us) {
        plan_fault(world, event);
    } else {
        workload_write(world->clients[world_between(world, 0, world->client_count - 1)]);
        world_after(world, 100 * MS, (struct event){await_write, .number = MIN(zxid, event->number)});
    }
}

static void end_lull(struct world *world, const struct event *event)
{
    (void)event;
    await_write(world, &(struct event){.number = (uint64_t)state_zxid(witness_state(world))});
}

/* Clients are stirred first, so that the fault finds requests at every stage. Faults come in clusters, so
 * that they also strike the recovery from another. Between clusters, most runs let a write through. */
static void plan_fault(struct world *world, const struct event *event)
{
    (void)event;
    const struct plan *plan = world->plan;
    if (world->now_us >= plan->faults_until_us) {
        plan_end_faults(world);
        return;
    }
    for (size_t i = 0; i < world->client_count; i++) {
        if (world_one_in(world, 2)) {
            workload_burst(world->clients[i]);
        }
    }
    contender_act(world->contenders[world_between(world, 0, world->contender_count - 1)]);
    strike_soon(world, NULL, 1);
    if (world_one_in(world, 3)) {
        world_after(world, world_spread(world, write_time_us(plan) / 4, 20 * write_time_us(plan)),
                    (struct event){.happen = plan_fault});
    } else {
        world_after(world, world_between(world, 0, plan->fault_gap_us),
                    (struct event){.happen = plan->relentless ? plan_fault : end_lull});
    }
}

void faults_begin(struct world *world)
{
    struct plan *plan = world->plan;
    for (size_t kind = 0; kind < ARRAY_COUNT(faults); kind++) {
        plan->fault_kinds |= (uint64_t)(faults[kind].theme == plan->theme && !world_one_in(world, 3)) << kind;
    }
    for (uint64_t kinds = world_spread(world, 1, plan->theme == THEME_SESSIONS ? 3 : 15); kinds > 0;
         kinds--) {
        plan->fault_kinds |= UINT64_C(1) << world_between(world, 0, ARRAY_COUNT(faults) - 1);
    }
    for (size_t kind = 0; plan->focus && kind < ARRAY_COUNT(faults); kind++) {
        plan->fault_kinds = faults[kind].focus == plan->focus ? UINT64_C(1) << kind : plan->fault_kinds;
    }
    for (size_t kind = 0; plan->follows && kind < ARRAY_COUNT(faults); kind++) {
        bool fits = faults[kind].theme != THEME_OPERATOR || faults[kind].strike == operator_wipe;
        plan->fault_kinds &= ~((uint64_t)!fits << kind);
        plan->fault_kinds |= (uint64_t)(faults[kind].strike == kill_process) << kind;
    }
    plan->ambushes = world_one_in(world, 4);
    plan->snipes = world_one_in(world, 2) ? world_between(world, 1, 8) : 0;
    plan->relentless = world_one_in(world, 4);
    plan->fault_gap_us =
        plan->theme == THEME_SESSIONS ? 4 * SECOND : world_spread(world, 200 * MS, 2 * SECOND);
    world_after(world, world_between(world, 0, 2 * SECOND), (struct event){.happen = plan_fault});
}

/* Pauses and hangs run their course. */
void faults_mend(struct world *world)
{
    network_heal(world);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        struct server *server = world->servers[id];
        server->disk.slow_until_us = server->disk.full_until_us = 0;
        server->down_us = MS;
        server_start(server);
    }
    struct endpoint *client;
    for (size_t id = 0; (client = plan_client(world, id)); id++) {
        client->offline_until_us = 0;
    }
}
