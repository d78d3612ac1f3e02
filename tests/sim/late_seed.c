/* One first member has data, and starts after the empty ones have bootstrapped without it. Its seed must
 * replace their tree unless a client has written there. If one has, it must stop, and the operator gives its
 * data up. */
#include "plan.h"
#include "socket.h"
#include "witness.h"

void late_seed_choose(struct world *world)
{
    struct plan *plan = world->plan;
    struct configuration configuration = configuration_of_members(&plan->options.members);
    if (plan->is_drill || plan->focus || configuration_voters(&configuration) < 3 ||
        !world_one_in(world, 12)) {
        return;
    }
    do {
        plan->late_seed.holder =
            world->servers[configuration.members[world_between(world, 0, configuration.count - 1)].id];
    } while (!configuration_votes(&configuration, plan->late_seed.holder->id));
    plan->late_seed.start_us = world_between(world, 4 * SECOND, 10 * SECOND);
    plan->late_seed.clients_wait = world_one_in(world, 2);
    plan->late_seed.awaits_visit = plan->late_seed.clients_wait && world->seed % 2 == 0;
    plan->faults_until_us += plan->late_seed.start_us;
    plan->service_options.read_only_mode = false;
    server_plant_seed(plan->late_seed.holder);
}

bool late_seed_awaits_visit(const struct world *world)
{
    return world->plan->late_seed.awaits_visit && !world->plan->late_seed.settled;
}

/* Those that do not wait get in at about the time of the seed, and race it. */
bool late_seed_keeps_away(const struct world *world, const struct endpoint *client)
{
    const struct late_seed *late = &world->plan->late_seed;
    return late->holder && !late->settled && !(late->awaits_visit && client->id == 0) &&
           (late->clients_wait || world->now_us + 300 * MS < late->start_us);
}

static void restart_clients(struct world *world, const struct event *event)
{
    (void)event;
    plan_restart_clients(world);
}

void late_seed_note_bootstrap(struct world *world, bool replaces_a_tree)
{
    world->plan->late_seed.settled = true;
    if (replaces_a_tree) {
        CHECK(world, !witness_has_seen_a_change(world), "no acknowledged write lost",
              "a seed replaces a tree that clients have written to");
        world->counters[COUNT_TREES_REPLACED]++;
        /* Their sessions ended with the tree, which held nothing of theirs. */
        world_after(world, 0, (struct event){.happen = restart_clients});
    }
}

bool late_seed_may_give_up(struct server *server)
{
    struct world *world = server->world;
    if (server != world->plan->late_seed.holder || world->plan->late_seed.settled ||
        !witness_has_seen_a_change(world)) {
        return false;
    }
    world->counters[COUNT_SEEDS_REFUSED]++;
    server->ending = ENDS_WIPED;
    return true;
}
