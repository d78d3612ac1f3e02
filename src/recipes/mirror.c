#include "recipes/mirror.h"

#include "wire/path.h"

#include <stdlib.h>

enum { REQUESTS_MAX = 64, RELIST_MS = 1000 };

const struct block_shape mirror_node_shape = {
    .size = sizeof(pdk_node),
    .text_offsets = {offsetof(pdk_node, path)},
    .text_count = 1,
    .data_offset = offsetof(pdk_node, data),
    .data_len_offset = offsetof(pdk_node, data_len),
};

struct entry {
    struct table_link link, forbidden;
    struct list_link unread, untaken, outdated;
    struct mirror *mirror;
    pdk_node *now;   /* NULL while the node is absent */
    pdk_node *taken; /* what the owner knows; the same block as `now` while that is up to date */
    size_t requests;
    bool unwalked;
    bool relist; /* like `unwalked`, but only to seek unreadable children: the copy is complete without it */
    bool listed; /* while its parent's listing is compared */
    bool unreadable, taken_unreadable; /* why `now` is NULL, and why `taken` is */
    char path[];
};

static struct entry *find_entry(const struct mirror *mirror, const char *path)
{
    uint64_t hash = table_hash_bytes(slice_of_text(path));
    for (struct table_link *link = table_first(&mirror->entries, hash); link; link = table_next(link)) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (strcmp(entry->path, path) == 0) {
            return entry;
        }
    }
    return NULL;
}

static void drop_if_unused(struct entry *entry)
{
    struct mirror *mirror = entry->mirror;
    if (!entry->now && !entry->taken && !entry->unreadable && !entry->taken_unreadable &&
        entry->requests == 0 && !list_holds(&mirror->unread, &entry->unread) &&
        !list_holds(&mirror->outdated, &entry->outdated)) {
        table_remove(&mirror->entries, &entry->link);
        free(entry);
    }
}

/* Keeps the entry in the list of changes exactly while the owner's knowledge differs. */
static void file_change(struct entry *entry)
{
    struct list *untaken = &entry->mirror->untaken;
    bool listed = list_holds(untaken, &entry->untaken);
    bool differs = entry->now != entry->taken || entry->unreadable != entry->taken_unreadable;
    if (differs && !listed) {
        list_append(untaken, &entry->untaken);
    } else if (!differs && listed) {
        list_remove(untaken, &entry->untaken);
    }
}

static struct slice parent_of(const struct entry *entry)
{
    bool is_top = strcmp(entry->path, entry->mirror->path) == 0;
    return is_top ? SLICE_LITERAL("") : wire_path_parent(slice_of_text(entry->path));
}

static void set_node(struct entry *entry, pdk_node *node, bool unreadable)
{
    if (entry->now != entry->taken) {
        free(entry->now);
    }
    entry->now = node;
    if (unreadable && !entry->unreadable) {
        table_insert(&entry->mirror->forbidden, &entry->forbidden, table_hash_bytes(parent_of(entry)));
    } else if (entry->unreadable && !unreadable) {
        table_remove(&entry->mirror->forbidden, &entry->forbidden);
    }
    entry->unreadable = unreadable;
    file_change(entry);
}

/* How many more levels are wanted below `path`; negative if it is too deep itself. */
static int levels_below(const struct mirror *mirror, const char *path)
{
    if (mirror->depth == PDK_DEPTH_ALL) {
        return 1;
    }
    int left = mirror->depth;
    for (const char *at = path + strlen(mirror->path) - (strcmp(mirror->path, "/") == 0); *at; at++) {
        left -= at[0] == '/' && at[1] != '\0';
    }
    return left;
}

static void start_over(struct mirror *mirror, pdk_status status, const char *text)
{
    if (!agent_may_retry(status) && mirror->failure.status == PDK_OK) {
        recipe_failure_set(&mirror->failure, status, text);
    }
    mirror->stale = true;
    if (!mirror->resting) {
        mirror->resting = true;
        agent_retry_later(&mirror->agent);
    }
}

static void set_unwalked(struct entry *entry, bool unwalked)
{
    entry->mirror->unwalked = entry->mirror->unwalked - entry->unwalked + unwalked;
    entry->unwalked = unwalked;
}

static void read_soon(struct entry *entry, bool walk)
{
    set_unwalked(entry, entry->unwalked || walk);
    if (!list_holds(&entry->mirror->unread, &entry->unread)) {
        list_append(&entry->mirror->unread, &entry->unread);
    }
}

