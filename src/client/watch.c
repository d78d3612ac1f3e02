#include "client/watch.h"

#include "client/result.h"
#include "client/task_queue.h"
#include "client/watcher.h"
#include "wire/path.h"
#include "wire/records.h"

#include <stdlib.h>

#define RESTORE_BATCH_BYTES (128 * KIB)

/* The vectors of setWatches2, in order. */
enum roll { ROLL_DATA, ROLL_MISSING, ROLL_CHILDREN, ROLL_PERSISTENT, ROLL_RECURSIVE, ROLL_COUNT };

struct watch {
    struct delivery delivery; /* its last event, so that telling of its end cannot fail */
    struct table_link by_path;
    struct list_link by_watcher;
    pdk_watch_kind kind;
    bool pending, missing;
    bool borrows; /* see is_covered */
    size_t prefix_len, path_len;
    char path[];
};

static struct slice path_of(const struct watch *watch)
{
    return slice_of(watch->path, watch->path_len);
}

static struct watch *find_from(struct table_link *link, struct slice path)
{
    while (link && !slice_equal(path_of(CONTAINER_OF(link, struct watch, by_path)), path)) {
        link = table_next(link);
    }
    return link ? CONTAINER_OF(link, struct watch, by_path) : NULL;
}

static struct watch *first_on(const struct client *client, struct slice path)
{
    return find_from(table_first(&client->watches, table_hash_bytes(path)), path);
}

static struct watch *next_on(const struct watch *watch)
{
    return watch ? find_from(table_next(&watch->by_path), path_of(watch)) : NULL;
}

static bool is_lasting(const struct watch *watch)
{
    return watch->kind == PDK_WATCH_PERSISTENT || watch->kind == PDK_WATCH_RECURSIVE;
}

static bool belongs(const struct watch *watch, enum roll roll)
{
    static const enum roll rolls[] = {[PDK_WATCH_DATA] = ROLL_DATA,
                                      [PDK_WATCH_CHILDREN] = ROLL_CHILDREN,
                                      [PDK_WATCH_PERSISTENT] = ROLL_PERSISTENT,
                                      [PDK_WATCH_RECURSIVE] = ROLL_RECURSIVE};
    return !watch->pending && roll == (watch->missing ? ROLL_MISSING : rolls[watch->kind]);
}

/* Restoring */

struct batch {
    struct client *client;
    enum roll roll;
    uint32_t count;
    struct buf paths;
};

static void send_batch(struct batch *batch)
{
    if (batch->count == 0) {
        return;
    }
    struct buf *out = &batch->client->link.output;
    bool lasting = batch->roll >= ROLL_PERSISTENT; /* Servers before 3.6 lack these. */
    size_t frame =
        wire_begin_request(out, WIRE_XID_SET_WATCHES, lasting ? WIRE_SET_WATCHES2 : WIRE_SET_WATCHES);
    buf_put_i64(out, batch->client->session.last_zxid);
    for (enum roll roll = 0; roll < (lasting ? ROLL_COUNT : ROLL_PERSISTENT); roll++) {
        buf_put_u32(out, roll == batch->roll ? batch->count : 0);
        buf_put_slice(out, roll == batch->roll ? buf_slice(&batch->paths) : SLICE_NULL);
    }
    out->failed |= batch->paths.failed;
    buf_end_sized(out, frame);
    batch->count = 0;
    buf_free(&batch->paths);
}

static const struct watch *first_in_roll(const struct client *client, struct slice path, enum roll roll)
{
    const struct watch *watch = first_on(client, path);
    while (watch && !belongs(watch, roll)) {
        watch = next_on(watch);
    }
    return watch;
}

static void add_to_batch(struct batch *batch, struct slice path)
{
    size_t bytes_max = MIN(RESTORE_BATCH_BYTES, batch->client->settings.request_bytes_max / 2);
    if (batch->paths.len + path.len > bytes_max) {
        send_batch(batch);
    }
    buf_put_sized(&batch->paths, path);
    batch->count++;
}

/* Persistent watches go last, since on servers before 3.9 a path's last watch replaces the others. */
void client_watch_restore_all(struct client *client)
{
    for (enum roll roll = 0; roll < ROLL_COUNT; roll++) {
        struct batch batch = {.client = client, .roll = roll, .paths.fallible = true};
        TABLE_EACH (link, &client->watches) {
            const struct watch *watch = CONTAINER_OF(link, struct watch, by_path);
            if (belongs(watch, roll) && first_in_roll(client, path_of(watch), roll) == watch) {
                add_to_batch(&batch, path_of(watch));
            }
        }
        send_batch(&batch);
    }
}

