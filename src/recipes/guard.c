#include "recipes/guard.h"

#include "recipes/recipe.h"

#include <stdlib.h>

pdk_status guard_multi(pdk_client *client, const struct guard *guard, const pdk_op *ops, size_t op_count,
                       pdk_deadline deadline, pdk_result **result_out)
{
    if (op_count > 0 && client_check_size(ops, sizeof *ops, "pdk_op") != PDK_OK) {
        return client_fail(PDK_INVALID, "multi under %s: %s", guard->lock_path, pdk_error());
    }
    size_t op_size = op_count > 0 ? ops->size : sizeof *ops; /* The array's stride is the caller's. */
    char *parts = calloc(op_count + 1, op_size);
    if (!parts) {
        return recipe_no_memory("multi under", guard->lock_path);
    }
    if (op_count > 0) {
        memcpy(parts, ops, op_count * op_size);
    }
    pdk_op check = pdk_op_of(PDK_OP_CHECK, guard->node_path);
    check.size = op_size;
    memcpy(parts + op_count * op_size, &check, sizeof check);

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
