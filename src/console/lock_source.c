#include "console/lock_source.h"

enum {
    LABEL_BYTES_MAX = 200,
    /* A search holds up the server's loop, and a lock's folder may have any number of other children. */
    LISTED_CHILDREN_MAX = 100000,
};

static bool list_children(void *arg, const char *path, struct wire_stat *stat, struct buf *names)
{
    struct lock_source *source = arg;
    struct wire_stat found;
    enum wire_error error = viewer_stat(source->viewer, slice_of_text(path), &found);
    if (error != WIRE_OK) {
        return error == WIRE_NO_NODE;
    }
    if (source->listed + (size_t)found.child_count > LISTED_CHILDREN_MAX) {
        source->passed_over = true;
        return false;
    }
    source->listed += (size_t)found.child_count;
    *stat = found;
    struct buf reply = {0};
    struct reader in;
    (void)viewer_read(source->viewer, WIRE_GET_CHILDREN, slice_of_text(path), &reply, &in);
    for (uint32_t left = reader_u32(&in); left > 0; left--) {
        buf_put_slice(names, reader_sized(&in));
        buf_put_u8(names, '\0');
    }
    buf_free(&reply);
    return true;
}

static struct slice shortened(struct slice data)
{
    size_t len = MIN(data.len, LOCK_MARK_BYTES + LABEL_BYTES_MAX);
    while (len > 0 && len < data.len && (data.data[len] & 0xc0) == 0x80) {
        len--; /* Never half a character. */
    }
    return slice_of(data.data, len);
}

/* `exists` asks for the same permission as getData, and copies no data. */
static bool read_nodes(void *arg, struct contender *contenders, size_t count)
{
    const struct viewer *viewer = ((struct lock_source *)arg)->viewer;
    for (struct contender *contender = contenders; contender < contenders + count; contender++) {
        struct slice path = slice_of_text(contender->path);
        struct state_node node;
        if (viewer_stat(viewer, path, NULL) == WIRE_OK &&
            state_inspect(cluster_state(viewer->monitor->cluster), path, &node) &&
            !contender_fill(contender, &node.stat, shortened(node.data))) {
            return false;
        }
    }
    return true;
}

struct node_source lock_source_open(struct lock_source *source)
{
    return (struct node_source){source, list_children, read_nodes};
}
