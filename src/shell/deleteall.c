/* Deleting a subtree: in one write if the servers can, and otherwise from the leaves up. */
#include "shell/reply.h"
#include "shell/site.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <stdlib.h>

enum { DELETE_BATCH_DEFAULT = 1000, DELETE_OVERHEAD_BYTES = 17 };
/* Well under a request's limit, since a chroot lengthens each path. */
#define DELETE_BATCH_BYTES_MAX (256 * KIB)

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
    return strcmp(path, "/") == 0 || (!shell_has_chroot(call->shell) && site_is_system_path(path));
}

static bool delete_in_batches(struct call *call, const char *path, size_t batch_size)
{
    struct text_list found = {0};
    bool ok = walk_run(
        &(struct walk){.call = call, .visit = collect_path, .arg = &found, .allows_forbidden = true}, path);
    for (size_t left = found.count; ok && left > 0;) {
        ok = call_goes_on(call) && delete_batch(call, found.all, &left, batch_size);
    }
    text_list_free(&found);
    return ok;
}

/* What a delete of that node would give. The multi fails in any case, since it deletes the node twice. */
static pdk_status try_delete(struct call *call, const char *path)
{
    pdk_op twice[] = {pdk_op_of(PDK_OP_DELETE, path), pdk_op_of(PDK_OP_DELETE, path)};
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = twice;
    multi.op_count = ARRAY_COUNT(twice);
    return call_try(call, &multi);
}

/* The parent's ACL decides, so the last child speaks for all. One that may not be listed must have no
 * children. */
static enum walk_next find_obstacle(struct walk *walk, struct walk_node *node)
{
    bool is_unlisted = node->status == PDK_NO_AUTH;
    pdk_status status = node->is_last || is_unlisted ? try_delete(walk->call, node->path) : PDK_OK;
    if (status != PDK_NO_AUTH && !(is_unlisted && status == PDK_NOT_EMPTY)) {
        return WALK_INTO;
    }
    *(const char **)walk->arg = text_list_add(&walk->call->kept, must_strdup(node->path));
    return WALK_STOP;
}

/* The server's refusal names no node, so this looks for one. */
static bool explain_refusal(struct call *call, const char *top)
{
    const char *path = top;
    (void)walk_run(
        &(struct walk){.call = call, .visit = find_obstacle, .arg = &path, .allows_forbidden = true}, top);
    (void)reply_fail(call, PDK_NO_AUTH, path);
    reply_note(call, "Nothing was deleted.");
    return false;
}

/* A node that may not be counted can be deleted only if it has no children. */
static bool is_wanted(struct call *call, const char *path)
{
    if (call_flag(call, "y") || !shell_may_ask(call->shell)) {
        return true;
    }
    pdk_op count = pdk_op_of(PDK_OP_COUNT_DESCENDANTS, path);
    pdk_status status = call_try(call, &count);
    return status == PDK_OK ? call_goes_on(call) && call_may_delete(call, path, 1 + call->result->number)
                            : status == PDK_NO_AUTH || reply_fail(call, status, path);
}

bool verb_deleteall(struct call *call)
{
    const char *path = call->operands[0], *batch = call_flag(call, "b");
    int64_t batch_size = DELETE_BATCH_DEFAULT;
    if (batch && call_flag(call, "atomic")) {
        return reply_usage(call);
    }
    if (!call_number(call, "The batch size", batch, 0, INT32_MAX, &batch_size)) {
        return false;
    }
    if (is_system_node(call, path)) {
        return reply_fail(call, PDK_BAD_ARGUMENTS, path);
    }
    if (!is_wanted(call, path)) {
        return false;
    }
    pdk_op whole = pdk_op_of(PDK_OP_DELETE_SUBTREE, path);
    pdk_status status = batch ? PDK_UNIMPLEMENTED : call_try(call, &whole);
    if (status == PDK_NO_AUTH) {
        return explain_refusal(call, path);
    }
    if (status != PDK_UNIMPLEMENTED && status != PDK_TOO_LARGE) {
        return status == PDK_OK || reply_fail(call, status, path);
    }
    if (call_flag(call, "atomic")) {
        return reply_refuse(call, "%s", pdk_error());
    }
    if (status == PDK_TOO_LARGE) {
        reply_note(call, "%s is too large for one write, so it goes in batches", path);
    }
    return delete_in_batches(call, path, (size_t)MAX(batch_size, 1));
}
