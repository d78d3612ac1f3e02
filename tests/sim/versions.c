/* Servers of different versions in one ensemble. One of VERSION_1 runs today's code, but says of itself only
 * what that version said. It could not read a later entry, so none may be committed while it is a member. */
#include "plan.h"
#include "witness.h"

void versions_choose(struct world *world)
{
    bool mixed = !world->plan->follows && !world->plan->late_seed.holder && !world->plan->focus &&
                 world_one_in(world, 3);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        world->servers[id]->version = mixed && world_one_in(world, 2) ? VERSION_1 : VERSION_NEWEST;
    }
}

/* Going back is allowed until a feature of the newer version is first asked for. */
void versions_swap(struct server *server)
{
    struct world *world = server->world;
    const struct plan *plan = world->plan;
    /* A late seed needs version 2, and so does telling a server that its history is not the majority's. */
    bool may_go_back = !plan->version_is_wanted && !plan->late_seed.holder && plan->rollback.majority == 0;
    if (server->version == VERSION_NEWEST && !may_go_back) {
        return;
    }
    server->version = server->version == VERSION_1 ? VERSION_NEWEST : VERSION_1;
    world->counters[server->version == VERSION_1 ? COUNT_DOWNGRADES : COUNT_UPGRADES]++;
    /* The others may not notice that it has gone, and ask for a feature while they recall its old status. */
    bool unnoticed = server->version == VERSION_1 && world_one_in(world, 2);
    server_crash(server, unnoticed ? MEMORY_FS_POWER_CUT : MEMORY_FS_KILL);
    for (size_t id = 0; unnoticed && id < SERVERS_MAX; id++) {
        if (server_is_awake(world->servers[id])) {
            versions_use_newest(world->servers[id]);
        }
    }
}

void versions_use_newest(struct server *server)
{
    server->world->plan->version_is_wanted = true;
    (void)cluster_use_version(server->cluster, VERSION_NEWEST);
    server_wake(server);
}

static void check_knows(struct world *world, uint64_t id, enum version version)
{
    CHECK(world, world->servers[id]->version >= version, "versions can mix",
          "version %u is made active, and server %" PRIu64 " knows only %u", version, id,
          world->servers[id]->version);
}

/* The members are the log's, since edited lines leave the stored ones as they are. But a reconfig that is
 * under way may yet go back to those. */
void versions_check_raise(struct world *world, enum version version)
{
    struct members stored;
    operator_members(world, &stored);
    CHECK(world, world->plan->version_is_wanted || world->plan->late_seed.holder, "versions can mix",
          "version %u is made active, and nothing needs it", version);
    CONFIGURATION_EACH (member, witness_configuration(world)) {
        check_knows(world, member->id, version);
    }
    for (size_t i = 0; witness_machine(world)->reconfig && i < stored.count; i++) {
        check_knows(world, stored.all[i].id, version);
    }
    world->counters[COUNT_VERSIONS_RAISED]++;
}

const char *versions_finish_upgrade(struct world *world)
{
    if (!world->plan->version_is_wanted || witness_machine(world)->version == VERSION_NEWEST) {
        return NULL;
    }
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        struct server *server = world->servers[id];
        if (server->version != VERSION_NEWEST) {
            versions_swap(server);
        } else if (server_is_awake(server)) {
            versions_use_newest(server);
        }
    }
    return "the newest version does not become active";
}
