/* Multis that raise a parent's sequence counter between two sequential creates, whose numbers show it. */
#include "client.h"
#include "state/inspect.h"
#include "wire/lock_name.h"

#define CHILD_PREFIX SLICE_LITERAL("/count/n-")

enum { RAISED_TO_MAX = 40 };

static int64_t read_number(struct reader *parts)
{
    return wire_read_multi_header(parts).opcode == WIRE_CREATE ? lock_name_number(reader_sized(parts)) : -1;
}

/* As it is applied, since its answer may outlast the ensemble. */
void counter_note_change(struct world *world, const struct state_change *change)
{
    bool is_raised = change->type == WIRE_NODE_CREATED && slice_starts_with(change->path, CHILD_PREFIX);
    CHECK(world, !is_raised || witness_machine(world)->version >= VERSION_2, "versions can mix",
          "a counter is raised before version 2 is active");
}

static void answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    int64_t first = reply->header.error == WIRE_OK ? read_number(&reply->body) : -1;
    if (first < 0) {
        return;
    }
    (void)wire_read_multi_header(&reply->body);
    int64_t second = read_number(&reply->body);
    CHECK(world, second == MAX(first + 1, call->version), "counters only rise",
          "client %zu raises a counter to %d after the number %" PRId64 ", and then gets %" PRId64,
          client->end.id, call->version, first, second);
    world->counters[COUNT_RAISES] += call->version > first + 1;
}

void counter_ask(struct client *client)
{
    struct wire_request create = {WIRE_CREATE, SLICE_LITERAL("/count"), SLICE_LITERAL(""),
                                  .acl = STATE_OPEN_ACL};
    struct wire_request raise = {WIRE_RAISE_COUNTER, create.path,
                                 .version = (int32_t)world_between(client->world, 0, RAISED_TO_MAX)};
    client_ask(client, &create, (struct call){0});
    create.path = CHILD_PREFIX;
    create.flags = WIRE_EPHEMERAL_SEQUENTIAL;
    const struct wire_request *parts[] = {&create, &raise, &create};
    struct buf body = {0};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        wire_put_multi_header(&body, (struct wire_multi_header){parts[i]->opcode, false, -1});
        wire_put_request(&body, parts[i]);
    }
    wire_put_multi_header(&body, WIRE_MULTI_END);
    client_ask(client, &(struct wire_request){WIRE_MULTI, .tail = buf_slice(&body)},
               (struct call){.answered = answered, .version = raise.version});
    buf_free(&body);
}