/* Takes NULL, for a path that there was no memory for. */
static void discover(struct mirror *mirror, const char *path, bool walk)
{
    struct entry *entry = path ? calloc(1, sizeof *entry + strlen(path) + 1) : NULL;
    if (!entry) {
        start_over(mirror, PDK_NO_MEMORY, "out of memory");
        return;
    }
    *entry = (struct entry){.mirror = mirror, .relist = mirror->seeks_unreadable};
    memcpy(entry->path, path, strlen(path) + 1);
    table_insert(&mirror->entries, &entry->link, table_hash_bytes(slice_of_text(path)));
    read_soon(entry, walk);
}

static void request(struct entry *entry, pdk_op_kind kind, pdk_result_cb answered)
{
    pdk_op op = pdk_op_of(kind, entry->path);
    op.watcher =
        kind == PDK_OP_CHILDREN && entry->mirror->seeks_unreadable ? entry->mirror->agent.watcher : NULL;
    entry->requests++;
    entry->mirror->requests++;
    agent_submit(&entry->mirror->agent, &op, PDK_FOREVER, answered, entry);
}

static void end_request(struct entry *entry, const pdk_result *result)
{
    struct mirror *mirror = entry->mirror;
    bool hidden = result->status == PDK_NO_AUTH && (mirror->opened || strcmp(entry->path, mirror->path) != 0);
    if (result->status == PDK_NO_NODE || hidden) {
        set_node(entry, NULL, hidden);
    } else if (result->status != PDK_OK) {
        start_over(mirror, result->status, result->error);
    }
    entry->requests--;
    mirror->requests--;
    drop_if_unused(entry);
}

/* No event tells that an unreadable node has gone, but its parent's listing does. */
static void forget_unlisted(struct mirror *mirror, const char *parent)
{
    uint64_t hash = table_hash_bytes(slice_of_text(parent));
    for (struct table_link *link = table_first(&mirror->forbidden, hash), *next; link; link = next) {
        next = table_next(link);
        struct entry *entry = CONTAINER_OF(link, struct entry, forbidden);
        if (!entry->listed && slice_is(parent_of(entry), parent)) {
            set_node(entry, NULL, false);
            drop_if_unused(entry);
        } else {
            entry->listed = false;
        }
    }
}

static void on_children(void *arg, const pdk_result *result)
{
    struct entry *entry = arg;
    for (size_t i = 0; i < result->name_count; i++) {
        char *path = recipe_join_path(entry->path, result->names[i]);
        struct entry *child = path ? find_entry(entry->mirror, path) : NULL;
        if (child) {
            child->listed = child->unreadable;
        } else {
            discover(entry->mirror, path, true);
        }
        free(path);
    }
    if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        forget_unlisted(entry->mirror, entry->path);
    }
    end_request(entry, result);
}

static void on_walked(void *arg, const pdk_result *result)
{
    ((struct entry *)arg)->mirror->unwalked--;
    on_children(arg, result);
}

static void store(struct entry *entry, const pdk_result *result)
{
    const pdk_node *old = entry->now;
    if (old && old->stat.czxid == result->stat.czxid && old->stat.mzxid == result->stat.mzxid) {
        return;
    }
    pdk_node node = {entry->path, result->data, result->data_len, result->stat};
    pdk_node *copy = block_copy(&mirror_node_shape, &node);
    if (copy) {
        set_node(entry, copy, false);
    } else {
        start_over(entry->mirror, PDK_NO_MEMORY, "out of memory");
    }
}

static void on_data(void *arg, const pdk_result *result)
{
    struct entry *entry = arg;
    bool found = result->status == PDK_OK;
    if (found) {
        store(entry, result);
    }
    bool descends = levels_below(entry->mirror, entry->path) > 0;
    if (descends && found && entry->unwalked && result->stat.child_count > 0) {
        entry->mirror->unwalked++;
        request(entry, PDK_OP_CHILDREN, on_walked);
    } else if (descends && entry->mirror->seeks_unreadable && (entry->unwalked || entry->relist)) {
        request(entry, PDK_OP_CHILDREN, on_children);
    }
    entry->relist = false;
    set_unwalked(entry, false);
    end_request(entry, result);
}

