#include "service/grants.h"

#include "base/list.h"
#include "wire/path.h"

#include <stdlib.h>

/* Both records are found by a path's hash alone. A clash, at one in 2^64, would only misdate a grant. */

/* A folder's contenders, in order. Any that are not here are older than all that are. */
struct lock_queue {
    struct table_link link;
    struct list places;
    size_t kazoo_readers;
};

struct place {
    struct table_link link;
    struct list_link in_queue;
    struct lock_name name;
    uint64_t serial;
    bool left_gate; /* a semaphore's lease, whose holder has left the semaphore's mutex */
    struct grant grant;
    size_t path_bytes;
    uint8_t path[];
};

static struct place *place_at(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct place, in_queue) : NULL;
}

static bool is_kazoo_reader(struct lock_name name)
{
    return name.by_kazoo && name.role == LOCK_READER;
}

static struct place *find_place(const struct grants *grants, struct slice path)
{
    struct table_link *link = table_first(&grants->places, table_hash_bytes(path));
    return link ? CONTAINER_OF(link, struct place, link) : NULL;
}

static struct lock_queue *find_queue(const struct grants *grants, struct slice folder, const char *suffix)
{
    struct buf path = {0};
    if (*suffix) {
        buf_printf(&path, "%.*s%s", SLICE_ARGS(folder), suffix + (folder.len == 1 && *suffix == '/'));
    }
    struct table_link *link =
        table_first(&grants->queues, table_hash_bytes(*suffix ? buf_slice(&path) : folder));
    buf_free(&path);
    return link ? CONTAINER_OF(link, struct lock_queue, link) : NULL;
}

static void add_place(struct grants *grants, const struct state_change *change, struct lock_name name)
{
    struct slice folder = wire_path_parent(change->path);
    struct lock_queue *queue = find_queue(grants, folder, "");
    if (queue == NULL) {
        queue = must_zalloc(sizeof *queue);
        table_insert(&grants->queues, &queue->link, table_hash_bytes(folder));
    }
    struct place *place = must_alloc(sizeof *place + change->path.len);
    *place = (struct place){.name = name,
                            .serial = ++grants->places_made,
                            .grant = {name.role == LOCK_LEASE ? 0 : change->time_ms, change->time_ms},
                            .path_bytes = change->path.len};
    memcpy(place->path, change->path.data, change->path.len);
    table_insert(&grants->places, &place->link, table_hash_bytes(change->path));
    /* Only a writer's own read node goes anywhere but last. */
    struct list_link *ahead = queue->places.last;
    while (name.role == LOCK_READER && ahead && place_at(ahead)->name.number > name.number) {
        ahead = ahead->previous;
    }
    list_insert_after(&queue->places, ahead, &place->in_queue);
    queue->kazoo_readers += is_kazoo_reader(name);
}

static void remove_place(struct grants *grants, struct lock_queue *queue, struct place *place)
{
    const struct place *next = place_at(place->in_queue.next);
    if (next && next->in_queue.next) {
        table_prefetch(&grants->places, &next->link, &place_at(next->in_queue.next)->link);
    }
    queue->kazoo_readers -= is_kazoo_reader(place->name);
    list_remove(&queue->places, &place->in_queue);
    table_remove(&grants->places, &place->link);
    free(place);
    if (list_empty(&queue->places)) {
        table_remove(&grants->queues, &queue->link);
        free(queue);
    }
}

/* Dates those that the node blocked, from `next` on. It can stop at one that blocks all the same others,
 * since that one's end will date them again. */
static void unblock(struct place *next, struct lock_name left, int64_t time_ms)
{
    for (; next; next = place_at(next->in_queue.next)) {
        bool reads = next->name.role == LOCK_READER;
        if (reads && left.role == LOCK_READER) {
            return;
        }
        if (!reads || next->name.number != left.number || left.number == LOCK_SEQUENCE_LAST) {
            next->grant.granted_ms = time_ms;
        }
        if (!reads) {
            return;
        }
    }
}

