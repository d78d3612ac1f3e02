/* Listing and drawing a whole subtree. */
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <stdlib.h>

/* Jansson recurses once a level to print and to free, and so do most readers of JSON. */
enum { JSON_DEPTH_MAX = 1000 };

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
