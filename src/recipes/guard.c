#include "recipes/guard.h"

#include "recipes/recipe.h"

#include <stdlib.h>

void guard_add(struct guard *guard, const char *path, int32_t version, unsigned flags)
{
    ASSERT(guard->check_count < ARRAY_COUNT(guard->checks));
    pdk_op *check = &guard->checks[guard->check_count++];
    *check = pdk_op_of(PDK_OP_CHECK, strdup(path));
    check->version = version;
    check->flags = flags;
}

static pdk_status send_multi(pdk_client *client, const struct guard *guard, const pdk_op *ops,
                             size_t op_count, pdk_deadline deadline, pdk_result **result)
{
    if (op_count > 0 && client_check_size(ops, sizeof *ops, "pdk_op") != PDK_OK) {
        return client_fail(PDK_INVALID, "multi under %s: %s", guard->lock_path, pdk_error());
    }
    size_t op_size = op_count > 0 ? ops->size : sizeof *ops; /* The array's stride is the caller's. */
    char *parts = calloc(op_count + guard->check_count, op_size);
    for (size_t i = 0; parts && i < guard->check_count; i++) {
        pdk_op check = guard->checks[i];
        check.size = op_size;
        memcpy(parts + (op_count + i) * op_size, &check, sizeof check);
        if (!check.path) {
            free(parts);
            parts = NULL;
        }
    }
    if (!parts) {
        return recipe_no_memory("multi under", guard->lock_path);
    }
    if (op_count > 0) {
        memcpy(parts, ops, op_count * op_size);
    }
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = (const pdk_op *)(void *)parts;
    multi.op_count = op_count + guard->check_count;
    multi.session_id = guard->session_id;
    pdk_status status = pdk_call(client, &multi, deadline, result);
    free(parts);
    return status;
}

/* Leaves one part for the guard: the check that failed, if any. Returns that one's index, or else -1. */
static int merge_checks(pdk_result *result, size_t op_count)
{
    if (!result) {
        return -1;
    }
    size_t index;
    bool check_failed = recipe_failed_part(result, &index) != result && index >= op_count;
    for (size_t i = result->part_count; i-- > op_count;) {
        if (i != (check_failed ? index : op_count)) {
            client_result_drop_part(result, i);
        }
    }
    return check_failed ? (int)(index - op_count) : -1;
}

/* A simple lock's check also fails if someone has written to its node, or deleted its claim. PDK_OK if the
 * node is still ours, and the guard is fit for another try. */
static pdk_status mend(pdk_client *client, struct guard *guard, int failed_check, pdk_deadline deadline)
{
    if (guard->checks[0].version == PDK_ANY_VERSION) {
        return PDK_LOCK_LOST;
    }
    pdk_stat stat;
    pdk_status status = pdk_exists(client, guard->checks[0].path, NULL, deadline, &stat);
    if (status == PDK_NO_NODE || (status == PDK_OK && stat.czxid != guard->token)) {
        return PDK_LOCK_LOST;
    }
    guard->checks[0].version = stat.version;
    if (failed_check > 0) {
        free((void *)guard->checks[--guard->check_count].path);
    }
    return status;
}

pdk_status guard_multi(pdk_client *client, struct guard *guard, const pdk_op *ops, size_t op_count,
                       pdk_deadline deadline, pdk_result **result_out)
{
    pdk_result *result = NULL;
    pdk_status status;
    for (bool again = true; again;) {
        pdk_result_free(result);
        result = NULL;
        status = send_multi(client, guard, ops, op_count, deadline, &result);
        int failed_check = merge_checks(result, op_count);
        again = failed_check >= 0 && (status == PDK_NO_NODE || status == PDK_BAD_VERSION) &&
                (status = mend(client, guard, failed_check, deadline)) == PDK_OK;
    }
    if (status == PDK_LOCK_LOST || status == PDK_SESSION_LOST) {
        status = client_fail(PDK_LOCK_LOST, "multi under %s: the lock is lost", guard->lock_path);
    }
    while (guard->check_count > 0) {
        free((void *)guard->checks[--guard->check_count].path);
    }
    if (result_out) {
        *result_out = result;
    } else {
        pdk_result_free(result);
    }
    return status;
}
