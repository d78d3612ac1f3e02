/* A multi that lands only while a lock is held, or a leader leads. */
#pragma once

#include "recipes/name.h"

struct guard {
    const char *lock_path;
    int64_t token, session_id;
    pdk_op checks[1 + TWINS]; /* with paths of their own */
    size_t check_count;
};

/* A node that must exist. A simple lock adds its node with the version, and then any claim. */
void guard_add(struct guard *guard, const char *path, int32_t version, unsigned flags);

/* As pdk_grant_multi. It frees what the guard holds. */
pdk_status guard_multi(pdk_client *client, struct guard *guard, const pdk_op *ops, size_t op_count,
                       pdk_deadline deadline, pdk_result **result);
