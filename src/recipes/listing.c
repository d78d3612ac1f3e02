/* Who holds a lock and who waits for it, read from outside. */
#include "recipes/block.h"
#include "recipes/name.h"
#include "recipes/recipe.h"

#include <stdlib.h>

/* Small enough that a reply fits even where contenders carry much data. */
enum { READS_PER_REQUEST_MAX = 32 };

static const struct block_shape contender_shape = {
    .size = sizeof(pdk_contender),
    .text_offsets = {offsetof(pdk_contender, path), offsetof(pdk_contender, label)},
    .text_count = 2,
};

struct listing {
    pdk_client *client;
    const char *path;
    pdk_deadline deadline;
    pdk_contender **items;
    size_t count;
};

static pdk_status out_of_memory(const struct listing *listing)
{
    return recipe_no_memory("list lock", listing->path);
}

static pdk_status add(struct listing *listing, const char *path, pdk_role role, const char *label,
                      const pdk_stat *stat)
{
    pdk_contender **items = reallocarray(listing->items, listing->count + 1, sizeof(pdk_contender *));
    if (!items) {
        return out_of_memory(listing);
    }
    listing->items = items;
    pdk_contender contender = {.path = path, .label = label ? label : "", .role = role, .stat = *stat};
    items[listing->count] = block_copy(&contender_shape, &contender);
    if (!items[listing->count]) {
        return out_of_memory(listing);
    }
    listing->count++;
    return PDK_OK;
}

static pdk_status add_batch(struct listing *listing, const char *parent, const char *const *names,
                            size_t count)
{
    pdk_op gets[READS_PER_REQUEST_MAX];
    char *paths[READS_PER_REQUEST_MAX] = {0};
    pdk_status status = PDK_OK;
    for (size_t i = 0; i < count && status == PDK_OK; i++) {
        paths[i] = recipe_join_path(parent, names[i]);
        gets[i] = pdk_op_of(PDK_OP_GET, paths[i]);
        status = paths[i] ? PDK_OK : out_of_memory(listing);
    }
    pdk_op read = pdk_op_of(PDK_OP_MULTI_READ, NULL);
    read.ops = gets;
    read.op_count = count;
    pdk_result *result = NULL;
    if (status == PDK_OK) {
        status = pdk_call(listing->client, &read, listing->deadline, &result);
    }
    for (size_t i = 0; i < count; i++) {
        if (status == PDK_OK && result->parts[i]->status != PDK_NO_NODE) {
            status =
                add(listing, paths[i], name_role(names[i]), result->parts[i]->data, &result->parts[i]->stat);
        }
        free(paths[i]);
    }
    pdk_result_free(result);
    return status;
}

/* On a tie a writer comes before the read node that it made. */
static int compare_places(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    int order = strcmp(name_sequence(a), name_sequence(b));
    return order != 0 ? order : (name_role(a) == PDK_ROLE_READER) - (name_role(b) == PDK_ROLE_READER);
}

static pdk_status add_queue(struct listing *listing, const char *parent, const pdk_result *children)
{
    const char **names = calloc(children->name_count + 1, sizeof *names);
    if (!names) {
        return out_of_memory(listing);
    }
    size_t count = 0;
    for (size_t i = 0; i < children->name_count; i++) {
        if (lock_name_contends(name_parse(children->names[i]), true)) {
            names[count++] = children->names[i];
        }
    }
    qsort(names, count, sizeof *names, compare_places);
    pdk_status status = PDK_OK;
    for (size_t done = 0; done < count && status == PDK_OK; done += READS_PER_REQUEST_MAX) {
        status = add_batch(listing, parent, names + done, MIN(count - done, (size_t)READS_PER_REQUEST_MAX));
    }
    free(names);
    return status;
}

