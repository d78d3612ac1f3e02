/* An operator who evicts sessions, moves the leader and drains servers, in the midst of a run's other faults.
 * No drain is undone at the end, since one must never keep the ensemble from serving. */
#include "client.h"
#include "contender.h"
#include "plan.h"
#include "wire/manage.h"

static void answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    enum manage_kind kind = (enum manage_kind)call->version;
    struct manage_reply answer;
    (void)reader_sized(&reply->body);
    CHECK(world, manage_reply_decode(reader_rest(&reply->body), kind, &answer), "the protocol",
          "client %zu's manage gets a malformed reply", client->end.id);
    TRACE(world, "client %zu's manage of kind %d gives %s %.*s", client->end.id, kind,
          wire_error_name(answer.error), SLICE_ARGS(answer.reason));
    bool may = kind < MANAGE_EVICT || call->users >> USER_SUPER & 1;
    CHECK(world, may == (answer.error != WIRE_NO_AUTH), "ACLs hold",
          "client %zu's manage of kind %d gives %s", client->end.id, kind, wire_error_name(answer.error));
    world->counters[COUNT_LEADER_MOVES] += kind == MANAGE_LEAD && answer.error == WIRE_OK;
    world->counters[COUNT_DRAINS] += kind == MANAGE_DRAIN && answer.error == WIRE_OK;
}

/* Often the lock holder's. */
static int64_t some_session(struct world *world)
{
    for (size_t i = 0; i < world->contender_count; i++) {
        if (contender_holds(world->contenders[i]) && world_one_in(world, 2)) {
            return contender_session_id(world->contenders[i]);
        }
    }
    return world_one_in(world, 2)
               ? contender_session_id(world->contenders[world_between(world, 0, world->contender_count - 1)])
               : world->clients[world_between(world, 0, world->client_count - 1)]->session_id;
}

static void ask(struct client *client)
{
    static const enum manage_kind kinds[] = {MANAGE_SESSIONS, MANAGE_PATHS,  MANAGE_SIZES, MANAGE_EVICT,
                                             MANAGE_EVICT,    MANAGE_EVICT,  MANAGE_LEAD,  MANAGE_DRAIN,
                                             MANAGE_DRAIN,    MANAGE_UNDRAIN};
    struct world *world = client->world;
    struct members members;
    operator_members(world, &members);
    struct manage_request request = {kinds[world_between(world, 0, ARRAY_COUNT(kinds) - 1)],
                                     .amount = (uint32_t)world_spread(world, 1, 1000)};
    if (request.kind == MANAGE_EVICT && !world->plan->version_is_wanted) {
        return;
    }
    if (request.kind >= MANAGE_EVICT) {
        request.target = request.kind == MANAGE_EVICT
                             ? (uint64_t)some_session(world)
                             : members.all[world_between(world, 0, members.count - 1)].id;
    }
    if (request.kind >= MANAGE_EVICT && !world_one_in(world, 10)) {
        access_authenticate(client, USER_SUPER);
    }
    struct buf tail = {0};
    manage_request_put(&tail, &request);
    client_ask(client, &(struct wire_request){WIRE_MANAGE, SLICE_LITERAL("/"), .tail = buf_slice(&tail)},
               (struct call){.answered = answered, .version = (int32_t)request.kind});
    client_flush(client);
    buf_free(&tail);
    /* So that a resume races the eviction. */
    for (size_t i = 0; request.kind == MANAGE_EVICT && i < world->client_count; i++) {
        struct client *target = world->clients[i];
        if (target != client && client_can_ask(target) && (uint64_t)target->session_id == request.target) {
            client_redial(target);
        }
    }
}

/* A server of the first version runs today's code here, but would not tell the others of its drain. */
static void act(struct world *world, const struct event *event)
{
    struct client *client = world->clients[world_between(world, 0, world->client_count - 1)];
    if (world->plan->stage != STAGE_FAULTS) {
        return;
    }
    if (client_can_ask(client) && client->end.socket->server->version == VERSION_NEWEST &&
        !operator_needs_calm(world)) {
        ask(client);
    }
    world_after(world, world_between(world, MS, 1500 * MS), *event);
}

void management_begin(struct world *world)
{
    if (world->seed % 3 == 0 && !world->plan->is_drill && !world->plan->focus) {
        world_after(world, SECOND, (struct event){.happen = act});
    }
}

static void count_evicted(void *count, const struct state_session *session)
{
    *(size_t *)count += state_session_is_evicted(session);
}

bool management_is_settled(const struct world *world)
{
    size_t count = 0;
    state_each_session(witness_state(world), count_evicted, &count);
    return count == 0;
}