static void on_synced(void *arg, const pdk_result *result)
{
    struct mirror *mirror = arg;
    mirror->subscribing = false;
    if (result->status != PDK_OK && result->status != PDK_READ_ONLY) {
        start_over(mirror, result->status, result->error);
        return;
    }
    if (!find_entry(mirror, mirror->path)) {
        discover(mirror, mirror->path, true);
    }
    TABLE_EACH (link, &mirror->entries) {
        read_soon(CONTAINER_OF(link, struct entry, link), true);
    }
}

static void on_watching(void *arg, const pdk_result *result)
{
    struct mirror *mirror = arg;
    if (result->status == PDK_OK) {
        /* A new session may have found a server that is behind what we have shown. */
        pdk_op sync = pdk_op_of(PDK_OP_SYNC, mirror->path);
        agent_submit(&mirror->agent, &sync, PDK_FOREVER, on_synced, mirror);
    } else {
        mirror->subscribing = false;
        start_over(mirror, result->status, result->error);
    }
}

/* Recursive whatever the depth: Apache ZooKeeper 3.8 keeps one mode for a path and a connection, so another
 * mode would undo the watch of a deeper cache. */
static void subscribe(struct mirror *mirror)
{
    pdk_op op = pdk_op_of(PDK_OP_ADD_WATCH, mirror->path);
    op.watch = PDK_WATCH_RECURSIVE;
    op.watcher = mirror->agent.watcher;
    mirror->stale = false;
    mirror->subscribing = true;
    agent_submit(&mirror->agent, &op, PDK_FOREVER, on_watching, mirror);
}

static bool may_send(const struct mirror *mirror)
{
    return mirror->online && !mirror->agent.closed && !mirror->resting && !mirror->subscribing;
}

void mirror_step(struct mirror *mirror)
{
    if (may_send(mirror) && mirror->stale) {
        subscribe(mirror);
    }
    while (may_send(mirror) && mirror->requests < REQUESTS_MAX && !list_empty(&mirror->unread)) {
        request(CONTAINER_OF(list_pop(&mirror->unread), struct entry, unread), PDK_OP_GET, on_data);
    }
    if (mirror_is_current(mirror)) {
        agent_settle(&mirror->agent);
    }
    if (!mirror->opened && (mirror_is_current(mirror) || mirror->failure.status != PDK_OK)) {
        agent_wake(&mirror->agent);
    }
}

static void hear_change(struct mirror *mirror, const pdk_event *event)
{
    struct entry *entry = find_entry(mirror, event->path);
    if (event->type == PDK_EVENT_DELETED) {
        if (entry) {
            set_node(entry, NULL, false);
            drop_if_unused(entry);
        }
    } else if (event->type == PDK_EVENT_CHILDREN_CHANGED) {
        if (entry && !list_holds(&mirror->outdated, &entry->outdated)) {
            list_append(&mirror->outdated, &entry->outdated);
            agent_set_timer_by(&mirror->agent, pdk_after_ms(RELIST_MS));
        }
    } else if (entry) {
        entry->relist |= event->type == PDK_EVENT_CREATED;
        read_soon(entry, entry->unreadable);
    } else {
        /* A node that is not new may have children that the watch never saw. */
        discover(mirror, event->path, event->type != PDK_EVENT_CREATED);
    }
}

void mirror_relist(struct mirror *mirror)
{
    while (!list_empty(&mirror->outdated)) {
        struct entry *entry = CONTAINER_OF(list_pop(&mirror->outdated), struct entry, outdated);
        entry->relist = true;
        read_soon(entry, false);
    }
}

bool mirror_any_unreadable(const struct mirror *mirror, bool (*matches)(const char *path, const void *arg),
                           const void *arg)
{
    TABLE_EACH (link, &mirror->forbidden) {
        if (matches(CONTAINER_OF(link, struct entry, forbidden)->path, arg)) {
            return true;
        }
    }
    return false;
}

void mirror_hear(struct agent *agent, const pdk_event *event)
{
    struct mirror *mirror = CONTAINER_OF(agent, struct mirror, agent);
    mirror->short_of_memory = false;
    if (event->type == PDK_EVENT_TIMER) {
        mirror->resting = false;
        mirror_relist(mirror);
    } else if (event->type == PDK_EVENT_STATE) {
        mirror->online = mirror->agent.connected || event->state == PDK_STATE_READ_ONLY;
        mirror->stale = true;
        if (event->state == PDK_STATE_CLOSED) {
            start_over(mirror, PDK_CLOSED, "the client is closed");
        } else if (event->state == PDK_STATE_AUTH_FAILED) {
            start_over(mirror, PDK_AUTH_FAILED, "the server refused the client's credentials");
        }
    } else if (event->type == PDK_EVENT_WATCH_REMOVED) {
        mirror->stale = true;
    } else if (levels_below(mirror, event->path) >= 0) {
        hear_change(mirror, event);
    }
}