static void mark_holders(struct listing *listing)
{
    bool only_readers = true;
    for (size_t i = 0; i < listing->count; i++) {
        pdk_contender *contender = listing->items[i];
        bool shares_first_place =
            strcmp(name_sequence(contender->path), name_sequence(listing->items[0]->path)) == 0;
        only_readers = only_readers && contender->role == PDK_ROLE_READER;
        contender->holds = shares_first_place || only_readers || contender->role == PDK_ROLE_LEASE;
    }
}

static pdk_status add_semaphore_part(struct listing *listing, const char *name)
{
    char *path = recipe_join_path(listing->path, name);
    if (!path) {
        return out_of_memory(listing);
    }
    pdk_result *children;
    pdk_status status = pdk_children(listing->client, path, NULL, listing->deadline, &children);
    if (status == PDK_OK) {
        status = add_queue(listing, path, children);
    }
    pdk_result_free(children);
    free(path);
    return status == PDK_NO_NODE ? PDK_OK : status;
}

/* The first at the gate makes a lease node before it is granted. That is the one newer than its gate node and
 * of its session; the two nodes are one waiter. */
static pdk_status add_semaphore(struct listing *listing)
{
    pdk_status status = add_semaphore_part(listing, SEMAPHORE_LEASES);
    size_t leases = listing->count;
    if (status == PDK_OK) {
        status = add_semaphore_part(listing, SEMAPHORE_GATE);
    }
    pdk_contender **items = listing->items;
    for (size_t i = 0; i < listing->count; i++) {
        items[i]->role = PDK_ROLE_LEASE;
        items[i]->holds = i < leases;
    }
    if (leases > 0 && listing->count > leases) {
        pdk_contender *last = items[leases - 1], *first = items[leases];
        if (last->stat.czxid > first->stat.czxid &&
            last->stat.ephemeral_owner == first->stat.ephemeral_owner) {
            last->holds = false;
            free(first);
            listing->count--;
            memmove(items + leases, items + leases + 1, (listing->count - leases) * sizeof(pdk_contender *));
        }
    }
    return status;
}

static pdk_status add_simple(struct listing *listing)
{
    pdk_result *node;
    pdk_status status = pdk_get(listing->client, listing->path, NULL, listing->deadline, &node);
    if (status == PDK_OK) {
        bool ours = name_has_mark(node->data);
        status = add(listing, listing->path, ours ? PDK_ROLE_SIMPLE : PDK_ROLE_OTHER,
                     ours ? node->data + MARK_LEN : node->data, &node->stat);
    }
    if (listing->count > 0) {
        listing->items[0]->holds = true;
    }
    pdk_result_free(node);
    return status;
}

static bool has_child(const pdk_result *children, const char *name)
{
    for (size_t i = 0; i < children->name_count; i++) {
        if (strcmp(children->names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static pdk_status add_all(struct listing *listing, const pdk_result *children)
{
    if (children->stat.ephemeral_owner != 0) {
        return add_simple(listing);
    }
    pdk_status status = add_queue(listing, listing->path, children);
    mark_holders(listing);
    if (status == PDK_OK && listing->count == 0 && has_child(children, SEMAPHORE_LEASES)) {
        return add_semaphore(listing);
    }
    return status;
}

pdk_status pdk_lock_list(pdk_client *client, const char *path, pdk_deadline deadline,
                         pdk_contenders **contenders)
{
    if (!CLEAR(contenders)) {
        return recipe_null_argument(__func__);
    }
    struct listing listing = {.client = client, .path = path, .deadline = deadline};
    pdk_result *children;
    pdk_status status = pdk_children(client, path, NULL, deadline, &children);
    if (status == PDK_OK) {
        status = add_all(&listing, children);
    }
    if (status == PDK_OK || status == PDK_NO_NODE) {
        *contenders = block_copy_list(&contender_shape, (const void *const *)listing.items, listing.count);
        status = *contenders ? PDK_OK : out_of_memory(&listing);
    }
    for (size_t i = 0; i < listing.count; i++) {
        free(listing.items[i]);
    }
    free(listing.items);
    pdk_result_free(children);
    return status;
}
