/* A queue is one folder, in the order of its numbers. A semaphore is a queue called the gate, and a folder of
 * leases: all who are at the gate wait, and the first of them is the one that looks for a free lease. */
#include "wire/contention.h"

#include "base/table.h"
#include "wire/path.h"

#include <stdio.h>
#include <stdlib.h>

struct folder {
    char *path;
    struct wire_stat stat;
    bool exists;
    struct buf names;
};

static char *concatenate(struct slice start, const char *middle, const char *end)
{
    char *path;
    bool root = slice_is(start, "/") && *middle == '/';
    return asprintf(&path, "%.*s%s%s", SLICE_ARGS(start), middle + root, end) < 0 ? NULL : path;
}

static bool folder_open(const struct node_source *source, struct slice path, const char *suffix,
                        struct folder *folder)
{
    *folder =
        (struct folder){concatenate(path, suffix, ""), {.child_count = -1}, .names = {.fallible = true}};
    bool listed = folder->path && source->list(source->arg, folder->path, &folder->stat, &folder->names);
    folder->exists = folder->stat.child_count >= 0;
    return listed && !folder->names.failed;
}

static void folder_close(struct folder *folder)
{
    free(folder->path);
    buf_free(&folder->names);
}

static bool folder_has(const struct folder *folder, bool (*fits)(struct slice name))
{
    TEXTS_EACH (name, folder->names) {
        if (fits(slice_of_text(name))) {
            return true;
        }
    }
    return false;
}

/* A Stat's cversion counts children that were made and children that were deleted. */
static uint64_t children_made(const struct folder *folder)
{
    return ((uint32_t)folder->stat.cversion + (uint32_t)folder->stat.child_count) / 2;
}

/* A holder that has seen no sibling leave cannot have waited. */
static int64_t time_of_grant(const struct folder *folder, const struct contender *holder)
{
    bool none_left =
        folder->stat.cversion == folder->stat.child_count || folder->stat.pzxid == holder->stat.czxid;
    return none_left ? holder->stat.ctime_ms : 0;
}

bool contender_fill(struct contender *contender, const struct wire_stat *stat, struct slice data)
{
    if (contender->role == LOCK_SIMPLE && lock_has_mark(data)) {
        data = slice_from(data, LOCK_MARK_BYTES);
    } else if (contender->role == LOCK_SIMPLE) {
        contender->role = LOCK_OTHER;
    }
    contender->stat = *stat;
    contender->grant.asked_ms = stat->ctime_ms;
    contender->label = strndup(data.data ? (const char *)data.data : "", data.len);
    return contender->label != NULL;
}

static void contender_free(struct contender *contender)
{
    free(contender->path);
    free(contender->label);
}

static bool make_room(struct contention *contention, size_t more)
{
    struct contender *all = reallocarray(contention->all, contention->count + more + 1, sizeof *all);
    contention->all = all ? all : contention->all;
    return all != NULL;
}

static bool is_numbered(struct slice name)
{
    return lock_name_contends(lock_name_parse(name), true);
}

static bool is_lease(struct slice name)
{
    return lock_name_parse(name).role == LOCK_LEASE;
}

static bool is_folder_of_leases(struct slice name)
{
    return slice_is(name, SEMAPHORE_LEASES);
}

static bool contends(const struct folder *folder, const struct contender *node)
{
    /* A number that the folder has not given out is the program's own, such as a time. */
    if (node->gone || (node->name.role == LOCK_OTHER && node->name.number >= children_made(folder))) {
        return false;
    }
    bool ephemeral = node->label ? node->stat.ephemeral_owner != 0 : node->name.role != LOCK_OTHER;
    return !node->name.numbered || lock_name_contends(node->name, ephemeral);
}

static int compare_places(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;
    if (a->name.number != b->name.number) {
        return a->name.number < b->name.number ? -1 : 1;
    }
    return (a->stat.czxid > b->stat.czxid) - (a->stat.czxid < b->stat.czxid);
}

/* Appends the contenders among the children that `fits` picks, in order. */
static bool add_children(const struct node_source *source, const struct folder *folder,
                         bool (*fits)(struct slice name), struct contention *contention)
{
    size_t start = contention->count, count = 0;
    TEXTS_EACH (name, folder->names) {
        count += fits(slice_of_text(name));
    }
    if (!make_room(contention, count)) {
        return false;
    }
    struct contender *added = contention->all + start;
    TEXTS_EACH (name, folder->names) {
        if (fits(slice_of_text(name))) {
            struct contender *node = &contention->all[contention->count++];
            *node = (struct contender){concatenate(slice_of_text(folder->path), "/", name),
                                       .name = lock_name_parse(slice_of_text(name))};
            node->role = node->name.role;
            if (!node->path) {
                return false;
            }
        }
    }
    if (!source->read(source->arg, added, count)) {
        return false;
    }
    contention->count = start;
    for (struct contender *node = added; node < added + count; node++) {
        if (contends(folder, node)) {
            contention->all[contention->count++] = *node;
        } else {
            contender_free(node);
        }
    }
    qsort(added, contention->count - start, sizeof *added, compare_places);
    return true;
}