bool mirror_is_current(const struct mirror *mirror)
{
    return !mirror->stale && !mirror->subscribing && mirror->unwalked == 0;
}

static pdk_status await_copy(struct mirror *mirror, pdk_deadline deadline)
{
    while (!mirror_is_current(mirror)) {
        if (mirror->failure.status != PDK_OK) {
            return client_fail(mirror->failure.status, "follow %s: %s", mirror->path, mirror->failure.text);
        }
        if (!agent_wait(&mirror->agent, deadline)) {
            return agent_timed_out(&mirror->agent, "follow", mirror->path, "reading it");
        }
    }
    return PDK_OK;
}

pdk_status mirror_open(struct mirror *mirror, const struct agent_class *class, pdk_client *client,
                       const char *path, int depth, bool seeks_unreadable, pdk_deadline deadline)
{
    struct agent *agent = &mirror->agent;
    *mirror = (struct mirror){
        .path = strdup(path), .depth = depth, .seeks_unreadable = seeks_unreadable, .stale = true};
    if (!mirror->path) {
        class->destroy(agent);
        return recipe_no_memory("follow", path);
    }
    pdk_status status = agent_start(agent, class, client);
    if (status != PDK_OK) {
        return status;
    }
    status = await_copy(mirror, deadline);
    mirror->opened = status == PDK_OK;
    if (!mirror->opened) {
        agent_close(agent);
        agent_unlock(agent);
    }
    return status;
}

void mirror_close(struct mirror *mirror)
{
    agent_lock(&mirror->agent);
    agent_close(&mirror->agent);
    agent_unlock(&mirror->agent);
}

void mirror_destroy(struct agent *agent)
{
    struct mirror *mirror = CONTAINER_OF(agent, struct mirror, agent);
    TABLE_EACH (link, &mirror->entries) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (entry->now != entry->taken) {
            free(entry->now);
        }
        free(entry->taken);
        free(entry);
    }
    table_free(&mirror->entries);
    table_free(&mirror->forbidden);
    free(mirror->path);
    free(mirror);
}

const pdk_node *mirror_find(const struct mirror *mirror, const char *path)
{
    const struct entry *entry = find_entry(mirror, path);
    return entry ? entry->now : NULL;
}

static int compare_paths(const void *left, const void *right)
{
    const pdk_node *a = *(const void *const *)left, *b = *(const void *const *)right;
    return strcmp(a->path, b->path);
}

pdk_nodes *mirror_copy(const struct mirror *mirror)
{
    const void **nodes = calloc(mirror->entries.count + 1, sizeof *nodes);
    if (!nodes) {
        return NULL;
    }
    size_t count = 0;
    TABLE_EACH (link, &mirror->entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (entry->now) {
            nodes[count++] = entry->now;
        }
    }
    qsort(nodes, count, sizeof *nodes, compare_paths);
    pdk_nodes *copy = block_copy_list(&mirror_node_shape, nodes, count);
    free(nodes);
    return copy;
}

/* A node that was made again is first shown as deleted. */
static pdk_node *next_to_take(const struct entry *entry)
{
    bool remade = entry->taken && entry->now && entry->taken->stat.czxid != entry->now->stat.czxid;
    return remade ? NULL : entry->now;
}

bool mirror_peek(struct mirror *mirror, struct mirror_change *change)
{
    if (list_empty(&mirror->untaken)) {
        return false;
    }
    const struct entry *entry = CONTAINER_OF(mirror->untaken.first, struct entry, untaken);
    *change =
        (struct mirror_change){entry->taken, next_to_take(entry), entry->unreadable ? entry->path : NULL};
    return true;
}

void mirror_take(struct mirror *mirror)
{
    struct entry *entry = CONTAINER_OF(mirror->untaken.first, struct entry, untaken);
    entry->taken = next_to_take(entry);
    mirror->unreadable = mirror->unreadable - entry->taken_unreadable + entry->unreadable;
    entry->taken_unreadable = entry->unreadable;
    file_change(entry);
    drop_if_unused(entry);
}
