/* A majority is put back from copies of its disks, and takes other writes. Then the rest return, with a
 * history that the witness has forgotten. No client may see that history, and they must end as the others. */
#include "client.h"
#include "plan.h"
#include "witness.h"

#define LOOK_INTERVAL_US (100 * MS)

static void stop_waiting(struct world *world, const struct event *event)
{
    (void)event;
    world->plan->rollback.needs_calm = false;
}

static bool majority_has_moved_on(const struct world *world, int64_t zxid)
{
    bool moved_on = plan_leader(world) != NULL;
    for (size_t id = 0; id < SERVERS_MAX && moved_on; id++) {
        const struct server *server = world->servers[id];
        moved_on = !(world->plan->rollback.majority >> id & 1) ||
                   (server_is_awake(server) && service_mode(server->service) == SERVICE_SERVING &&
                    state_zxid(cluster_state(server->cluster)) > zxid);
    }
    return moved_on;
}

/* While the majority has no leader, it looks like servers that merely lag. So it is left in peace. */
static void bring_back(struct world *world, const struct event *event)
{
    struct rollback *rollback = &world->plan->rollback;
    if (!majority_has_moved_on(world, (int64_t)event->number)) {
        workload_write(world->clients[0]);
        world_after(world, LOOK_INTERVAL_US, *event);
        return;
    }
    if (rollback->one_is_away) {
        faults_isolate(world->servers[__builtin_ctz(rollback->majority)], world->now_us + 3 * SECOND / 2,
                       true);
    }
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (world->servers[id]->is_forked) {
            TRACE(world, "server %zu returns with the forgotten history", id);
            world->servers[id]->in_use = true;
            server_start(world->servers[id]);
        }
    }
    world_after(world, 2 * SECOND, (struct event){.happen = stop_waiting});
    rollback->needs_calm = true;
}

static void await_calm(struct world *world, const struct event *event)
{
    world->plan->rollback.needs_calm = true;
    faults_mend(world);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        server_crash(world->servers[id], MEMORY_FS_KILL); /* This calls off the faults that lie in wait. */
    }
    world_after(world, 10 * SECOND, (struct event){bring_back, .number = event->number});
}

static void put_back(struct world *world, const struct event *event)
{
    struct rollback *rollback = &world->plan->rollback;
    TRACE(world, "servers 0x%x are put back to entry %" PRIu64, rollback->majority, event->number);
    plan_restart_clients(world);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        struct server *server = world->servers[id];
        server->down_us = world_spread(world, MS, SECOND);
        server_crash(server, MEMORY_FS_KILL);
        if (rollback->copies[id]) {
            disk_replace(server, rollback->copies[id]);
            rollback->copies[id] = NULL;
        } else if (server->in_use) {
            server->in_use = false;
            server->is_forked = true;
        }
    }
    witness_rewind(world, event->number);
    world->counters[COUNT_ROLLBACKS]++;
    uint64_t zxid = (uint64_t)state_zxid(witness_machine(world)->state);
    rollback->needs_calm = rollback->one_is_away;
    world_after(world, world_spread(world, MS, 3 * SECOND),
                (struct event){rollback->one_is_away ? bring_back : await_calm, .number = zxid + 2});
}

static void force_election(struct world *world, const struct event *event)
{
    struct server *leader = plan_leader(world);
    (void)event;
    if (leader) {
        leader->down_us = MS;
        server_crash(leader, MEMORY_FS_KILL);
    }
}

static void write_many(struct world *world, const struct event *event)
{
    for (size_t i = 0; i < world->client_count; i++) {
        workload_write(world->clients[i]);
    }
    if (world->now_us < event->number) {
        world_after(world, 10 * MS, *event);
    }
}

void rollback_begin(struct server *server)
{
    struct world *world = server->world;
    struct rollback *rollback = &world->plan->rollback;
    struct configuration configuration;
    /* A read-only session may be shown anything that its server once had. */
    if (!operator_can_spare_one(world, &configuration) || operator_is_changing(world) ||
        world->plan->service_options.read_only_mode || world->plan->rebootstrapped ||
        world->plan->version_is_wanted) {
        return;
    }
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (world->servers[id]->version != VERSION_NEWEST ||
            (world->servers[id]->in_use && !configuration_find(&configuration, id))) {
            return;
        }
    }
    for (size_t copies = 0, at = world_between(world, 0, configuration.count - 1);
         copies < configuration_majority(&configuration); at = (at + 1) % configuration.count) {
        uint64_t id = configuration.members[at].id;
        if (configuration.members[at].votes) {
            rollback->majority |= 1U << id;
            rollback->copies[id] = disk_copy(world->servers[id]);
            copies++;
        }
    }
    uint64_t after_us = world_spread(world, 100 * MS, 4 * SECOND);
    rollback->one_is_away = world->plan->focus && world_one_in(world, 2);
    world->plan->snipes = rollback->one_is_away ? 0 : world->plan->snipes;
    /* The forgotten history then has the terms that the majority will use again. */
    for (uint64_t elections = rollback->one_is_away ? 1 : world_between(world, 0, 2); elections > 0;
         elections--) {
        world_after(world, rollback->one_is_away ? MS : elections * SECOND,
                    (struct event){.happen = force_election});
        after_us += SECOND;
    }
    if (rollback->one_is_away) {
        after_us +=
            SECOND; /* The longer log then wins a vote, and its snapshot leaves no digest to compare. */
        world_after(world, 3 * SECOND / 2, (struct event){write_many, .number = world->now_us + 2 * SECOND});
    }
    world->plan->faults_until_us = MAX(world->plan->faults_until_us, world->now_us + after_us + SECOND);
    world_after(world, after_us, (struct event){put_back, .number = witness_machine(world)->applied});
}
