/* Bytes and nodes by subtree. Paddock sums them up, so only the nodes that are shown are asked about.
 * Another server's tree is walked. */
#include "shell/columns.h"
#include "shell/manage.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <inttypes.h>
#include <stdlib.h>

/* In the order of the verb's usage. */
enum order { BY_BYTES, BY_NODES, BY_PATH };

struct size {
    char *path;
    int64_t depth;
    bool is_readable;
    uint64_t nodes, bytes;
    struct size *parent;
};

struct sizes {
    struct buf all; /* pointers, each after its parent's */
    int64_t depth_max;
};

static size_t count_of(const struct sizes *sizes)
{
    return sizes->all.len / sizeof(struct size *);
}

static struct size **array_of(const struct sizes *sizes)
{
    return (struct size **)(void *)sizes->all.data;
}

/* It takes `path` over. */
static struct size *add_size(struct sizes *sizes, char *path, struct size *parent)
{
    struct size *size = MUST_NEW(struct size, path, parent ? parent->depth + 1 : 0, .parent = parent);
    buf_put(&sizes->all, &size, sizeof(struct size *));
    return size;
}

/* False if the rest lies too deep. */
static bool take_page(struct sizes *sizes, struct size *parent, struct reader rows)
{
    while (rows.left > 0) {
        struct size_row row = size_row_read(&rows);
        struct size *size = parent;
        if (row.name.len > 0 && parent->depth == sizes->depth_max) {
            return false;
        }
        if (row.name.len > 0) {
            char *name = must_format("%.*s", SLICE_ARGS(row.name));
            size = add_size(sizes, walk_child_path(parent->path, name), parent);
            free(name);
        }
        size->is_readable = row.is_readable;
        size->nodes = row.nodes;
        size->bytes = row.bytes;
    }
    return true;
}

static enum walk_next count_node(struct walk *walk, struct walk_node *node)
{
    struct sizes *sizes = walk->arg;
    struct size *size = node->parent ? node->parent->mark : array_of(sizes)[0];
    if (node->parent && node->depth <= sizes->depth_max) {
        size = add_size(sizes, must_strdup(node->path), size);
    }
    node->mark = size;
    size->is_readable |= node->status == PDK_OK;
    for (; size; size = size->parent) {
        size->nodes++;
        size->bytes += (uint64_t)node->stat.data_length;
    }
    return WALK_INTO;
}

/* A node below the top that has gone meanwhile keeps the figures that it had. */
static bool read_children(struct call *call, struct sizes *sizes, struct size *size)
{
    struct manage_reply page = {0};
    do {
        pdk_status status =
            manage_try(call->shell, size->path, (struct manage_request){MANAGE_SIZES, .cursor = page.next},
                       call_deadline(call), &call->result, &page);
        if (status == PDK_UNIMPLEMENTED && count_of(sizes) == 1) {
            bool ok = walk_run(&(struct walk){call, count_node, .arg = sizes}, size->path);
            sizes->depth_max = 0; /* Nothing is left to read. */
            return ok;
        }
        if (!(page.error == WIRE_NO_NODE && size->parent) && !manage_check(call, status, size->path, &page)) {
            return false;
        }
    } while (take_page(sizes, size, reader_of(page.rows)) && page.next.data &&
             !shell_interrupted(call->shell));
    return call_goes_on(call);
}

static int compare_sizes(const void *left, const void *right, void *arg)
{
    const struct size *a = *(struct size *const *)left, *b = *(struct size *const *)right;
    size_t order = *(const size_t *)arg;
    uint64_t mine = order == BY_BYTES ? a->bytes : a->nodes, theirs = order == BY_BYTES ? b->bytes : b->nodes;
    return order == BY_PATH || mine == theirs ? strcmp(a->path, b->path) : mine < theirs ? 1 : -1;
}

static void show(struct call *call, struct size **all, size_t count, size_t limit)
{
    struct columns table = columns_begin("rrl", "BYTES\tNODES\tPATH");
    for (size_t i = 0; i < MIN(count, limit); i++) {
        const struct size *size = all[i];
        bool is_known = size->is_readable;
        if (call->json) {
            reply_item(call, "subtrees",
                       json_pack("{s:o, s:o?, s:o?}", "path", output_json_text(size->path), "bytes",
                                 is_known ? json_integer((json_int_t)size->bytes) : NULL, "nodes",
                                 is_known ? json_integer((json_int_t)size->nodes) : NULL));
        } else {
            columns_add(&table, is_known ? "%" PRIu64 : "?", size->bytes);
            columns_add(&table, is_known ? "%" PRIu64 : "?", size->nodes);
            columns_add(&table, "%s", size->path);
        }
    }
    columns_print(&table, call);
    reply_field(call, "total", json_integer((json_int_t)count));
    if (count > limit) {
        reply_text(call, "and %zu more\n", count - limit);
    }
}

bool verb_du(struct call *call)
{
    struct sizes sizes = {.depth_max = 1};
    int64_t limit = INT32_MAX;
    size_t order = BY_BYTES;
    if (!call_number(call, "The depth", call_flag(call, "d"), 0, INT32_MAX, &sizes.depth_max) ||
        !call_number(call, "The limit", call_flag(call, "limit"), 1, INT32_MAX, &limit) ||
        !call_choice(call, "sort", &order)) {
        return false;
    }
    struct size *top = add_size(&sizes, must_strdup(call->operands[0] ? call->operands[0] : "/"), NULL);
    bool ok = read_children(call, &sizes, top);
    for (size_t i = 1; ok && i < count_of(&sizes); i++) {
        struct size *size = array_of(&sizes)[i];
        ok = size->depth >= sizes.depth_max || size->nodes <= 1 || read_children(call, &sizes, size);
    }
    if (top->is_readable) {
        qsort_r(array_of(&sizes), count_of(&sizes), sizeof(struct size *), compare_sizes, &order);
        show(call, array_of(&sizes), count_of(&sizes), (size_t)limit);
    }
    for (size_t i = 0; i < count_of(&sizes); i++) {
        free(array_of(&sizes)[i]->path);
        free(array_of(&sizes)[i]);
    }
    buf_free(&sizes.all);
    return ok;
}
