/* One record holds all kinds of watch that a connection has on a path. It is in that path's list, in its
 * watcher's, and in a table by both, so nothing here depends on how many other watches there are. */
#include "service/watches.h"

#include "base/list.h"
#include "base/table.h"
#include "wire/path.h"

#define CONNECTION_WATCH_BYTES_MAX (512 * MIB)

enum { ONE_SHOT = WATCH_DATA | WATCH_CHILDREN, WORK_LOOK = 10, WORK_FREE = 300, FREED_AT_LEAST = 64 };

/* Each kind of persistent watch on a path has a feed. */
enum { FEED_PERSISTENT, FEED_RECURSIVE, FEEDS };
static const unsigned kind_of_feed[FEEDS] = {WATCH_PERSISTENT, WATCH_RECURSIVE};

struct watches {
    struct service_context *context;
    struct table by_path, by_pair;
    size_t recursive_count, recursive_path_bytes_max;
    struct feeds *feeds;
    struct list paths, watchers, cursors; /* for walks */
};

struct watcher {
    struct watches *all;
    struct endpoint *endpoint;
    struct inbox *inbox;
    struct list_link link;
    struct list watches;
    size_t data_watch_count, watch_bytes;
};

struct watched_path {
    struct table_link link;
    struct list_link in_order;
    struct list watches; /* those with a one-shot kind first */
    struct feed *feeds;  /* NULL until it has a persistent watch */
    uint32_t data_watch_count, length;
    uint8_t path[];
};

struct watch {
    struct table_link link;
    struct list_link of_path, of_watcher;
    struct watched_path *watched;
    struct watcher *watcher;
    struct subscription *subscriptions[FEEDS];
    unsigned kinds;
};

struct watches *watches_new(struct service_context *context, struct feeds *feeds)
{
    return MUST_NEW(struct watches, context, .feeds = feeds);
}

void watches_free(struct watches *watches)
{
    table_free(&watches->by_path);
    table_free(&watches->by_pair);
    free(watches);
}

struct watcher *watcher_new(struct watches *watches, struct endpoint *endpoint)
{
    struct watcher *watcher =
        MUST_NEW(struct watcher, watches, endpoint, .inbox = inbox_new(watches->feeds, endpoint));
    list_append(&watches->watchers, &watcher->link);
    return watcher;
}

