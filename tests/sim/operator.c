/* Changes of membership, emptied folders and new bootstraps. Each keeps within the limits that
 * docs/guarantees.md states, and says which. */
#include "client.h"
#include "plan.h"
#include "witness.h"

void operator_put_member(struct members *members, uint64_t id, bool observer)
{
    uint16_t port = (uint16_t)(3000 + 10 * id);
    struct member member = {
        id, "host", port, (uint16_t)(port + 1), observer, "host", .client_port = (uint16_t)(port + 2)};
    struct error err;
    int rc = members_put(members, &member, &err);
    ASSERT(rc == 0);
}

void operator_provide(struct server *server, const struct members *members)
{
    server->in_use = true;
    server->joins_only = false;
    server->options = server->world->plan->options;
    server->options.server_id = server->id;
    server->options.members = *members;
}

void operator_members(const struct world *world, struct members *members)
{
    struct slice stored = state_stored_config(witness_machine(world)->state);
    struct error err;
    members->count = 0;
    if (stored.data == NULL) {
        *members = world->plan->options.members;
    } else {
        int rc = members_parse(stored, members, &err);
        ASSERT(rc == 0);
    }
}

bool operator_is_changing(const struct world *world)
{
    return world->plan->reconfig_session != 0 || witness_machine(world)->reconfig;
}

static bool are_whole(const struct world *world, const struct configuration *configuration)
{
    for (size_t i = 0; i < configuration->count; i++) {
        if (!world->servers[configuration->members[i].id]->whole) {
            return false;
        }
    }
    return true;
}

/* A wiped server needs a majority without it to rejoin. And with a second one that is empty, or has never
 * heard of the bootstrap, it would look like a new ensemble. */
static bool can_spare_one(const struct world *world, const struct configuration *configuration)
{
    return configuration_voters(configuration) >= 3 && are_whole(world, configuration);
}

/* One thing at a time. */
bool operator_is_busy(const struct world *world)
{
    const struct plan *plan = world->plan;
    return plan->edits.active || plan->rollback.majority != 0 ||
           (plan->late_seed.holder && !plan->late_seed.settled);
}

bool operator_can_spare_one(const struct world *world, struct configuration *configuration)
{
    struct members members;
    operator_members(world, &members);
    *configuration = configuration_of_members(&members);
    return !operator_is_busy(world) && can_spare_one(world, configuration) &&
           (!operator_is_changing(world) || can_spare_one(world, &world->plan->reconfig_target));
}

static bool has_other_voters(const struct server *server)
{
    struct identity identity = cluster_identity(&server->options);
    return identity_has_other_voters(&identity);
}

/* It takes a line for another voter, or the server would think itself alone. */
bool operator_may_harm(const struct server *server, struct configuration *configuration)
{
    return operator_can_spare_one(server->world, configuration) &&
           configuration_find(configuration, server->id) && has_other_voters(server);
}

void operator_wipe(struct server *server)
{
    struct world *world = server->world;
    struct configuration configuration;
    if (!operator_can_spare_one(world, &configuration) || !configuration_find(&configuration, server->id)) {
        return;
    }
    server_crash(server, MEMORY_FS_KILL);
    uint64_t how = has_other_voters(server) ? world_between(world, 0, 4) : 4;
    if (how == 0) {
        disk_damage_log(server);
        return;
    }
    world->counters[COUNT_WIPES]++;
    if (how == 1) {
        disk_wipe_log(server);
    } else {
        struct members members;
        operator_members(world, &members);
        disk_wipe(server);
        operator_provide(server, &members);
    }
}

/* A new server's lines name the members and itself, so that several new ones cannot bootstrap an ensemble. */
static void bring_in(struct server *server, const struct members *members, bool observer)
{
    struct members lines = *members;
    operator_put_member(&lines, server->id, observer);
    if (!server->in_use || server->is_stranger) {
        server_crash(server, MEMORY_FS_KILL);
        disk_wipe(server);
        server->version = server->world->plan->version_is_wanted ? VERSION_NEWEST : server->version;
        operator_provide(server, &lines);
        server_start(server);
    }
}

static void change_one(struct server *server, const struct members *before, struct members *target)
{
    struct world *world = server->world;
    const struct member *member = members_find(before, server->id);
    bool observer = member ? !member->observer : world_one_in(world, 3);
    if (member && world_one_in(world, 2)) {
        members_remove(target, server->id);
    } else {
        operator_put_member(target, server->id, observer);
    }
}

