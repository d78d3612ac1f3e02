/* The lock recipe, as Curator has it: an ephemeral sequential node named for the session, and a watch on the
 * one ahead. Every step starts from a listing, so a lost reply needs no care of its own. */
#include "client.h"
#include "plan.h"
#include "state/inspect.h"
#include "witness.h"

#include <stdio.h>

enum { PREFIX_BYTES = 17, PATH_BYTES = 64 };

static bool believes_it_holds(const struct client *client)
{
    return client->lock == LOCK_HELD && client_trusts_session(client);
}

void lock_check_alone(const struct client *client)
{
    const struct world *world = client->world;
    for (size_t i = 0; i < world->client_count && believes_it_holds(client); i++) {
        CHECK(world, i == client->id || !believes_it_holds(world->clients[i]), "one lock holder",
              "clients %zu and %zu both believe that they hold it", client->id, i);
    }
}

static void step_answered(struct client *client, const struct call *call, struct reply *reply)
{
    client->lock_busy = false;
    if (call->watch && reply->header.error == WIRE_OK) {
        watching_add(client, call->node, ON_DATA, reply->header.zxid);
        client->lock_ahead = call->node;
    }
}

static void take_step(struct client *client, struct wire_request request, struct slice name)
{
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, LOCK_PATH "/%.*s", SLICE_ARGS(name));
    request.path = slice_of_text(path);
    struct call call = {.answered = step_answered, .watch = request.watch};
    call.node = request.watch ? witness_timeline(client->world, request.path, OF_DATA) : NULL;
    client->lock_busy = true;
    client_ask(client, &request, call);
}

static void hold(struct client *client)
{
    struct world *world = client->world;
    TRACE(world, "client %zu holds the lock", client->id);
    client->lock = LOCK_HELD;
    client->release_us =
        world->now_us + (plan_is_rough(world) ? world_spread(world, 10 * MS, 20 * SECOND) : 0);
    client->progress.locks++;
    world->counters[COUNT_LOCKS]++;
}

static bool comes_before(struct slice name, struct slice other)
{
    return memcmp(name.data + PREFIX_BYTES, other.data + PREFIX_BYTES, name.len - PREFIX_BYTES) < 0;
}

static struct slice find_own(struct reader names, struct slice prefix)
{
    for (int32_t count = reader_i32(&names); count > 0; count--) {
        struct slice name = reader_sized(&names);
        if (slice_starts_with(name, prefix)) {
            return name;
        }
    }
    return SLICE_NULL;
}

static struct slice find_ahead(struct reader names, struct slice own)
{
    struct slice ahead = SLICE_NULL;
    for (int32_t count = reader_i32(&names); count > 0; count--) {
        struct slice name = reader_sized(&names);
        if (comes_before(name, own) && (ahead.data == NULL || comes_before(ahead, name))) {
            ahead = name;
        }
    }
    return ahead;
}

static void listed(struct client *client, const struct call *call, struct reply *reply)
{
    char prefix[PREFIX_BYTES + 1];
    (void)snprintf(prefix, sizeof prefix, "%016" PRIx64 "-", client->session_id);
    CHECK(client->world, reply->header.error == WIRE_OK, "no acknowledged write lost",
          "client %zu cannot list " LOCK_PATH, client->id);
    if (call->watch) {
        watching_add(client, call->node, ON_CHILDREN, reply->header.zxid);
    }
    client->lock_busy = false;
    struct slice own = find_own(reply->body, slice_of_text(prefix));
    struct slice ahead = own.data ? find_ahead(reply->body, own) : SLICE_NULL;
    if (client->closing) {
        return;
    }
    if (client->lock == LOCK_LEAVING && own.data) {
        take_step(client, (struct wire_request){WIRE_DELETE, .version = WIRE_ANY_VERSION}, own);
    } else if (client->lock == LOCK_LEAVING) {
        client->lock = LOCK_FREE;
    } else if (own.data == NULL) {
        take_step(
            client,
            (struct wire_request){WIRE_CREATE, .acl = STATE_OPEN_ACL, .flags = WIRE_EPHEMERAL_SEQUENTIAL},
            slice_of_text(prefix));
    } else if (ahead.data) {
        take_step(client, (struct wire_request){WIRE_GET_DATA, .watch = true}, ahead);
    } else {
        hold(client);
    }
}

void lock_choose(struct client *client)
{
    const struct world *world = client->world;
    if (client->lock == LOCK_FREE && client_can_ask(client)) {
        client->lock = LOCK_WANTED;
    } else if (client->lock == LOCK_HELD && (world->now_us >= client->release_us || !plan_is_rough(world))) {
        TRACE(world, "client %zu lets go of the lock", client->id);
        client->lock = LOCK_LEAVING;
    }
    lock_go_on(client);
}

void lock_go_on(struct client *client)
{
    bool has_step = client->lock == LOCK_LEAVING ||
                    (client->lock == LOCK_WANTED && !watching_awaits(client, client->lock_ahead));
    if (has_step && !client->lock_busy && client_can_ask(client)) {
        struct call call = {.answered = listed, .watch = world_one_in(client->world, 4)};
        call.node = witness_timeline(client->world, SLICE_LITERAL(LOCK_PATH), OF_CHILDREN);
        client->lock_busy = true;
        client_ask(client,
                   &(struct wire_request){WIRE_GET_CHILDREN, SLICE_LITERAL(LOCK_PATH), .watch = call.watch},
                   call);
    }
}