struct inbox *watcher_inbox(const struct watcher *watcher)
{
    return watcher->inbox;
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
    struct watch_summary *summary = &watch->watcher->all->context->metrics.data_watches;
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

static void subscribe(struct watch *watch, unsigned kinds)
{
    struct watched_path *watched = watch->watched;
    for (size_t feed = 0; feed < FEEDS; feed++) {
        if ((kinds & kind_of_feed[feed]) && watch->subscriptions[feed] == NULL) {
            watched->feeds = watched->feeds ? watched->feeds : must_zalloc(FEEDS * sizeof(struct feed));
            watch->subscriptions[feed] = subscription_new(watch->watcher->inbox, &watched->feeds[feed]);
        } else if (!(kinds & kind_of_feed[feed]) && watch->subscriptions[feed]) {
            subscription_end(watch->subscriptions[feed]);
            watch->subscriptions[feed] = NULL;
        }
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
    if (!(kinds & ONE_SHOT) != !(watch->kinds & ONE_SHOT)) {
        list_remove(&watch->watched->watches, &watch->of_path);
        (kinds & ONE_SHOT ? list_prepend : list_append)(&watch->watched->watches, &watch->of_path);
    }
    subscribe(watch, kinds);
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
    list_remove_past(&watches->cursors, &watch->watcher->watches, &watch->of_watcher);
    list_remove(&watched->watches, &watch->of_path);
    table_remove(&watches->by_pair, &watch->link);
    free(watch);
    if (list_empty(&watched->watches)) {
        table_remove(&watches->by_path, &watched->link);
        list_remove_past(&watches->cursors, &watches->paths, &watched->in_order);
        free(watched->feeds);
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
        list_append(&watches->paths, &watched->in_order);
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

bool watcher_remove_some(struct watcher *watcher)
{
    struct service_context *context = watcher->all->context;
    struct list_link *link = watcher->watches.first;
    for (size_t count = 0; link && (count < FREED_AT_LEAST || !context_is_spent(context)); count++) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_watcher);
        link = link->next;
        remove_kinds(watch, ~0U);
        context->work += WORK_FREE;
    }
    return list_empty(&watcher->watches);
}

void watcher_free(struct watcher *watcher)
{
    inbox_free(watcher->inbox);
    list_remove_past(&watcher->all->cursors, &watcher->all->watchers, &watcher->link);
    free(watcher);
}

void watcher_send_event(struct watcher *watcher, int64_t zxid, enum wire_event type, struct slice path)
{
    struct endpoint *endpoint = watcher->endpoint;
    size_t start = endpoint->output.len;
    wire_put_event(&endpoint->output, zxid, type, path);
    endpoint_count_packet_sent(endpoint);
    endpoint->context->metrics.event_bytes += endpoint->output.len - start;
}

/* A one-shot watch is used up even if its connection may not read the node and is told nothing. */
static void fire(struct watches *watches, struct slice watched_path, unsigned one_shot_kinds, size_t feed,
                 const struct state_change *event)
{
    struct watched_path *watched = find_path(watches, watched_path, table_hash_bytes(watched_path));
    if (watched == NULL) {
        return;
    }
    feeds_begin_event(watches->feeds, event);
    if (watched->feeds) {
        feed_publish(watches->feeds, &watched->feeds[feed]);
    }
    LIST_EACH (link, &watched->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_path);
        if (one_shot_kinds == 0 || !(watch->kinds & ONE_SHOT)) {
            return;
        }
        watches->context->work += WORK_LOOK;
        if (watch->kinds & one_shot_kinds) {
            inbox_publish(watch->watcher->inbox);
            remove_kinds(watch, one_shot_kinds);
        }
    }
}

void watches_notify(struct watches *watches, const struct state_change *change)
{
    if (watches->by_path.count == 0) {
        return;
    }
    fire(watches, change->path, change->type == WIRE_NODE_DELETED ? ONE_SHOT : WATCH_DATA, FEED_PERSISTENT,
         change);
    if (watches->recursive_count > 0) {
        fire(watches, change->path, 0, FEED_RECURSIVE, change);
    }
    for (struct slice above = change->path; watches->recursive_count > 0 && above.len > 1;) {
        above = wire_path_parent(above);
        if (above.len <= watches->recursive_path_bytes_max) {
            fire(watches, above, 0, FEED_RECURSIVE, change);
        }
    }
    feeds_end_event(watches->feeds);
    if (change->type != WIRE_NODE_DATA_CHANGED) {
        struct state_change event = {WIRE_NODE_CHILDREN_CHANGED, wire_path_parent(change->path),
                                     .acl = change->parent_acl};
        fire(watches, event.path, WATCH_CHILDREN, FEED_PERSISTENT, &event);
        feeds_end_event(watches->feeds);
    }
}

void watches_notify_path(struct watches *watches, const struct state_change *event)
{
    fire(watches, event->path, WATCH_DATA, FEED_PERSISTENT, event);
    feeds_end_event(watches->feeds);
}

static void visit_watch(const struct watch *watch, watch_visitor visit, void *arg)
{
    visit(arg, path_of(watch->watched), watch->watcher->endpoint->caller.session_id, watch->kinds);
}

static void visit_path(const struct watched_path *watched, watch_visitor visit, void *arg)
{
    LIST_EACH (link, &watched->watches) {
        visit_watch(CONTAINER_OF(link, struct watch, of_path), visit, arg);
    }
}

void watches_walk(struct watches *watches, bool by_path, struct watch_walk *walk)
{
    walk->by_path = by_path;
    list_cursor_open(&walk->groups, &watches->cursors, by_path ? &watches->paths : &watches->watchers);
}

bool watch_walk_step(struct watch_walk *walk, watch_visitor visit, void *arg)
{
    struct list_link *link = list_cursor_take(&walk->watches);
    if (link) {
        visit_watch(CONTAINER_OF(link, struct watch, of_watcher), visit, arg);
        return true;
    }
    link = list_cursor_take(&walk->groups);
    if (link && walk->by_path) {
        visit_path(CONTAINER_OF(link, struct watched_path, in_order), visit, arg);
    } else if (link) {
        list_cursor_open(&walk->watches, walk->groups.among,
                         &CONTAINER_OF(link, struct watcher, link)->watches);
    }
    return link != NULL;
}

void watch_walk_end(struct watch_walk *walk)
{
    list_cursor_close(&walk->groups);
    list_cursor_close(&walk->watches);
}

void watches_each_on(const struct watches *watches, struct slice path, watch_visitor visit, void *arg)
{
    const struct watched_path *watched = find_path(watches, path, table_hash_bytes(path));
    if (watched) {
        visit_path(watched, visit, arg);
    }
}

void watcher_each(const struct watcher *watcher, watch_visitor visit, void *arg)
{
    LIST_EACH (link, &watcher->watches) {
        visit_watch(CONTAINER_OF(link, struct watch, of_watcher), visit, arg);
    }
}