/* They wait even for a reader's twin, which has kazoo's exclusive marker. */
static void unblock_kazoos_readers(struct lock_queue *queue, struct lock_name twin, int64_t time_ms)
{
    struct place *place = queue && queue->kazoo_readers > 0 ? place_at(queue->places.last) : NULL;
    for (; place && place->name.number > twin.number; place = place_at(place->in_queue.previous)) {
        if (is_kazoo_reader(place->name)) {
            place->grant.granted_ms = time_ms;
        }
    }
}

/* A semaphore's waiter leaves the gate as soon as it has its lease. `first` is NULL if it is not known. */
static void leave_gate(struct grants *grants, struct slice gate, const struct place *first, int64_t time_ms)
{
    bool by_kazoo;
    struct slice semaphore = lock_semaphore_of_gate(gate, &by_kazoo);
    struct lock_queue *leases =
        semaphore.data ? find_queue(grants, semaphore, by_kazoo ? "" : "/" SEMAPHORE_LEASES) : NULL;
    struct place *lease = leases ? place_at(leases->places.last) : NULL;
    if (lease && lease->name.role == LOCK_LEASE && !lease->left_gate &&
        (first == NULL || lease->serial > first->serial)) {
        lease->left_gate = true;
        lease->grant = first ? (struct grant){first->grant.asked_ms, time_ms} : (struct grant){0};
    }
}

static void note_deletion(struct grants *grants, const struct state_change *change, struct lock_name name)
{
    struct slice folder = wire_path_parent(change->path);
    struct lock_queue *queue = find_queue(grants, folder, "");
    struct place *place = find_place(grants, change->path);
    if (name.role == LOCK_MUTEX && (place == NULL || place->in_queue.previous == NULL)) {
        leave_gate(grants, folder, place, change->time_ms);
    }
    if (queue && name.role != LOCK_LEASE) {
        unblock(place_at(place ? place->in_queue.next : queue->places.first), name, change->time_ms);
    }
    if (queue && place) {
        remove_place(grants, queue, place);
    }
}

void grants_note(struct grants *grants, const struct state_change *change)
{
    if (change->type == WIRE_NODE_DATA_CHANGED) {
        return;
    }
    struct slice last = wire_path_name(change->path);
    struct lock_name name = lock_name_parse(last);
    if (name.twin && name.by_kazoo && change->type == WIRE_NODE_DELETED) {
        unblock_kazoos_readers(find_queue(grants, wire_path_parent(change->path), ""), name, change->time_ms);
    }
    if (change->ephemeral && lock_name_is_kazoo_lease(last)) {
        name.role = LOCK_LEASE;
        if (change->type == WIRE_NODE_CREATED &&
            !find_queue(grants, wire_path_parent(change->path), SEMAPHORE_KAZOO_GATE_SUFFIX)) {
            return;
        }
    } else if (!lock_name_contends(name, change->ephemeral)) {
        return;
    }
    if (change->type == WIRE_NODE_CREATED) {
        add_place(grants, change, name);
    } else {
        note_deletion(grants, change, name);
    }
}

void grants_forget(struct grants *grants)
{
    TABLE_EACH (link, &grants->queues) {
        free(CONTAINER_OF(link, struct lock_queue, link));
    }
    TABLE_EACH (link, &grants->places) {
        free(CONTAINER_OF(link, struct place, link));
    }
    table_free(&grants->queues);
    table_free(&grants->places);
}

struct grant grants_find(const struct grants *grants, struct slice path)
{
    const struct place *place = find_place(grants, path);
    return place ? place->grant : (struct grant){0};
}

void grants_each_queue(const struct grants *grants, bool (*visit)(void *arg, struct slice path), void *arg)
{
    TABLE_EACH (link, &grants->queues) {
        const struct place *first = place_at(CONTAINER_OF(link, struct lock_queue, link)->places.first);
        if (!visit(arg, slice_of(first->path, first->path_bytes))) {
            return;
        }
    }
}
