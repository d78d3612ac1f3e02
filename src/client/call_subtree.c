/* The short forms of the calls for wide and deep trees. */
#include <paddock/client.h>

pdk_status pdk_children_page(pdk_client *client, const char *path, const char *after, size_t limit,
                             pdk_deadline deadline, pdk_result **result)
{
    pdk_op op = pdk_op_of(PDK_OP_CHILDREN_PAGE, path);
    op.after = after;
    op.limit = limit;
    return pdk_call(client, &op, deadline, result);
}

pdk_status pdk_delete_subtree(pdk_client *client, const char *path, int32_t version, pdk_deadline deadline)
{
    pdk_op op = pdk_op_of(PDK_OP_DELETE_SUBTREE, path);
    op.version = version;
    return pdk_call(client, &op, deadline, NULL);
}
