/* Drills: one fault at a time strikes the leader of a healthy ensemble. No session may expire, the clients of
 * the other servers keep their connections, and their writes wait no longer than docs/testing.md says. */
#include "client.h"
#include "plan.h"

#define LOOK_INTERVAL_US (250 * MS)
#define SETTLE_US_MAX (30 * SECOND)
#define ABDICATION_US_MAX (2 * SECOND)
#define HEALTHY_WRITE_US_MAX (50 * MS)

static void kill_leader(struct server *leader)
{
    server_crash(leader, MEMORY_FS_KILL);
}

static void power_off(struct server *leader)
{
    server_crash(leader, MEMORY_FS_POWER_CUT);
}

/* At times for longer than any session lasts. */
static void pause_leader(struct server *leader)
{
    server_pause(leader, leader->down_us * world_between(leader->world, 1, 4));
}

static void cut_off(struct server *leader)
{
    faults_isolate(leader, leader->world->now_us + leader->down_us, false);
}

static void expect_abdication(struct world *world, const struct event *event)
{
    CHECK(world, !event->process->leads, "a hung disk deposes", "server %" PRIu64 " still leads",
          event->process->id);
}

static void hang_disk(struct server *leader)
{
    world_after(leader->world, ABDICATION_US_MAX, (struct event){expect_abdication, .process = leader});
    leader->disk.hung_until_us = leader->world->now_us + leader->down_us;
}

static void jump_clock(struct server *leader)
{
    leader->wall_clock_offset_ms += world_one_in(leader->world, 2) ? 3600000 : -3600000;
    leader->world->plan->steady = true;
}

static const struct drill {
    const char *name;
    void (*strike)(struct server *leader);
    uint64_t write_us_max;
} drills[] = {
    {"a clock jump", jump_clock, HEALTHY_WRITE_US_MAX},
    {"a pause", pause_leader, 1500 * MS},
    /* The rest need a second voter. */
    {"a kill", kill_leader, 100 * MS},
    {"a graceful stop", server_stop, 50 * MS},
    {"a power cut", power_off, 1500 * MS},
    {"a partition", cut_off, 1500 * MS},
    {"a hung disk", hang_disk, 1500 * MS},
};

static void await_health(struct world *world, const struct event *event);

static void stir(struct world *world, const struct event *event)
{
    (void)event;
    for (size_t i = 0; i < world->client_count; i++) {
        workload_burst(world->clients[i]);
        workload_write(world->clients[i]);
    }
}

static void strike(struct world *world, const struct event *event)
{
    (void)event;
    struct plan *plan = world->plan;
    struct configuration configuration = configuration_of_members(&plan->options.members);
    bool alone = configuration_voters(&configuration) == 1;
    const struct drill *drill = &drills[world_between(world, 0, alone ? 1 : ARRAY_COUNT(drills) - 1)];
    struct server *leader = plan_leader(world);
    TRACE(world, "DRILL: %s of server %" PRIu64, drill->name, leader->id);
    world->counters[COUNT_DRILLS]++;
    plan->steady = false;
    plan->victim = leader;
    plan->write_us_max = alone ? 0 : drill->write_us_max;
    leader->down_us = world_between(world, 2 * SECOND, 3 * SECOND);
    drill->strike(leader);
    world_after(world, world_between(world, 0, 5 * MS), (struct event){.happen = stir});
    plan->settle_by_us = world->now_us + SETTLE_US_MAX;
    world_after(world, leader->down_us, (struct event){.happen = await_health});
}

/* The event's number counts the looks in a row that found it healthy. */
static void await_health(struct world *world, const struct event *event)
{
    struct plan *plan = world->plan;
    const char *ailment = plan_ailment(world);
    CHECK(world, world->now_us < plan->settle_by_us, "progress", "after a drill, %s",
          ailment ? ailment : "it does not stay healthy");
    if (ailment || event->number < 2) {
        world_after(world, LOOK_INTERVAL_US,
                    (struct event){await_health, .number = ailment ? 0 : event->number + 1});
    } else if (plan->drills_left-- == 0) {
        plan_end_faults(world);
    } else {
        plan->steady = true;
        plan->victim = NULL;
        plan->write_us_max = HEALTHY_WRITE_US_MAX;
        uint64_t wait_us = world_between(world, 0, 300 * MS);
        world_after(world, wait_us, (struct event){.happen = stir});
        world_after(world, wait_us + world_between(world, 0, 4 * MS), (struct event){.happen = strike});
    }
}

void drill_begin(struct world *world)
{
    world->plan->drills_left = world_between(world, 1, 3);
    world->plan->settle_by_us = SETTLE_US_MAX;
    world_after(world, LOOK_INTERVAL_US, (struct event){.happen = await_health});
}
