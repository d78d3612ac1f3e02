/* Changing the members as a Helm chart or Ansible does: new lines, and restarts in any order, while the run's
 * faults go on. Nobody waits for a server to be ready. Some edits are rolled back half-way. */
#include "plan.h"
#include "witness.h"

#define STUCK_US (12 * SECOND)

static unsigned ids_of(const struct members *members)
{
    unsigned ids = 0;
    for (size_t i = 0; i < members->count; i++) {
        ids |= 1U << members->all[i].id;
    }
    return ids;
}

static unsigned voters_of(const struct configuration *configuration)
{
    unsigned ids = 0;
    CONFIGURATION_EACH (member, configuration) {
        ids |= (unsigned)member->votes << member->id;
    }
    return ids;
}

static size_t count_of(unsigned ids)
{
    return (size_t)__builtin_popcount(ids);
}

static uint64_t hash_of(const struct members *members)
{
    struct configuration configuration = configuration_of_members(members);
    return configuration_hash(&configuration);
}

void edits_check_step(struct world *world, const struct configuration *before,
                      const struct configuration *now)
{
    struct edits *edits = &world->plan->edits;
    CHECK(world,
          configuration_majority(before) + configuration_majority(now) >
              count_of(voters_of(before) | voters_of(now)),
          "one majority", "the members go from %s to %s, whose majorities need not meet",
          configuration_describe(before).text, configuration_describe(now).text);
    if (witness_machine(world)->reconfig) {
        return;
    }
    CHECK(world, edits->active, "lagging lines do no harm", "the members become %s, and nobody has asked",
          configuration_describe(now).text);
    CHECK(world,
          edits->steps++ > 0 || count_of(edits->given & voters_of(before)) >= configuration_majority(before),
          "an edit takes a majority", "the members become %s before most of %s have had the lines",
          configuration_describe(now).text, configuration_describe(before).text);
}

bool edits_need_calm(const struct world *world)
{
    const struct edits *edits = &world->plan->edits;
    for (size_t id = 0; id < SERVERS_MAX && edits->active && edits->needs_calm; id++) {
        if (world->servers[id]->in_use && !world->servers[id]->has_meta) {
            return true;
        }
    }
    return false;
}

/* A server that the lines leave out runs on its former ones. */
static void restart_on_lines(struct server *server)
{
    struct world *world = server->world;
    struct edits *edits = &world->plan->edits;
    bool stays = members_find(&edits->after, server->id);
    TRACE(world, "server %" PRIu64 " gets the edited lines", server->id);
    server->down_us = world_spread(world, MS, SECOND);
    server_crash(server, MEMORY_FS_KILL);
    bool may_return = server->whole && !server->has_former_log && !server->is_stranger;
    bool is_new = !(ids_of(&edits->before) >> server->id & 1) && !edits->rolled_back;
    if (is_new && !(may_return && world_one_in(world, 2))) {
        disk_wipe(server);
    }
    operator_provide(server, stays ? &edits->after : &edits->before);
    server->options.edited_members.count = 0;
    if (!stays) {
        server->options.edited_members = edits->after;
    }
    server->joins_only = !edits->needs_calm;
    server->version = VERSION_NEWEST;
    server_start_after(server, server->down_us);
    edits->to_restart &= ~(1U << server->id);
    edits->given |= edits->goes_back ? 0 : 1U << server->id;
}

static void turn_back(struct world *world)
{
    struct edits *edits = &world->plan->edits;
    struct members other = edits->before;
    TRACE(world, "the edit is rolled back");
    edits->before = edits->after;
    edits->after = other;
    edits->to_restart = ids_of(&edits->after);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        edits->to_restart |= (unsigned)world->servers[id]->in_use << id & ids_of(&edits->before);
    }
    edits->rolled_back = true;
    edits->goes_back = !edits->goes_back;
    edits->turn_back_us = NEVER;
    world->counters[COUNT_EDITS_ROLLED_BACK]++;
}

/* No log may still hold a step that a later leader could commit. */
static bool is_done(const struct world *world)
{
    const struct edits *edits = &world->plan->edits;
    uint64_t hash = hash_of(&edits->after);
    struct members stored;
    operator_members(world, &stored);
    bool done = configuration_hash(witness_configuration(world)) == hash &&
                (state_stored_config(witness_machine(world)->state).data == NULL || hash_of(&stored) == hash);
    for (size_t i = 0; i < edits->after.count && done; i++) {
        const struct server *server = world->servers[edits->after.all[i].id];
        done = server->whole && server->settled_lines == hash && server_is_awake(server) &&
               cluster_registered(server->cluster) && cluster_pending_members(server->cluster)[0] == '\0' &&
               configuration_hash(raft_log_configuration(cluster_raft(server->cluster)->log)) == hash;
    }
    return done;
}

static void retire(struct server *server)
{
    server->in_use = false;
    server_crash(server, MEMORY_FS_KILL);
}

static void finish(struct world *world)
{
    struct plan *plan = world->plan;
    TRACE(world, "the edit is done");
    plan->edits.active = false;
    plan->options.members = plan->edits.after;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (!members_find(&plan->edits.after, id)) {
            retire(world->servers[id]);
        }
    }
    world->counters[COUNT_EDITS] += plan->edits.steps > 0;
    world->counters[COUNT_EDITS_AFTER_RECONFIG] +=
        plan->edits.steps > 0 && state_stored_config(witness_machine(world)->state).data;
}

