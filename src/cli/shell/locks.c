/* Finding the locks in a subtree. Nothing marks a node as a lock, so the recipes are asked about each one
 * that could be: an ephemeral node, or the parent of numbered nodes or of a semaphore's two folders. */
#include "cli/shell/reply.h"
#include "cli/shell/verbs.h"
#include "cli/shell/walk.h"
#include "recipes/name.h"

#include <inttypes.h>
#include <paddock/lock.h>
#include <stdlib.h>

static bool could_be_lock(const struct walk_node *node)
{
    for (size_t i = 0; i < node->child_count; i++) {
        if (name_sequence(node->children[i]) || strcmp(node->children[i], SEMAPHORE_LEASES) == 0) {
            return true;
        }
    }
    return node->stat.ephemeral_owner != 0;
}

static bool is_lock(const pdk_contenders *contenders)
{
    for (size_t i = 0; i < contenders->count; i++) {
        if (contenders->items[i]->role != PDK_ROLE_OTHER) {
            return true;
        }
    }
    return false;
}

static void reply_contender(struct call *call, const pdk_contender *contender, size_t place, json_t *list)
{
    const pdk_stat *stat = &contender->stat;
    const char *role = pdk_role_name(contender->role);
    struct buf line = {0};
    if (contender->holds) {
        buf_printf(&line, "  holds    ");
    } else {
        buf_printf(&line, "  waits %-3zu", place);
    }
    buf_printf(&line, " %s  token %" PRId64 "  session 0x%" PRIx64 "  since %s  ", role, stat->czxid,
               (uint64_t)stat->ephemeral_owner, reply_time(stat->ctime_ms).text);
    output_put_column(&line, slice_of_text(contender->label));
    buf_put_u8(&line, '\n');
    reply_bytes(call, buf_slice(&line));
    buf_free(&line);
    json_array_append_new(
        list,
        json_pack("{s:o, s:s, s:o, s:I, s:o, s:I}", "node", output_json_text(contender->path), "role", role,
                  "label", output_json_text(contender->label), "token", (json_int_t)stat->czxid, "session",
                  output_json_hex(stat->ephemeral_owner), "since", (json_int_t)stat->ctime_ms));
}

static void reply_lock(struct call *call, const char *path, const pdk_contenders *contenders)
{
    json_t *holders = json_array();
    json_t *waiters = json_array();
    reply_text(call, "%s\n", path);
    for (size_t i = 0; i < contenders->count; i++) {
        const pdk_contender *contender = contenders->items[i];
        reply_contender(call, contender, json_array_size(waiters) + 1, contender->holds ? holders : waiters);
    }
    reply_item(
        call, "locks",
        json_pack("{s:o, s:o, s:o}", "path", output_json_text(path), "holders", holders, "waiters", waiters));
}

/* A lock's own nodes are not looked at again. Any other child may hold further locks. */
static bool belongs_to_parent(const struct walk_node *node)
{
    const char *name = strrchr(node->path, '/') + 1;
    bool is_folder = strcmp(name, SEMAPHORE_LEASES) == 0 || strcmp(name, SEMAPHORE_GATE) == 0;
    return node->parent && node->parent->mark &&
           (node->stat.ephemeral_owner != 0 ? name_sequence(name) != NULL : is_folder);
}

static enum walk_next inspect(struct walk *walk, struct walk_node *node)
{
    if (belongs_to_parent(node)) {
        return WALK_PAST;
    }
    if (!could_be_lock(node)) {
        return WALK_INTO;
    }
    struct session *session = &walk->call->shell->session;
    pdk_contenders *contenders;
    pdk_status status = pdk_lock_list(session->client, node->path, session_deadline(session), &contenders);
    if (status != PDK_OK) {
        return walk_fail(walk, status, node->path);
    }
    if (is_lock(contenders)) {
        node->mark = node;
        reply_lock(walk->call, node->path, contenders);
    }
    free(contenders);
    return WALK_INTO;
}

bool verb_locks(struct call *call)
{
    const char *path = call->operands[0] ? call->operands[0] : "/";
    pdk_op exists = pdk_op_of(PDK_OP_EXISTS, path);
    pdk_status status = call_try(call, &exists, NULL);
    if (status != PDK_OK && status != PDK_NO_NODE && status != PDK_NO_AUTH) {
        return reply_fail(call, status, path);
    }
    reply_item(call, "locks", NULL);
    /* A lock that nobody wants has no node, and that is an answer. */
    return status == PDK_NO_NODE || walk_run(&(struct walk){.call = call, .visit = inspect}, path);
}
