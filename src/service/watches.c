/* Watches. One record holds all kinds that a connection has on a path. It is in that path's list, in its
 * connection's, and in a table by both, so nothing here depends on how many other watches there are. */
#include "service/internal.h"
#include "wire/path.h"

#include <stdlib.h>

#define CONNECTION_WATCH_BYTES_MAX (512 * MIB)

enum { ONE_SHOT = WATCH_DATA | WATCH_CHILDREN };

struct watched_path {
    struct table_link link;
    struct list watches;
    uint32_t data_watch_count, length;
    uint8_t path[];
};

struct watch {
    struct table_link link;
    struct list_link of_path, of_connection;
    struct watched_path *watched;
    struct connection *connection;
    unsigned kinds;
};

static struct slice path_of(const struct watched_path *watched)
{
    return slice_of(watched->path, watched->length);
}

static struct watched_path *find_path(const struct watch_tables *tables, struct slice path, uint64_t hash)
{
    for (struct table_link *link = table_first(&tables->by_path, hash); link; link = table_next(link)) {
        struct watched_path *watched = CONTAINER_OF(link, struct watched_path, link);
        if (slice_equal(path_of(watched), path)) {
            return watched;
        }
    }
    return NULL;
}

static uint64_t pair_hash(const struct watched_path *watched, const struct connection *connection)
{
    return table_hash_number(watched->link.hash + (uintptr_t)connection);
}

static struct watch *find_watch(const struct watched_path *watched, const struct connection *connection)
{
    const struct table *by_pair = &connection->service->watches.by_pair;
    for (struct table_link *link = table_first(by_pair, pair_hash(watched, connection)); link;
         link = table_next(link)) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->watched == watched && watch->connection == connection) {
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
    struct watch_summary *summary = &watch->connection->service->watches.summary;
    if (present) {
        summary->watches++;
        summary->paths += watch->watched->data_watch_count++ == 0;
        summary->connections += watch->connection->data_watch_count++ == 0;
    } else {
        summary->watches--;
        summary->paths -= --watch->watched->data_watch_count == 0;
        summary->connections -= --watch->connection->data_watch_count == 0;
    }
}

static void set_kinds(struct watch *watch, unsigned kinds)
{
    struct connection *connection = watch->connection;
    struct watch_tables *tables = &connection->service->watches;
    size_t added = (size_t)__builtin_popcount(kinds) - (size_t)__builtin_popcount(watch->kinds);
    connection->service->metrics.watches += added;
    connection->watch_count += added;
    tables->recursive_count +=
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
    struct watch_tables *tables = &watch->connection->service->watches;
    struct watched_path *watched = watch->watched;
    watch->connection->watch_bytes -= cost_bytes(watched);
    list_remove(&watch->connection->watches, &watch->of_connection);
    list_remove(&watched->watches, &watch->of_path);
    table_remove(&tables->by_pair, &watch->link);
    free(watch);
    if (list_empty(&watched->watches)) {
        table_remove(&tables->by_path, &watched->link);
        free(watched);
    }
}

void watch_add(struct connection *connection, struct slice path, enum watch_kind kind)
{
    struct watch_tables *tables = &connection->service->watches;
    uint64_t hash = table_hash_bytes(path);
    struct watched_path *watched = find_path(tables, path, hash);
    if (watched == NULL) {
        watched = must_zalloc(sizeof *watched + path.len);
        watched->length = (uint32_t)path.len;
        memcpy(watched->path, path.data, path.len);
        table_insert(&tables->by_path, &watched->link, hash);
    }
    struct watch *watch = find_watch(watched, connection);
    if (watch == NULL) {
        watch = must_alloc(sizeof *watch);
        *watch = (struct watch){.watched = watched, .connection = connection};
        table_insert(&tables->by_pair, &watch->link, pair_hash(watched, connection));
        list_append(&watched->watches, &watch->of_path);
        list_append(&connection->watches, &watch->of_connection);
        connection->watch_bytes += cost_bytes(watched);
    }
    set_kinds(watch, watch->kinds | kind);
    if (kind == WATCH_RECURSIVE) {
        tables->recursive_path_bytes_max = MAX(tables->recursive_path_bytes_max, path.len);
    }
    if (connection->watch_bytes > CONNECTION_WATCH_BYTES_MAX) {
        connection_drop(connection, "its watches take more than %zu bytes", CONNECTION_WATCH_BYTES_MAX);
    }
}

