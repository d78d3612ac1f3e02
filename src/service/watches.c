/* One record holds all kinds of watch that a connection has on a path. It is in that path's list, in its
 * watcher's, and in a table by both, so nothing here depends on how many other watches there are. */
#include "service/watches.h"

#include "base/list.h"
#include "base/table.h"
#include "wire/path.h"

#define CONNECTION_WATCH_BYTES_MAX (512 * MIB)

enum { ONE_SHOT = WATCH_DATA | WATCH_CHILDREN };

struct watches {
    struct service_context *context;
    struct table by_path, by_pair;
    size_t recursive_count, recursive_path_bytes_max;
    struct watch_summary summary;
    uint64_t event; /* the number of the one being sent */
    uint64_t told;  /* how many connections have got that one */
};

struct watcher {
    struct watches *all;
    struct endpoint *endpoint;
    struct list watches;
    size_t data_watch_count, watch_bytes;
    uint64_t last_event;
};

struct watched_path {
    struct table_link link;
    struct list watches;
    uint32_t data_watch_count, length;
    uint8_t path[];
};

struct watch {
    struct table_link link;
    struct list_link of_path, of_watcher;
    struct watched_path *watched;
    struct watcher *watcher;
    unsigned kinds;
};

struct watches *watches_new(struct service_context *context)
{
    return MUST_NEW(struct watches, .context = context);
}

void watches_free(struct watches *watches)
{
    table_free(&watches->by_path);
    table_free(&watches->by_pair);
    free(watches);
}

struct watcher *watcher_new(struct watches *watches, struct endpoint *endpoint)
{
    return MUST_NEW(struct watcher, watches, .endpoint = endpoint);
}

static struct slice path_of(const struct watched_path *watched)
{
    return slice_of(watched->path, watched->length);
}

static struct watched_path *find_path(const struct watches *watches, struct slice path, uint64_t hash)
{
    for (struct table_link *link = table_first(&watches->by_path, hash); link; link = table_next(link)) {
        struct watched_path *watched = CONTAINER_OF(link, struct watched_path, link);
        if (slice_equal(path_of(watched), path)) {
            return watched;
        }
    }
    return NULL;
}

static uint64_t pair_hash(const struct watched_path *watched, const struct watcher *watcher)
{
    return table_hash_number(watched->link.hash + (uintptr_t)watcher);
}

static struct watch *find_watch(const struct watched_path *watched, const struct watcher *watcher)
{
    const struct table *by_pair = &watcher->all->by_pair;
    for (struct table_link *link = table_first(by_pair, pair_hash(watched, watcher)); link;
         link = table_next(link)) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->watched == watched && watch->watcher == watcher) {
            return watch;
        }
    }
    return NULL;
}

static size_t cost_bytes(const struct watched_path *watched)
{
    return sizeof(struct watch) + sizeof *watched + watched->length;
}

static void count_data_watch(struct watch *watch, bool present)
{
    struct watch_summary *summary = &watch->watcher->all->summary;
    if (present) {
        summary->watches++;
        summary->paths += watch->watched->data_watch_count++ == 0;
        summary->connections += watch->watcher->data_watch_count++ == 0;
    } else {
        summary->watches--;
        summary->paths -= --watch->watched->data_watch_count == 0;
        summary->connections -= --watch->watcher->data_watch_count == 0;
    }
}

static void set_kinds(struct watch *watch, unsigned kinds)
{
    struct watcher *watcher = watch->watcher;
    struct watches *watches = watcher->all;
    size_t added = (size_t)__builtin_popcount(kinds) - (size_t)__builtin_popcount(watch->kinds);
    watcher->endpoint->context->metrics.watches += added;
    watcher->endpoint->view.watches += added;
    watches->recursive_count +=
        (size_t) !!(kinds & WATCH_RECURSIVE) - (size_t) !!(watch->kinds & WATCH_RECURSIVE);
    bool was_on_data = watch->kinds & DATA_WATCHES, is_on_data = kinds & DATA_WATCHES;
    if (is_on_data != was_on_data) {
        count_data_watch(watch, is_on_data);
    }
    watch->kinds = kinds;
}

/* Frees the watch once it has no kind left, and its path once that has no watch. */
static void remove_kinds(struct watch *watch, unsigned kinds)
{
    set_kinds(watch, watch->kinds & ~kinds);
    if (watch->kinds != 0) {
        return;
    }
    struct watches *watches = watch->watcher->all;
    struct watched_path *watched = watch->watched;
    watch->watcher->watch_bytes -= cost_bytes(watched);
    list_remove(&watch->watcher->watches, &watch->of_watcher);
    list_remove(&watched->watches, &watch->of_path);
    table_remove(&watches->by_pair, &watch->link);
    free(watch);
    if (list_empty(&watched->watches)) {
        table_remove(&watches->by_path, &watched->link);
        free(watched);
    }
}

void watcher_add(struct watcher *watcher, struct slice path, enum watch_kind kind)
{
    struct watches *watches = watcher->all;
    uint64_t hash = table_hash_bytes(path);
    struct watched_path *watched = find_path(watches, path, hash);
    if (watched == NULL) {
        watched = must_zalloc(sizeof *watched + path.len);
        watched->length = (uint32_t)path.len;
        memcpy(watched->path, path.data, path.len);
        table_insert(&watches->by_path, &watched->link, hash);
    }
    struct watch *watch = find_watch(watched, watcher);
    if (watch == NULL) {
        watch = MUST_NEW(struct watch, .watched = watched, .watcher = watcher);
        table_insert(&watches->by_pair, &watch->link, pair_hash(watched, watcher));
        list_append(&watched->watches, &watch->of_path);
        list_append(&watcher->watches, &watch->of_watcher);
        watcher->watch_bytes += cost_bytes(watched);
    }
    set_kinds(watch, watch->kinds | kind);
    if (kind == WATCH_RECURSIVE) {
        watches->recursive_path_bytes_max = MAX(watches->recursive_path_bytes_max, path.len);
    }
    if (watcher->watch_bytes > CONNECTION_WATCH_BYTES_MAX) {
        endpoint_drop(watcher->endpoint, "its watches take more than %zu bytes", CONNECTION_WATCH_BYTES_MAX);
    }
}