static void go_on(struct world *world)
{
    struct edits *edits = &world->plan->edits;
    if (edits_need_calm(world)) {
        return;
    }
    if (edits->to_restart == 0 && is_done(world)) {
        finish(world);
    } else if (world->now_us >= edits->turn_back_us) {
        turn_back(world);
    } else if (edits->to_restart != 0) {
        uint64_t id;
        do {
            id = world_between(world, 0, SERVERS_MAX - 1);
        } while (!(edits->to_restart >> id & 1));
        restart_on_lines(world->servers[id]);
        /* Servers that never saw the change cannot tell their old lines from lagging ones. */
        if (edits->to_restart == 0 && edits->rolled_back &&
            state_stored_config(witness_machine(world)->state).data) {
            edits->turn_back_us = world->now_us + STUCK_US;
        }
    }
}

static void choose_lines(struct world *world, struct members *lines)
{
    uint64_t growth = world_between(world, 0, 2);
    for (uint64_t changes = world_between(world, 1, 4); changes > 0; changes--) {
        uint64_t id = world_between(world, 0, SERVERS_MAX - 1);
        const struct member *member = members_find(lines, id);
        if (member == NULL && growth > 0) {
            operator_put_member(lines, id, world_one_in(world, 5));
        } else if (member && (member->observer || world_one_in(world, 5))) {
            operator_put_member(lines, id, !member->observer);
        } else if (member && growth < 2) {
            members_remove(lines, id);
        }
    }
}

/* It is then all the voters of its own lines. False if that server is no new one. */
static bool leave_the_vote_to(struct members *lines, uint64_t id)
{
    if (members_find(lines, id)) {
        return false;
    }
    for (size_t i = 0; i < lines->count; i++) {
        lines->all[i].observer = true;
    }
    operator_put_member(lines, id, false);
    return true;
}

/* Lines that a server had before a reconfig are no edit. */
static bool can_begin(const struct world *world, const struct edits *edits)
{
    const struct configuration *present = witness_configuration(world);
    struct configuration target = configuration_of_members(&edits->after);
    bool can = configuration_voters(&target) > 0 && hash_of(&edits->before) == configuration_hash(present) &&
               configuration_hash(&target) != configuration_hash(present) &&
               (voters_of(present) & ids_of(&edits->after)) != 0;
    CONFIGURATION_EACH (member, present) {
        const struct server *server = world->servers[member->id];
        can &= server->whole && !server->disk.has_lost_entries &&
               server->settled_lines != configuration_hash(&target);
    }
    return can;
}

/* New servers that are a majority of their lines must either hear of the old ones in time, or only join. */
static void start_new_servers_first(struct world *world)
{
    struct edits *edits = &world->plan->edits;
    for (size_t i = 0; i < edits->before.count; i++) {
        if (!server_is_awake(world->servers[edits->before.all[i].id])) {
            return;
        }
    }
    edits->needs_calm = true;
    faults_mend(world);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if ((ids_of(&edits->after) & ~ids_of(&edits->before)) >> id & 1) {
            restart_on_lines(world->servers[id]);
        }
    }
}

static void begin(struct world *world)
{
    struct plan *plan = world->plan;
    struct edits *edits = &plan->edits;
    *edits = (struct edits){.turn_back_us = NEVER};
    operator_members(world, &edits->before);
    edits->after = edits->before;
    bool has_new_sole_voter =
        world_one_in(world, 8) && leave_the_vote_to(&edits->after, world_between(world, 0, SERVERS_MAX - 1));
    if (!has_new_sole_voter) {
        choose_lines(world, &edits->after);
    }
    if (!can_begin(world, edits)) {
        return;
    }
    const struct configuration *present = witness_configuration(world);
    struct configuration target = configuration_of_members(&edits->after);
    TRACE(world, "the lines are edited to %s", configuration_describe(&target).text);
    edits->active = plan->version_is_wanted = true;
    edits->to_restart = ids_of(&edits->before) | ids_of(&edits->after);
    bool removes_first = world_one_in(world, 2) && count_of(voters_of(present) & ids_of(&edits->after)) >=
                                                       configuration_majority(present);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        if (!members_find(&edits->before, id) || (removes_first && !members_find(&edits->after, id))) {
            retire(world->servers[id]);
            edits->to_restart &= members_find(&edits->after, id) ? ~0U : ~(1U << id);
        }
    }
    if (world_one_in(world, 4)) {
        edits->turn_back_us = world->now_us + world_between(world, 0, 3 * SECOND);
    }
    if (has_new_sole_voter || world_one_in(world, 3)) {
        start_new_servers_first(world);
    }
}

static void act(struct world *world, const struct event *event)
{
    struct plan *plan = world->plan;
    struct server *leader = plan_leader(world);
    if (plan->edits.active) {
        go_on(world);
    } else if (plan->stage == STAGE_FAULTS && leader && witness_machine(world)->ensemble_id != 0 &&
               !plan->rebootstrapped && !operator_is_busy(world) && !operator_is_changing(world)) {
        if (world->seed % 16 >= 8 && world_one_in(world, 2)) {
            operator_reconfigure(leader);
        } else {
            begin(world);
        }
    }
    world_after(world, world_spread(world, 30 * MS, 2 * SECOND), *event);
}

void edits_choose(struct world *world)
{
    const struct plan *plan = world->plan;
    if (world->seed % 8 == 1 && !plan->is_drill && !plan->focus && !plan->late_seed.holder &&
        !plan->options.standalone) {
        world_after(world, 2 * SECOND, (struct event){.happen = act});
    }
}
