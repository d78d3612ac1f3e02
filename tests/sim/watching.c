/* A client's watches. An event must precede any reply that shows its change, and none may lack a change. */
#include "client.h"
#include "witness.h"

static struct client_watch *find(struct client *client, const struct timeline *timeline, enum watch_list list)
{
    for (size_t i = 0; i < client->watch_count; i++) {
        if (client->watches[i].timeline == timeline && client->watches[i].list == list) {
            return &client->watches[i];
        }
    }
    return NULL;
}

void watching_add(struct client *client, const struct timeline *timeline, enum watch_list list, int64_t zxid)
{
    if (find(client, timeline, list) == NULL) {
        ASSERT(client->watch_count < WATCHES_MAX);
        client->watches[client->watch_count++] =
            (struct client_watch){timeline, list, timeline_count_through(timeline, zxid)};
    }
}

static void forget(struct client *client, struct client_watch *watch)
{
    *watch = client->watches[--client->watch_count];
}

const struct client_watch *watching_overdue(const struct client *client, int64_t zxid)
{
    for (size_t i = 0; i < client->watch_count; i++) {
        const struct change *due = timeline_change(client->watches[i].timeline, client->watches[i].next);
        if (due && due->zxid <= zxid) {
            return &client->watches[i];
        }
    }
    return NULL;
}

static bool covers(const struct client_watch *watch, const struct timeline *changed, enum wire_event type)
{
    if (watch->list != ON_SUBTREE) {
        return watch->timeline == changed;
    }
    return type != WIRE_NODE_CHILDREN_CHANGED &&
           slice_starts_with(timeline_path(changed), timeline_path(watch->timeline));
}

/* One event serves all the watches that cover its change. */
void watching_hear_event(struct client *client, struct reply *event)
{
    struct world *world = client->world;
    enum wire_event type = (enum wire_event)reader_i32(&event->body);
    (void)reader_i32(&event->body);
    struct slice path = reader_sized(&event->body);
    int64_t zxid = event->header.zxid;
    TRACE(world, "client %zu hears of change %d to %.*s at zxid 0x%" PRIx64, client->end.id, type,
          SLICE_ARGS(path), zxid);
    const struct timeline *changed =
        witness_timeline(world, path, type == WIRE_NODE_CHILDREN_CHANGED ? OF_CHILDREN : OF_DATA);
    bool caught_up = zxid == -1;
    bool awaited = false;
    for (size_t i = client->watch_count; i > 0; i--) {
        struct client_watch *watch = &client->watches[i - 1];
        if (!covers(watch, changed, type)) {
            continue;
        }
        const struct change *due = timeline_change(watch->timeline, watch->next++);
        CHECK(world, due && (caught_up || due->zxid <= zxid), "no false event",
              "client %zu is told of a change to %.*s that it knows, or that was not made", client->end.id,
              SLICE_ARGS(path));
        CHECK(world, (caught_up || due->zxid == zxid) && (watch->list != ON_SUBTREE || due->node == changed),
              "no missed event", "client %zu is told of %.*s at zxid 0x%" PRIx64 ", and not of 0x%" PRIx64,
              client->end.id, SLICE_ARGS(path), zxid, due->zxid);
        awaited = due->type == type;
        if (!awaited) {
            break;
        }
        world->counters[watch->list == ON_SUBTREE        ? COUNT_EVENTS_RECURSIVE
                        : watch->list == ON_EVERY_CHANGE ? COUNT_EVENTS_PERSISTENT
                        : caught_up                      ? COUNT_EVENTS_CAUGHT_UP
                                                         : COUNT_EVENTS]++;
        if (watch->list < ON_EVERY_CHANGE) {
            forget(client, watch);
        }
    }
    CHECK(world, awaited, "no false event", "client %zu is told of a change to %.*s that it does not await",
          client->end.id, SLICE_ARGS(path));
}

static void persistent_added(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    for (enum aspect aspect = OF_DATA; aspect <= OF_CHILDREN; aspect++) {
        watching_add(client, witness_timeline(client->world, SLICE_LITERAL(PARENT_PATH), aspect),
                     ON_EVERY_CHANGE, reply->header.zxid);
    }
}

static void recursive_added(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    watching_add(client, witness_timeline(client->world, SLICE_LITERAL(SUBTREE_PATH), OF_SUBTREE), ON_SUBTREE,
                 reply->header.zxid);
}

static void all_restored(struct client *client, const struct call *call, struct reply *reply)
{
    if (client->watches_parent) {
        persistent_added(client, call, reply);
    }
    if (client->watches_subtree) {
        recursive_added(client, call, reply);
    }
}

static void put_list_of_one(struct buf *body, bool present, const char *path)
{
    buf_put_u32(body, present);
    if (present) {
        buf_put_sized(body, slice_of_text(path));
    }
}

static void restore(struct client *client, bool lasting_too)
{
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
    if (lasting_too) {
        put_list_of_one(&body, client->watches_parent, PARENT_PATH);
        put_list_of_one(&body, client->watches_subtree, SUBTREE_PATH);
    }
    client_ask(
        client,
        &(struct wire_request){lasting_too ? WIRE_SET_WATCHES2 : WIRE_SET_WATCHES, .tail = buf_slice(&body)},
        (struct call){WIRE_XID_SET_WATCHES, .answered = lasting_too ? all_restored : NULL});
    buf_free(&body);
}

/* Persistent and recursive watches do not catch up, so they count only from the reply that sets them again.
 */
void watching_restore(struct client *client)
{
    for (size_t i = client->watch_count; i > 0; i--) {
        if (client->watches[i - 1].list >= ON_EVERY_CHANGE) {
            forget(client, &client->watches[i - 1]);
        }
    }
    bool all_at_once = world_one_in(client->world, 2);
    if (all_at_once || client->watch_count > 0) {
        restore(client, all_at_once);
    }
    if (!all_at_once && client->watches_parent) {
        client_ask(
            client,
            &(struct wire_request){WIRE_ADD_WATCH, SLICE_LITERAL(PARENT_PATH), .kind = WIRE_ADD_PERSISTENT},
            (struct call){.answered = persistent_added});
    }
    if (!all_at_once && client->watches_subtree) {
        client_ask(
            client,
            &(struct wire_request){WIRE_ADD_WATCH, SLICE_LITERAL(SUBTREE_PATH), .kind = WIRE_ADD_RECURSIVE},
            (struct call){.answered = recursive_added});
    }
}
