/* Listing, drawing and deleting a whole subtree. */
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <stdlib.h>

enum { DELETE_BATCH_DEFAULT = 1000, DELETE_OVERHEAD_BYTES = 17 };
/* Well under a request's limit, since a chroot lengthens each path. */
#define DELETE_BATCH_BYTES_MAX (256 * KIB)

/* Jansson recurses once a level to print and to free, and so do most readers of JSON. */
enum { JSON_DEPTH_MAX = 1000 };

static void reply_path(struct call *call, const char *path)
{
    reply_text(call, "%s\n", path);
    reply_item(call, "paths", output_json_text(path));
}

static enum walk_next list_node(struct walk *walk, struct walk_node *node)
{
    if (!node->parent) {
        reply_path(walk->call, node->path);
    }
    for (size_t i = 0; i < node->children.count; i++) {
        char *path = walk_child_path(node->path, node->children.all[i]);
        reply_path(walk->call, path);
        free(path);
    }
    return WALK_INTO;
}

bool verb_ls_recursive(struct call *call, pdk_watcher *watcher)
{
    pdk_op watch_data = pdk_op_of(PDK_OP_GET, call->operands[0]);
    watch_data.watcher = watcher;
    return (!watcher || call_do(call, &watch_data)) &&
           walk_run(&(struct walk){.call = call, .visit = list_node, .watcher = watcher}, call->operands[0]);
}

static void put_indent(struct buf *line, const struct walk_node *parent)
{
    const char **columns = must_alloc((size_t)(parent->depth + 1) * sizeof *columns);
    for (const struct walk_node *ancestor = parent; ancestor; ancestor = ancestor->parent) {
        columns[ancestor->depth] = ancestor->is_last ? "    " : "│   ";
    }
    for (int64_t depth = 1; depth <= parent->depth; depth++) {
        buf_put_slice(line, slice_of_text(columns[depth]));
    }
    free(columns);
}

static enum walk_next draw_node(struct walk *walk, struct walk_node *node)
{
    struct call *call = walk->call;
    bool ephemeral = node->stat.ephemeral_owner != 0;
    bool deepest = node->depth == *(const int64_t *)walk->arg;
    const char *name = node->parent ? strrchr(node->path, '/') + 1 : node->path;
    if (call->json && node->depth > JSON_DEPTH_MAX) {
        json_decref(call->object);
        call->object = NULL;
        (void)reply_refuse(call, "The tree is too deep for JSON; use -d %d, or ls -R", JSON_DEPTH_MAX);
        return WALK_STOP;
    }
    if (call->json) {
        json_t *object = json_pack("{s:o, s:b, s:i, s:[]}", "path", output_json_text(node->path), "ephemeral",
                                   ephemeral, "numChildren", node->stat.child_count, "children");
        node->mark = json_object_get(object, "children");
        if (node->parent) {
            json_array_append_new(node->parent->mark, object);
        } else {
            call->object = object;
        }
        return deepest ? WALK_PAST : WALK_INTO;
    }
    struct buf line = {0};
    if (node->parent) {
        put_indent(&line, node->parent);
        buf_printf(&line, "%s", node->is_last ? "└── " : "├── ");
    }
    buf_printf(&line, "%s%s", name, ephemeral ? " (ephemeral)" : "");
    if (deepest && node->children.count > 0) {
        buf_printf(&line, " (+%zu)", node->children.count);
    }
    buf_put_u8(&line, '\n');
    reply_bytes(call, buf_slice(&line));
    buf_free(&line);
    return deepest ? WALK_PAST : WALK_INTO;
}

bool verb_tree(struct call *call)
{
    int64_t depth = INT32_MAX;
    return call_number(call, "The depth", call_flag(call, "d"), 0, INT32_MAX, &depth) &&
           walk_run(&(struct walk){.call = call, .visit = draw_node, .arg = &depth},
                    call->operands[0] ? call->operands[0] : "/");
}

static enum walk_next collect_path(struct walk *walk, struct walk_node *node)
{
    text_list_add(walk->arg, must_strdup(node->path));
    return WALK_INTO;
}

/* After a batch was refused: finds out which node it was. One that is gone already is no obstacle. */
static bool delete_singly(struct call *call, const pdk_op *ops, size_t count)
{
    for (const pdk_op *op = ops; op < ops + count; op++) {
        if (!call_if_there(call, PDK_OP_DELETE, op->path)) {
            return false;
        }
    }
    return true;
}

/* Deletes from the end of `paths`, where children come after their parents, and counts `*left` down. */
static bool delete_batch(struct call *call, char **paths, size_t *left, size_t count_max)
{
    pdk_op *ops = must_alloc(MIN(*left, count_max) * sizeof *ops);
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = ops;
    for (size_t bytes = 0; *left > 0 && multi.op_count < count_max && bytes < DELETE_BATCH_BYTES_MAX;) {
        const char *path = paths[--*left];
        ops[multi.op_count++] = pdk_op_of(PDK_OP_DELETE, path);
        bytes += strlen(path) + DELETE_OVERHEAD_BYTES;
    }
    bool ok = call_try(call, &multi) == PDK_OK || delete_singly(call, ops, multi.op_count);
    free(ops);
    return ok || reply_refuse(call, "Failed to delete some node(s) in the subtree!");
}

/* The servers never delete these, so deleting all below them would leave the job half done. */
static bool is_system_node(const struct call *call, const char *path)
{
    return strcmp(path, "/") == 0 ||
           (!shell_has_chroot(call->shell) &&
            (strcmp(path, "/zookeeper") == 0 || strcmp(path, "/zookeeper/quota") == 0 ||
             strcmp(path, "/zookeeper/config") == 0));
}

bool verb_deleteall(struct call *call)
{
    const char *path = call->operands[0];
    int64_t batch_size = DELETE_BATCH_DEFAULT;
    if (!call_number(call, "The batch size", call_flag(call, "b"), 0, INT32_MAX, &batch_size)) {
        return false;
    }
    if (is_system_node(call, path)) {
        return reply_fail(call, PDK_BAD_ARGUMENTS, path);
    }
    struct text_list found = {0};
    bool ok = walk_run(
        &(struct walk){.call = call, .visit = collect_path, .arg = &found, .allows_forbidden = true}, path);
    for (size_t left = found.count; ok && left > 0;) {
        ok = shell_interrupted(call->shell)
                 ? reply_refuse(call, "Interrupted")
                 : delete_batch(call, found.all, &left, (size_t)MAX(batch_size, 1));
    }
    text_list_free(&found);
    return ok;
}