void operator_reconfigure(struct server *server)
{
    struct world *world = server->world;
    struct client *client = world->clients[world_between(world, 0, world->client_count - 1)];
    if (world->plan->options.standalone || operator_is_busy(world) || operator_is_changing(world) ||
        !client_can_ask(client)) {
        return;
    }
    struct members before;
    operator_members(world, &before);
    struct members target = before;
    for (uint64_t changes = world_spread(world, 1, 3); changes > 0; changes--) {
        change_one(world_one_in(world, 3) ? server : world->servers[world_between(world, 0, SERVERS_MAX - 1)],
                   &before, &target);
    }
    struct configuration from = configuration_of_members(&before);
    struct configuration to = configuration_of_members(&target);
    if (configuration_voters(&to) == 0 || (configuration_voters(&to) < 3 && !are_whole(world, &from))) {
        return; /* As for a wipe. */
    }
    for (size_t i = 0; i < target.count; i++) {
        bring_in(world->servers[target.all[i].id], &before, target.all[i].observer);
    }
    TRACE(world, "asking for the members %s", configuration_describe(&to).text);
    world->plan->reconfig_session = client->session_id;
    world->plan->reconfig_target = to;
    workload_reconfigure(client, &target);
}

void operator_note_session(struct world *world, int64_t session_id)
{
    if (world->plan->reconfig_session == session_id) {
        world->plan->reconfig_session = 0;
    }
}

void operator_retire(struct server *server)
{
    struct members members;
    operator_members(server->world, &members);
    if (!operator_is_changing(server->world) && !server->world->plan->edits.active &&
        members_find(&members, server->id) == NULL) {
        server->in_use = false;
        server_crash(server, MEMORY_FS_KILL);
    }
}

static void stop_all(struct world *world)
{
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        struct server *server = world->servers[id];
        server->down_us = 10 * SECOND; /* The operator starts it, and sooner. */
        server_crash(server, world_one_in(world, 2) ? MEMORY_FS_KILL : MEMORY_FS_POWER_CUT);
        server->down_us = world_spread(world, MS, SECOND);
        server->has_former_log = true;
        server->in_use = server->has_meta = server->whole = false;
    }
}

/* Empty servers that are a majority bootstrap an empty ensemble unless they hear of the data in time. */
static void start_anew(struct world *world, size_t empty_voters, int64_t zxid_kept)
{
    struct plan *plan = world->plan;
    struct configuration configuration = configuration_of_members(&plan->options.members);
    plan->options.standalone = false;
    plan->rebootstrapped = true;
    plan->bootstrap_needs_calm = empty_voters >= configuration_majority(&configuration);
    witness_rebootstrap(world, zxid_kept);
    for (size_t i = 0; i < configuration.count; i++) {
        struct server *server = world->servers[configuration.members[i].id];
        operator_provide(server, &plan->options.members);
        server_start_after(server, server->down_us);
    }
    if (plan->bootstrap_needs_calm) {
        faults_mend(world);
    }
}

static void grow_from_standalone(struct server *original)
{
    struct world *world = original->world;
    struct members *members = &world->plan->options.members;
    int64_t zxid = state_zxid(witness_machine(world)->state);
    size_t empty = 0;
    stop_all(world);
    for (uint64_t others = 2 * world_between(world, 1, 2); others > 0; others--) {
        struct server *server = world->servers[(original->id + others) % SERVERS_MAX];
        operator_put_member(members, server->id, false);
        if (world_one_in(world, 3)) {
            empty++;
        } else {
            disk_clone(server, world->plan->stale_copy ? world->plan->stale_copy : original->disk.fs);
        }
    }
    original->down_us = world_spread(world, MS, 4 * SECOND);
    start_anew(world, empty, zxid);
}

/* Down to three voters, in the worst way: the two with the oldest data stay, and the third starts late. */
static void shrink(struct world *world, const struct configuration *configuration,
                   const struct seed_rank *ranks)
{
    struct members *members = &world->plan->options.members;
    members->count = 0;
    while (members->count < 3) {
        const struct configuration_member *oldest = NULL;
        for (const struct configuration_member *member = configuration->members;
             member < configuration->members + configuration->count; member++) {
            if (member->votes && !members_find(members, member->id) &&
                (oldest == NULL || seed_rank_compare(ranks[member->id], ranks[oldest->id]) < 0)) {
                oldest = member;
            }
        }
        ASSERT(oldest != NULL);
        operator_put_member(members, oldest->id, false);
        world->servers[oldest->id]->down_us += members->count == 3 ? 4 * SECOND : 0;
    }
    world->counters[COUNT_SHRUNK]++;
}

