/* A client's watches. An event must precede any reply that shows its change, and none may lack a change. */
#include "client.h"
#include "witness.h"

static struct client_watch *find(struct client *client, const struct timeline *timeline)
{
    for (size_t i = 0; i < client->watch_count; i++) {
        if (client->watches[i].timeline == timeline) {
            return &client->watches[i];
        }
    }
    return NULL;
}

bool watching_awaits(struct client *client, const struct timeline *timeline)
{
    return find(client, timeline) != NULL;
}

void watching_add(struct client *client, struct client_watch watch)
{
    if (find(client, watch.timeline) == NULL) {
        ASSERT(client->watch_count < WATCHES_MAX);
        client->watches[client->watch_count++] = watch;
    }
}

static void forget(struct client *client, struct client_watch *watch)
{
    *watch = client->watches[--client->watch_count];
}

const struct client_watch *watching_overdue(const struct client *client, int64_t zxid)
{
    for (size_t i = 0; i < client->watch_count; i++) {
        const struct change *due = timeline_after(client->watches[i].timeline, client->watches[i].since_zxid);
        if (due && due->zxid <= zxid) {
            return &client->watches[i];
        }
    }
    return NULL;
}

void watching_hear_event(struct client *client, struct reply *event)
{
    struct world *world = client->world;
    enum wire_event type = (enum wire_event)reader_i32(&event->body);
    (void)reader_i32(&event->body);
    struct slice path = reader_sized(&event->body);
    int64_t zxid = event->header.zxid;
    TRACE(world, "client %zu hears of change %d to %.*s at zxid 0x%" PRIx64, client->id, type,
          SLICE_ARGS(path), zxid);
    struct client_watch *watch =
        find(client, witness_timeline(world, path, type == WIRE_NODE_CHILDREN_CHANGED));
    const struct change *due = watch ? timeline_after(watch->timeline, watch->since_zxid) : NULL;
    bool caught_up = zxid == -1;
    CHECK(world, due && due->type == type, "no false event",
          "client %zu is told of a change to %.*s that it does not await", client->id, SLICE_ARGS(path));
    CHECK(world, caught_up || due->zxid == zxid, "no missed event",
          "client %zu is told of %.*s at zxid 0x%" PRIx64 ", and not at 0x%" PRIx64, client->id,
          SLICE_ARGS(path), zxid, due->zxid);
    world->counters[caught_up ? COUNT_EVENTS_CAUGHT_UP : COUNT_EVENTS]++;
    if (watch->list == ON_EVERY_CHANGE) {
        watch->since_zxid = zxid;
    } else {
        forget(client, watch);
    }
}

/* A persistent watch does not catch up, so the workload simply adds it again. */
void watching_restore(struct client *client)
{
    for (size_t i = client->watch_count; i > 0; i--) {
        if (client->watches[i - 1].list == ON_EVERY_CHANGE) {
            forget(client, &client->watches[i - 1]);
        }
    }
    if (client->watch_count == 0) {
        return;
    }
    struct buf body = {0};
    buf_put_i64(&body, client->last_zxid);
    for (enum watch_list list = ON_DATA; list <= ON_CHILDREN; list++) {
        size_t count_at = buf_begin_sized(&body);
        uint32_t count = 0;
        for (size_t i = 0; i < client->watch_count; i++) {
            if (client->watches[i].list == list) {
                buf_put_sized(&body, timeline_path(client->watches[i].timeline));
                count++;
            }
        }
        buf_patch_u32(&body, count_at, count);
    }
    client_ask(client, &(struct wire_request){WIRE_SET_WATCHES, .tail = buf_slice(&body)},
               (struct call){.xid = WIRE_XID_SET_WATCHES});
    buf_free(&body);
}