/* Queues. */

/* A writer may read as well. Its read node takes a place beside its own, though it was made later. */
static bool reads_as_writer(const struct contender *reader, const struct contender *writer)
{
    return reader->role == LOCK_READER && writer->role == LOCK_WRITER &&
           reader->name.number == MIN(writer->name.number, LOCK_SEQUENCE_LAST - 1) &&
           reader->stat.czxid >= writer->stat.czxid;
}

static size_t count_holders(const struct contender *queue, size_t count)
{
    if (count >= 2 && (reads_as_writer(&queue[1], &queue[0]) || reads_as_writer(&queue[0], &queue[1]))) {
        return 2;
    }
    size_t holders = 1;
    bool shared = queue[0].role == LOCK_READER || queue[0].role == LOCK_LEASE;
    while (shared && holders < count && queue[holders].role == queue[0].role) {
        holders++;
    }
    return holders;
}

static enum lock_kind kind_of_queue(const struct contention *queue)
{
    static const enum lock_kind kinds[] = {[LOCK_MUTEX] = LOCK_KIND_MUTEX,
                                           [LOCK_READER] = LOCK_KIND_READ_WRITE,
                                           [LOCK_WRITER] = LOCK_KIND_READ_WRITE,
                                           [LOCK_LEASE] = LOCK_KIND_SEMAPHORE,
                                           [LOCK_CANDIDATE] = LOCK_KIND_ELECTION};
    enum lock_kind kind = LOCK_KIND_QUEUE;
    for (size_t i = 0; i < queue->count; i++) {
        kind = MAX(kind, kinds[queue->all[i].role]);
    }
    return kind;
}

static uint64_t hash_mark(const char *name)
{
    return table_hash_bytes(slice_of(name, LOCK_MARK_BYTES));
}

static int compare_hashes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool find_twins(const struct folder *folder, struct contention *queue)
{
    struct buf twins = {.fallible = true};
    if (!buf_grow(&twins, 1)) {
        return false;
    }
    TEXTS_EACH (name, folder->names) {
        if (lock_name_parse(slice_of_text(name)).twin) {
            buf_put(&twins, &(uint64_t){hash_mark(name)}, sizeof(uint64_t));
        }
    }
    size_t twin_count = twins.len / sizeof(uint64_t);
    qsort(twins.data, twin_count, sizeof(uint64_t), compare_hashes);
    for (struct contender *node = queue->all; node < queue->all + queue->count; node++) {
        node->has_twins =
            node->name.marked && bsearch(&(uint64_t){hash_mark(strrchr(node->path, '/') + 1)}, twins.data,
                                         twin_count, sizeof(uint64_t), compare_hashes);
    }
    bool whole = !twins.failed;
    buf_free(&twins);
    return whole;
}

/* kazoo's locks, Curator's mutex and Curator's read-write lock each go by their own markers. A contender with
 * twins has all of those. */
static bool is_mixed(const struct contention *queue)
{
    bool kazoo = false, mutex = false, read_write = false;
    for (const struct contender *node = queue->all; node < queue->all + queue->count; node++) {
        bool curator = node->name.marked && !node->name.by_kazoo && !node->has_twins;
        kazoo |= node->name.by_kazoo;
        mutex |= curator && node->role == LOCK_MUTEX;
        read_write |= curator && (node->role == LOCK_READER || node->role == LOCK_WRITER);
    }
    return kazoo + mutex + read_write > 1;
}

static int compare_holders_first(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;
    return a->holds != b->holds ? b->holds - a->holds : compare_places(left, right);
}

/* A reader's twin has kazoo's exclusive marker, so kazoo's readers wait behind it while others pass them. */
static void hold_back_kazoos_readers(struct contention *queue)
{
    size_t sharers = queue->holders;
    bool behind_twins = false;
    for (struct contender *node = queue->all; node < queue->all + sharers; node++) {
        node->holds = !(behind_twins && node->name.by_kazoo);
        queue->holders -= !node->holds;
        behind_twins |= node->has_twins;
    }
    qsort(queue->all, sharers, sizeof *queue->all, compare_holders_first);
}

static bool read_queue(const struct node_source *source, const struct folder *folder,
                       struct contention *contention)
{
    if (!add_children(source, folder, is_numbered, contention) || !find_twins(folder, contention)) {
        return false;
    }
    contention->kind = kind_of_queue(contention);
    contention->holders = contention->count > 0 ? count_holders(contention->all, contention->count) : 0;
    hold_back_kazoos_readers(contention);
    contention->mixed = is_mixed(contention);
    for (struct contender *holder = contention->all; holder < contention->all + contention->holders;
         holder++) {
        holder->grant.granted_ms = time_of_grant(folder, holder);
    }
    return true;
}

/* Semaphores. */

/* With Curator's layout the first at the gate makes its lease node before a lease is free. That is the last
 * one, if it is of the same session and newer than the node at the gate. The two nodes are one waiter. */