static void reseed_all(struct world *world, const struct configuration *configuration)
{
    int64_t zxid = state_zxid(witness_machine(world)->state);
    struct seed_rank ranks[SERVERS_MAX];
    size_t empty = 0;
    bool all_know_voters = true;
    stop_all(world);
    for (size_t i = 0; i < configuration->count; i++) {
        struct server *server = world->servers[configuration->members[i].id];
        ranks[server->id] = server_reseed(server).rank;
        empty += !ranks[server->id].present && configuration->members[i].votes;
        all_know_voters &= server->version >= VERSION_2;
    }
    /* Any three of five are a majority of them, so nothing may be lost. */
    if (configuration_voters(configuration) == 5 && empty == 0 && all_know_voters &&
        (world->plan->focus || world_one_in(world, 2))) {
        shrink(world, configuration, ranks);
    }
    start_anew(world, empty, zxid);
}

static void return_as_stranger(struct world *world, const struct event *event)
{
    struct server *server = event->subject;
    struct configuration first_members = configuration_of_members(&world->plan->options.members);
    if (!are_whole(world, &first_members)) {
        world_after(world, 200 * MS, *event);
    } else if (server->has_former_log) {
        TRACE(world, "server %" PRIu64 ", given up for lost, comes back", server->id);
        server->in_use = server->is_stranger = server->was_stranger = true;
        server_start(server);
    }
}

/* What only the others had is lost, so clients that may have seen it start afresh. At most one other comes
 * back: a majority of them would carry on the old ensemble, which an empty server might join. */
static void force_from_survivor(struct server *survivor, const struct configuration *configuration)
{
    struct world *world = survivor->world;
    int64_t zxid = state_zxid(cluster_state(survivor->cluster));
    bool one_returns = false;
    size_t empty = 0;
    stop_all(world);
    for (size_t i = 0; i < configuration->count; i++) {
        struct server *lost = world->servers[configuration->members[i].id];
        if (lost != survivor && !one_returns && world_one_in(world, 3)) {
            one_returns = true;
            members_remove(&world->plan->options.members, lost->id);
            world_after(world, 0, (struct event){return_as_stranger, .subject = lost});
        } else if (lost != survivor) {
            empty += configuration->members[i].votes;
            disk_wipe(lost);
        }
    }
    (void)server_reseed(survivor);
    plan_restart_clients(world);
    start_anew(world, empty, zxid);
}

void operator_rebootstrap(struct server *server)
{
    struct world *world = server->world;
    struct plan *plan = world->plan;
    struct members members;
    struct cluster_view view;
    operator_members(world, &members);
    cluster_view(server->cluster, &view);
    struct configuration configuration = configuration_of_members(&members);
    if (plan->options.standalone && !plan->stale_copy && server->whole && world_one_in(world, 2)) {
        plan->stale_copy = disk_copy(server);
        return;
    }
    if (plan->rebootstrapped || operator_is_busy(world) || operator_is_changing(world) ||
        !are_whole(world, &configuration) || !cluster_has_history(server->cluster) ||
        world->now_us < plan->faults_until_us / 3) {
        return;
    }
    bool may_survive =
        configuration_votes(&configuration, server->id) && view.durable_index >= view.applied_index;
    plan->options.members = members;
    if (plan->options.standalone) {
        grow_from_standalone(server);
    } else if (may_survive && !plan->focus && world_one_in(world, 2)) {
        force_from_survivor(server, &configuration);
    } else {
        reseed_all(world, &configuration);
    }
}

bool operator_needs_calm(const struct world *world)
{
    const struct members *first_members = &world->plan->options.members;
    if (edits_need_calm(world) || world->plan->rollback.needs_calm) {
        return true;
    }
    for (size_t i = 0; i < first_members->count && world->plan->bootstrap_needs_calm; i++) {
        if (!world->servers[first_members->all[i].id]->has_meta && witness_machine(world)->ensemble_id == 0) {
            return true;
        }
    }
    return false;
}
