#include "monitor/viewer.h"

#include "wire/path.h"

enum wire_error viewer_read(const struct viewer *viewer, int32_t opcode, struct slice path, struct buf *reply,
                            struct reader *in)
{
    const struct cluster *cluster = viewer->monitor->cluster;
    reply->len = 0;
    enum wire_error error =
        state_read(cluster_state(cluster), cluster_options(cluster)->rules, viewer->caller,
                   &(struct wire_request){.opcode = opcode, .path = path}, reply);
    *in = reader_of(buf_slice(reply));
    return error;
}

enum wire_error viewer_stat(const struct viewer *viewer, struct slice path, struct wire_stat *stat)
{
    struct buf reply = {0};
    struct reader in;
    enum wire_error error = viewer_read(viewer, WIRE_EXISTS, path, &reply, &in);
    if (stat) {
        *stat = wire_read_stat(&in);
    }
    buf_free(&reply);
    return error;
}

bool viewer_may_list_above(const struct viewer *viewer, struct slice path)
{
    const struct cluster *cluster = viewer->monitor->cluster;
    return state_may_list_above(cluster_state(cluster), cluster_options(cluster)->rules,
                                viewer->caller->identities, path);
}

bool viewer_may_see(const struct viewer *viewer, const struct state_node *node)
{
    return state_may_see(node, cluster_options(viewer->monitor->cluster)->rules, viewer->caller->identities);
}

bool viewer_can_find(const struct viewer *viewer, struct slice path)
{
    return wire_path_valid(path) && viewer_stat(viewer, path, NULL) != WIRE_NO_NODE &&
           viewer_may_list_above(viewer, path);
}