bool watcher_find(struct watcher *watcher, struct slice path, unsigned kinds, bool remove)
{
    struct watched_path *watched = find_path(watcher->all, path, table_hash_bytes(path));
    struct watch *watch = watched ? find_watch(watched, watcher) : NULL;
    bool found = watch && (watch->kinds & kinds);
    if (found && remove) {
        remove_kinds(watch, kinds);
    }
    return found;
}

void watcher_free(struct watcher *watcher)
{
    LIST_EACH (link, &watcher->watches) {
        remove_kinds(CONTAINER_OF(link, struct watch, of_watcher), ~0U);
    }
    free(watcher);
}

void watcher_send_event(struct watcher *watcher, int64_t zxid, enum wire_event type, struct slice path)
{
    struct endpoint *endpoint = watcher->endpoint;
    if (endpoint->state == ENDPOINT_OPEN && unsent_bytes(endpoint) >= OUTPUT_BYTES_MAX) {
        endpoint_drop(endpoint, "it has left %zu bytes of events and replies unread", unsent_bytes(endpoint));
    } else if (endpoint->state == ENDPOINT_OPEN) {
        size_t start = endpoint->output.len;
        wire_put_event(&endpoint->output, zxid, type, path);
        endpoint_count_packet_sent(endpoint);
        endpoint->context->metrics.event_bytes += endpoint->output.len - start;
        watcher->all->told++;
        endpoint_mark(endpoint);
    }
}

/* A connection gets one frame an event, however many of its watches match. A watch is used up even if its
 * connection may not read the node and is told nothing. */
static void fire(struct watches *watches, struct slice watched_path, unsigned kinds,
                 const struct state_change *event)
{
    const struct service_context *context = watches->context;
    struct watched_path *watched = find_path(watches, watched_path, table_hash_bytes(watched_path));
    if (watched == NULL) {
        return;
    }
    LIST_EACH (link, &watched->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_path);
        struct watcher *watcher = watch->watcher;
        if (!(watch->kinds & kinds)) {
            continue;
        }
        if (watcher->last_event != watches->event &&
            acl_allows(event->acl, context->rules, watcher->endpoint->caller.identities, WIRE_PERM_READ)) {
            watcher_send_event(watcher, state_zxid(cluster_state(context->cluster)), event->type,
                               event->path);
        }
        watcher->last_event = watches->event;
        remove_kinds(watch, kinds & ONE_SHOT);
    }
}

static void begin_event(struct watches *watches)
{
    watches->event++;
    watches->told = 0;
}

static void end_event(struct watches *watches, enum wire_event type)
{
    if (watches->told > 0) {
        summary_add(&watches->context->metrics.watchers_told[type], watches->told);
    }
}

void watches_notify(struct watches *watches, const struct state_change *change)
{
    if (watches->by_path.count == 0) {
        return;
    }
    begin_event(watches);
    fire(watches, change->path, DATA_WATCHES | (change->type == WIRE_NODE_DELETED ? WATCH_CHILDREN : 0),
         change);
    for (struct slice above = change->path; watches->recursive_count > 0 && above.len > 1;) {
        above = wire_path_parent(above);
        if (above.len <= watches->recursive_path_bytes_max) {
            fire(watches, above, WATCH_RECURSIVE, change);
        }
    }
    end_event(watches, change->type);
    if (change->type != WIRE_NODE_DATA_CHANGED) {
        struct state_change event = {WIRE_NODE_CHILDREN_CHANGED, wire_path_parent(change->path),
                                     .acl = change->parent_acl};
        begin_event(watches);
        fire(watches, event.path, WATCH_CHILDREN | WATCH_PERSISTENT, &event);
        end_event(watches, event.type);
    }
}

struct watch_summary watches_summary(const struct watches *watches)
{
    return watches->summary;
}

static void visit_watch(const struct watch *watch, watch_visitor visit, void *arg)
{
    visit(arg, path_of(watch->watched), watch->watcher->endpoint->caller.session_id, watch->kinds);
}

void watches_each(const struct watches *watches, watch_visitor visit, void *arg)
{
    TABLE_EACH (entry, &watches->by_path) {
        LIST_EACH (link, &CONTAINER_OF(entry, struct watched_path, link)->watches) {
            visit_watch(CONTAINER_OF(link, struct watch, of_path), visit, arg);
        }
    }
}

void watches_each_on(const struct watches *watches, struct slice path, watch_visitor visit, void *arg)
{
    const struct watched_path *watched = find_path(watches, path, table_hash_bytes(path));
    for (struct list_link *link = watched ? watched->watches.first : NULL; link; link = link->next) {
        visit_watch(CONTAINER_OF(link, struct watch, of_path), visit, arg);
    }
}

void watcher_each(const struct watcher *watcher, watch_visitor visit, void *arg)
{
    LIST_EACH (link, &watcher->watches) {
        visit_watch(CONTAINER_OF(link, struct watch, of_watcher), visit, arg);
    }
}