static void join_pending_lease(struct contention *semaphore)
{
    if (semaphore->holders == 0 || semaphore->holders == semaphore->count) {
        return;
    }
    struct contender *first = &semaphore->all[semaphore->holders], *lease = first - 1;
    if (lease->stat.czxid > first->stat.czxid && lease->stat.ephemeral_owner == first->stat.ephemeral_owner) {
        lease->grant.asked_ms = first->grant.asked_ms;
        contender_free(first);
        memmove(first, first + 1, (--semaphore->count - semaphore->holders) * sizeof *first);
        semaphore->holders--;
    }
}

/* It leaves the contention empty if no semaphore of this layout is at `path`. */
static bool read_semaphore(const struct node_source *source, struct slice path, bool by_kazoo,
                           struct contention *contention)
{
    struct folder leases, gate = {0};
    bool read = folder_open(source, path, by_kazoo ? "" : "/" SEMAPHORE_LEASES, &leases);
    bool found = read && (by_kazoo ? leases.exists : folder_has(&leases, is_lease));
    if (found) {
        read = folder_open(source, path, by_kazoo ? SEMAPHORE_KAZOO_GATE_SUFFIX : "/" SEMAPHORE_GATE, &gate);
        found = read && (gate.exists || !by_kazoo); /* kazoo never deletes its gate. */
    }
    if (found) {
        contention->kind = LOCK_KIND_SEMAPHORE;
        read = add_children(source, &leases, by_kazoo ? lock_name_is_kazoo_lease : is_numbered, contention);
        contention->holders = contention->count;
        read = read && add_children(source, &gate, is_numbered, contention);
    }
    if (found && read && !by_kazoo) {
        join_pending_lease(contention);
    }
    for (size_t i = 0; i < contention->count; i++) {
        struct contender *node = &contention->all[i];
        node->role = LOCK_LEASE;
        if (i < contention->holders) {
            node->grant.asked_ms = 0; /* That was at the gate. */
            node->grant.granted_ms = by_kazoo ? node->stat.ctime_ms : time_of_grant(&leases, node);
        }
    }
    folder_close(&gate);
    folder_close(&leases);
    return read;
}

static bool read_simple(const struct node_source *source, const char *path, struct contention *contention)
{
    if (!make_room(contention, 1)) {
        return false;
    }
    struct contender *node = &contention->all[contention->count++];
    *node = (struct contender){strdup(path), .role = LOCK_SIMPLE};
    if (!node->path || !source->read(source->arg, node, 1)) {
        return false;
    }
    node->grant = (struct grant){.granted_ms = node->stat.ctime_ms};
    if (node->gone) {
        contender_free(node);
        contention->count = 0;
    }
    contention->kind = LOCK_KIND_SIMPLE;
    contention->holders = contention->count;
    return true;
}

static bool read_at(const struct node_source *source, struct slice path, struct contention *contention)
{
    struct folder folder;
    bool read = folder_open(source, path, "", &folder);
    if (read && folder.exists) {
        read = folder.stat.ephemeral_owner != 0 ? read_simple(source, folder.path, contention)
                                                : read_queue(source, &folder, contention);
    }
    if (read && contention->count == 0 && folder_has(&folder, is_folder_of_leases)) {
        read = read_semaphore(source, path, false, contention);
    }
    if (read && contention->count == 0 && path.len > 1 && folder_has(&folder, lock_name_is_kazoo_lease)) {
        read = read_semaphore(source, path, true, contention);
    }
    folder_close(&folder);
    return read;
}

bool contention_read(const struct node_source *source, const char *path, struct contention *contention)
{
    *contention = (struct contention){0};
    struct slice given = slice_of_text(path);
    bool by_kazoo;
    struct slice semaphore = lock_semaphore_of_gate(given, &by_kazoo);
    if (is_folder_of_leases(wire_path_name(given))) {
        semaphore = wire_path_parent(given);
    }
    if (semaphore.data && !read_semaphore(source, semaphore, by_kazoo, contention)) {
        return false;
    }
    contention->path = concatenate(contention->count > 0 ? semaphore : given, "", "");
    if (!contention->path || (contention->count == 0 && !read_at(source, given, contention))) {
        return false;
    }
    for (size_t i = 0; i < contention->holders; i++) {
        contention->all[i].holds = true;
    }
    return true;
}

void contention_free(struct contention *contention)
{
    for (size_t i = 0; i < contention->count; i++) {
        contender_free(&contention->all[i]);
    }
    free(contention->all);
    free(contention->path);
}

const char *lock_kind_name(enum lock_kind kind)
{
    static const char *const names[] = {
        [LOCK_KIND_QUEUE] = "queue",
        [LOCK_KIND_MUTEX] = "mutex",
        [LOCK_KIND_READ_WRITE] = "read-write lock",
        [LOCK_KIND_SEMAPHORE] = "semaphore",
        [LOCK_KIND_ELECTION] = "election",
        [LOCK_KIND_SIMPLE] = "simple lock",
    };
    return names[kind];
}
