/* Who holds a lock and who waits for it, read from outside. */
#include "recipes/listing.h"

#include "recipes/block.h"
#include "recipes/recipe.h"

#include <paddock/lock.h>
#include <stdlib.h>

/* Small enough that a reply fits even where contenders carry much data. */
enum { READS_PER_REQUEST_MAX = 32 };

static const struct block_shape contender_shape = {
    .size = sizeof(pdk_contender),
    .text_offsets = {offsetof(pdk_contender, path), offsetof(pdk_contender, label)},
    .text_count = 2,
};

static bool list_children(void *arg, const char *path, struct wire_stat *stat, struct buf *names)
{
    struct listing *listing = arg;
    pdk_result *children;
    pdk_status status = pdk_children(listing->client, path, NULL, listing->deadline, &children);
    if (status == PDK_OK) {
        *stat = STAT_AS(struct wire_stat, children->stat);
        for (size_t i = 0; i < children->name_count; i++) {
            buf_put(names, children->names[i], strlen(children->names[i]) + 1);
        }
    }
    pdk_result_free(children);
    listing->status = status == PDK_NO_NODE ? PDK_OK : status;
    return listing->status == PDK_OK;
}

static bool read_batch(struct listing *listing, struct contender *contenders, size_t count)
{
    pdk_op gets[READS_PER_REQUEST_MAX];
    for (size_t i = 0; i < count; i++) {
        gets[i] = pdk_op_of(PDK_OP_GET, contenders[i].path);
    }
    pdk_op read = pdk_op_of(PDK_OP_MULTI_READ, NULL);
    read.ops = gets;
    read.op_count = count;
    pdk_result *result;
    listing->status = pdk_call(listing->client, &read, listing->deadline, &result);
    bool done = listing->status == PDK_OK;
    for (size_t i = 0; i < count && done; i++) {
        const pdk_result *node = result->parts[i];
        contenders[i].gone = node->status == PDK_NO_NODE;
        done =
            node->status != PDK_OK || contender_fill(&contenders[i], &STAT_AS(struct wire_stat, node->stat),
                                                     slice_of(node->data, node->data_len));
    }
    pdk_result_free(result);
    return done;
}

static bool read_nodes(void *arg, struct contender *contenders, size_t count)
{
    for (size_t at = 0; at < count; at += READS_PER_REQUEST_MAX) {
        if (!read_batch(arg, contenders + at, MIN(count - at, (size_t)READS_PER_REQUEST_MAX))) {
            return false;
        }
    }
    return true;
}

struct node_source listing_source(struct listing *listing)
{
    return (struct node_source){listing, list_children, read_nodes};
}

/* NULL if memory ran out. */
static pdk_contenders *copy_out(const struct contention *lock)
{
    pdk_contender *items = calloc(lock->count + 1, sizeof *items);
    for (size_t i = 0; items && i < lock->count; i++) {
        const struct contender *node = &lock->all[i];
        items[i] = (pdk_contender){node->path, node->label ? node->label : "", (pdk_role)node->role,
                                   node->holds, STAT_AS(pdk_stat, node->stat)};
    }
    pdk_contenders *copy = items ? block_copy_array(&contender_shape, items, lock->count) : NULL;
    free(items);
    return copy;
}

pdk_status pdk_lock_list(pdk_client *client, const char *path, pdk_deadline deadline,
                         pdk_contenders **contenders)
{
    if (!CLEAR(contenders)) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("list lock", path) != PDK_OK) {
        return PDK_INVALID;
    }
    struct listing listing = {client, deadline, PDK_OK};
    struct node_source source = listing_source(&listing);
    struct contention lock;
    *contenders = contention_read(&source, path, &lock) ? copy_out(&lock) : NULL;
    contention_free(&lock);
    return *contenders || listing.status != PDK_OK ? listing.status : recipe_no_memory("list lock", path);
}
