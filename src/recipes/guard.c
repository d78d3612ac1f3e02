#include "recipes/guard.h"

#include "recipes/recipe.h"

#include <stdlib.h>

pdk_status guard_multi(pdk_client *client, const struct guard *guard, const pdk_op *ops, size_t op_count,
                       pdk_deadline deadline, pdk_result **result_out)
{
    /* The caller's ops may be shorter than ours, if it was built with an older header. */
    size_t op_size = op_count > 0 ? ops->size : sizeof *ops;
    if (op_size < offsetof(pdk_op, session_id) + sizeof ops->session_id || op_size > sizeof *ops) {
        return client_fail(PDK_INVALID, "multi under %s: the ops do not come from pdk_op_of",
                           guard->lock_path);
    }
    char *parts = calloc(op_count + 1, op_size);
    if (!parts) {
        return recipe_no_memory("multi under", guard->lock_path);
    }
    if (op_count > 0) {
        memcpy(parts, ops, op_count * op_size);
    }
    pdk_op check = pdk_op_of(PDK_OP_CHECK, guard->node_path);
    check.size = op_size;
    memcpy(parts + op_count * op_size, &check, op_size);

    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = (const pdk_op *)(void *)parts;
    multi.op_count = op_count + 1;
    /* In a later session, the simple lock's node could be the next holder's. */
    multi.session_id = guard->session_id;
    pdk_result *result;
    pdk_status status = pdk_call(client, &multi, deadline, &result);
    free(parts);

    bool node_is_gone =
        result && result->part_count > op_count && result->parts[op_count]->status == PDK_NO_NODE;
    if (node_is_gone || status == PDK_SESSION_LOST) {
        status = client_fail(PDK_LOCK_LOST, "multi under %s: the lock is lost", guard->lock_path);
    }
    if (result_out) {
        *result_out = result;
    } else {
        pdk_result_free(result);
    }
    return status;
}
