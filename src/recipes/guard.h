/* A multi that lands only while a lock is held. */
#pragma once

#include <paddock/client.h>

struct guard {
    const char *lock_path, *node_path;
    int64_t session_id;
};

/* As pdk_grant_multi. */
pdk_status guard_multi(pdk_client *client, const struct guard *guard, const pdk_op *ops, size_t op_count,
                       pdk_deadline deadline, pdk_result **result);