static void restore_path(struct client *client, struct slice path)
{
    for (enum roll roll = 0; roll < ROLL_COUNT; roll++) {
        struct batch batch = {.client = client, .roll = roll, .paths.fallible = true};
        if (first_in_roll(client, path, roll)) {
            add_to_batch(&batch, path);
            send_batch(&batch);
        }
    }
}

/* Setting */

pdk_status client_watch_new(struct client *client, pdk_watcher *watcher, pdk_watch_kind kind,
                            struct slice path, size_t prefix_len, struct watch **watch)
{
    if (watcher->client != client) {
        return client_fail(PDK_INVALID, "the watcher belongs to another client");
    }
    struct watch *made = malloc(sizeof *made + path.len + 1);
    if (made == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    *made = (struct watch){.delivery = {.watcher = watcher, .block = made},
                           .kind = kind,
                           .pending = true,
                           .prefix_len = prefix_len,
                           .path_len = path.len};
    *(char *)mempcpy(made->path, path.data, path.len) = '\0';
    client_lock(client);
    watcher->references++;
    table_insert(&client->watches, &made->by_path, table_hash_bytes(path));
    client->lasting_watch_count += is_lasting(made);
    client_unlock(client);
    *watch = made;
    return PDK_OK;
}

static void unlink_watch(struct client *client, struct watch *watch)
{
    table_remove(&client->watches, &watch->by_path);
    client->lasting_watch_count -= is_lasting(watch);
    if (!watch->pending) {
        list_remove(&watch->delivery.watcher->watches, &watch->by_watcher);
    }
}

void client_watch_discard(struct client *client, struct watch *watch)
{
    unlink_watch(client, watch);
    client_watcher_unref(watch->delivery.watcher);
    free(watch);
}

/* On servers before 3.9, a one-time watch would replace a persistent one on its path. So where there is a
 * persistent one, the one-time watch fires on its events, and the server is not told of it. */
static bool is_covered(const struct client *client, const struct watch *watch)
{
    if (client->lasting_watch_count == 0 || is_lasting(watch)) {
        return false;
    }
    return first_in_roll(client, path_of(watch), ROLL_PERSISTENT) ||
           (watch->kind == PDK_WATCH_DATA && first_in_roll(client, path_of(watch), ROLL_RECURSIVE));
}

bool client_watch_prepare(struct client *client, struct watch *watch)
{
    watch->borrows = is_covered(client, watch);
    return !watch->borrows;
}

/* Discards a watch that the server has, and has it removed there if nobody else needs it. */
static void withdraw(struct client *client, struct watch *watch)
{
    bool alone = first_on(client, path_of(watch)) == watch && next_on(watch) == NULL;
    pdk_op op = pdk_op_of(PDK_OP_REMOVE_WATCHES, watch->path);
    struct request *request;
    /* If this fails, the server only sends events that nobody hears. */
    if (alone && client->link.phase == LINK_UP && !client->close_by_ms &&
        client_request_new(client, SLICE_NULL, &op, PDK_FOREVER, &request) == PDK_OK) {
        (void)client_request_enqueue(client, request, NULL);
    }
    client_watch_discard(client, watch);
}

static bool are_twins(const struct watch *a, const struct watch *b)
{
    return !a->pending && a->delivery.watcher == b->delivery.watcher && a->kind == b->kind &&
           a->prefix_len == b->prefix_len && slice_equal(path_of(a), path_of(b));
}

/* The same watch set earlier would be in the path's list and in the watcher's. Either may be long, so stop
 * at the end of the shorter. */
static struct watch *find_twin(const struct client *client, const struct watch *watch)
{
    struct watch *on_path = first_on(client, path_of(watch));
    struct list_link *link = watch->delivery.watcher->watches.first;
    for (; on_path && link; on_path = next_on(on_path), link = link->next) {
        struct watch *of_watcher = CONTAINER_OF(link, struct watch, by_watcher);
        if (are_twins(on_path, watch) || are_twins(of_watcher, watch)) {
            return are_twins(on_path, watch) ? on_path : of_watcher;
        }
    }
    return NULL;
}

void client_watch_confirm(struct client *client, struct watch *watch, bool missing, bool wanted)
{
    pdk_watcher *watcher = watch->delivery.watcher;
    if (!wanted || watcher->freed) {
        withdraw(client, watch);
        return;
    }
    struct watch *twin = find_twin(client, watch);
    if (twin) {
        client_watch_discard(client, twin);
    }
    watch->pending = false;
    watch->missing = missing;
    list_append(&watcher->watches, &watch->by_watcher);
    if (watch->borrows != is_covered(client, watch)) { /* That changed while the request was under way. */
        restore_path(client, path_of(watch));
    }
}

/* Firing and removing */

static void end_with(struct client *client, struct watch *watch, pdk_event_type type, int64_t zxid)
{
    unlink_watch(client, watch);
    const char *path = (const char *)client_result_visible_path(path_of(watch), watch->prefix_len).data;
    client_watcher_deliver(client, &watch->delivery,
                           (pdk_event){.type = type, .path = path, .watch = watch->kind, .zxid = zxid});
}

static bool hears(const struct watch *watch, pdk_event_type type, bool on_own_path)
{
    if (watch->kind == PDK_WATCH_RECURSIVE) {
        return type != PDK_EVENT_CHILDREN_CHANGED;
    }
    pdk_watch_kind kind = type == PDK_EVENT_CHILDREN_CHANGED ? PDK_WATCH_CHILDREN : PDK_WATCH_DATA;
    return on_own_path &&
           (watch->kind == kind || watch->kind == PDK_WATCH_PERSISTENT || type == PDK_EVENT_DELETED);
}

static void fire_one(struct client *client, struct watch *watch, pdk_event event, struct slice path)
{
    pdk_watcher *watcher = watch->delivery.watcher;
    bool told = watcher->event_number == client->event_number;
    watcher->event_number = client->event_number;
    event.watch = watch->kind;
    if (is_lasting(watch)) {
        if (!told && !client_watcher_deliver_copy(watcher, event,
                                                  client_result_visible_path(path, watch->prefix_len))) {
            end_with(client, watch, PDK_EVENT_WATCH_REMOVED, -1);
        }
    } else if (told) {
        client_watch_discard(client, watch);
    } else {
        end_with(client, watch, event.type, event.zxid);
    }
}

void client_watch_fire(struct client *client, pdk_event_type type, struct slice path, int64_t zxid)
{
    client->event_number++;
    for (struct slice at = path;; at = wire_path_parent(at)) {
        for (struct watch *watch = first_on(client, at), *next; watch; watch = next) {
            next = next_on(watch);
            if (!watch->pending && hears(watch, type, at.len == path.len)) {
                fire_one(client, watch, (pdk_event){.type = type, .zxid = zxid}, path);
            }
        }
        if (at.len == 1 || client->lasting_watch_count == 0) {
            return;
        }
    }
}

bool client_watch_remove(struct client *client, struct slice path, pdk_watch_kind kind,
                         bool removed_on_server)
{
    bool any = false;
    for (struct watch *watch = first_on(client, path), *next; watch; watch = next) {
        next = next_on(watch);
        if (!watch->pending && (kind == PDK_WATCH_ANY || watch->kind == kind)) {
            end_with(client, watch, PDK_EVENT_WATCH_REMOVED, -1);
            any = true;
        }
    }
    if (removed_on_server) { /* Those that remain may have depended on it. */
        restore_path(client, path);
    }
    return any;
}

void client_watch_remove_all(struct client *client)
{
    TABLE_EACH (link, &client->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, by_path);
        if (!watch->pending) {
            end_with(client, watch, PDK_EVENT_WATCH_REMOVED, -1);
        }
    }
}

/* Freeing a watcher, which drops its watches and tells it nothing */

static void retire(struct client *client, pdk_watcher *watcher)
{
    watcher->freed = true;
    list_remove(watcher->listens ? &client->listeners : &client->watchers, &watcher->link);
    client_alarm_cancel(&client->alarms, &watcher->alarm);
    LIST_EACH (link, &watcher->watches) {
        withdraw(client, CONTAINER_OF(link, struct watch, by_watcher));
    }
    while (watcher->running && !client_queue_is_current(client, watcher->thread)) {
        (void)client_wait(&client->changed, &client->mutex, PDK_FOREVER);
    }
    client_watcher_unref(watcher);
}

void pdk_watcher_free(pdk_watcher *watcher)
{
    if (watcher) {
        struct client *client = watcher->client;
        client_lock(client);
        retire(client, watcher);
        client_unlock(client);
    }
}

void client_watch_free_watchers(struct client *client)
{
    LIST_EACH (link, &client->watchers) {
        retire(client, CONTAINER_OF(link, pdk_watcher, link));
    }
    LIST_EACH (link, &client->listeners) {
        retire(client, CONTAINER_OF(link, pdk_watcher, link));
    }
}