bool watch_find(struct connection *connection, struct slice path, unsigned kinds, bool remove)
{
    struct watched_path *watched = find_path(&connection->service->watches, path, table_hash_bytes(path));
    struct watch *watch = watched ? find_watch(watched, connection) : NULL;
    bool found = watch && (watch->kinds & kinds);
    if (found && remove) {
        remove_kinds(watch, kinds);
    }
    return found;
}

void watches_remove_all(struct connection *connection)
{
    LIST_EACH (link, &connection->watches) {
        remove_kinds(CONTAINER_OF(link, struct watch, of_connection), ~0U);
    }
}

void watch_send_event(struct connection *connection, int64_t zxid, enum wire_event type, struct slice path)
{
    struct service_metrics *metrics = &connection->service->metrics;
    if (connection->state != CONNECTION_OPEN) {
        return;
    }
    if (unsent_bytes(connection) >= OUTPUT_BYTES_MAX) {
        connection_drop(connection, "it has left %zu bytes of events and replies unread",
                        unsent_bytes(connection));
        return;
    }
    wire_put_event(&connection->output, zxid, type, path);
    connection->traffic.packets_sent++;
    metrics->traffic.packets_sent++;
    metrics->events_sent[type]++;
    connection_mark(connection);
}

struct event {
    enum wire_event type;
    struct slice path;
    const struct acl *acl;
};

/* A connection gets one frame an event, however many of its watches match. A watch is used up even if its
 * connection may not read the node and is told nothing. */
static void fire(struct service *service, struct slice watched_path, unsigned kinds,
                 const struct event *event)
{
    struct watched_path *watched = find_path(&service->watches, watched_path, table_hash_bytes(watched_path));
    if (watched == NULL) {
        return;
    }
    LIST_EACH (link, &watched->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_path);
        struct connection *connection = watch->connection;
        if (!(watch->kinds & kinds)) {
            continue;
        }
        if (connection->last_event != service->watches.event &&
            acl_allows(event->acl, service->rules, connection->caller.identities, WIRE_PERM_READ)) {
            watch_send_event(connection, state_zxid(service_state(service)), event->type, event->path);
        }
        connection->last_event = service->watches.event;
        remove_kinds(watch, kinds & ONE_SHOT);
    }
}

void watches_notify(void *arg, const struct state_change *change)
{
    struct service *service = arg;
    struct watch_tables *tables = &service->watches;
    if (tables->by_path.count == 0) {
        return;
    }
    struct event event = {change->type, change->path, change->acl};
    unsigned kinds = DATA_WATCHES;
    tables->event++;
    fire(service, change->path, change->type == WIRE_NODE_DELETED ? kinds | WATCH_CHILDREN : kinds, &event);
    for (struct slice above = change->path; tables->recursive_count > 0 && above.len > 1;) {
        above = wire_path_parent(above);
        if (above.len <= tables->recursive_path_bytes_max) {
            fire(service, above, WATCH_RECURSIVE, &event);
        }
    }
    if (change->type != WIRE_NODE_DATA_CHANGED) {
        event =
            (struct event){WIRE_NODE_CHILDREN_CHANGED, wire_path_parent(change->path), change->parent_acl};
        tables->event++;
        fire(service, event.path, WATCH_CHILDREN | WATCH_PERSISTENT, &event);
    }
}

struct watch_summary service_watch_summary(const struct service *service)
{
    return service->watches.summary;
}

static void visit_watch(const struct watch *watch, watch_visitor visit, void *arg)
{
    visit(arg, path_of(watch->watched), watch->connection->caller.session_id, watch->kinds);
}

void service_each_watch(const struct service *service, watch_visitor visit, void *arg)
{
    TABLE_EACH (entry, &service->watches.by_path) {
        LIST_EACH (link, &CONTAINER_OF(entry, struct watched_path, link)->watches) {
            visit_watch(CONTAINER_OF(link, struct watch, of_path), visit, arg);
        }
    }
}

void watches_each_on(const struct service *service, struct slice path, watch_visitor visit, void *arg)
{
    const struct watched_path *watched = find_path(&service->watches, path, table_hash_bytes(path));
    for (struct list_link *link = watched ? watched->watches.first : NULL; link; link = link->next) {
        visit_watch(CONTAINER_OF(link, struct watch, of_path), visit, arg);
    }
}

void connection_each_watch(const struct connection *connection, watch_visitor visit, void *arg)
{
    LIST_EACH (link, &connection->watches) {
        visit_watch(CONTAINER_OF(link, struct watch, of_connection), visit, arg);
    }
}
