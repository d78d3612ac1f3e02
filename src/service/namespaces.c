#include "service/namespaces.h"

#include "base/cut.h"
#include "state/multi.h"

#include <stdlib.h>

static void forget(struct namespaces *namespaces, struct namespace_figures *figures)
{
    table_remove(&namespaces->by_name, &figures->link);
    namespaces->recent = NULL;
    free(figures);
}

void namespaces_clear(struct namespaces *namespaces)
{
    TABLE_EACH (link, &namespaces->by_name) {
        forget(namespaces, CONTAINER_OF(link, struct namespace_figures, link));
    }
    table_free(&namespaces->by_name);
    *namespaces = (struct namespaces){0};
}

struct slice namespace_of(struct slice path)
{
    struct slice names = slice_from(path, MIN(path.len, 1));
    return slice_cut(&names, '/');
}

static struct namespace_figures *find(const struct namespaces *namespaces, struct slice name)
{
    for (struct table_link *link = table_first(&namespaces->by_name, table_hash_bytes(name)); link;
         link = table_next(link)) {
        struct namespace_figures *figures = CONTAINER_OF(link, struct namespace_figures, link);
        if (slice_equal(figures->name, name)) {
            return figures;
        }
    }
    return NULL;
}

static struct namespace_figures *add(struct namespaces *namespaces, struct slice name)
{
    struct namespace_figures *figures = must_zalloc(sizeof *figures + name.len);
    figures->name = slice_of(memcpy(figures + 1, name.data, name.len), name.len);
    table_insert(&namespaces->by_name, &figures->link, table_hash_bytes(name));
    return figures;
}

static bool may_add(const struct namespaces *namespaces, struct slice name)
{
    return name.len <= NAMESPACE_BYTES_MAX && !slice_is(name, NAMESPACE_OTHER) &&
           namespaces->by_name.count - (namespaces->other != NULL) < NAMESPACES_MAX;
}

struct namespace_figures *namespaces_get(struct namespaces *namespaces, struct slice name)
{
    if (namespaces->recent && slice_equal(namespaces->recent->name, name)) {
        return namespaces->recent;
    }
    struct namespace_figures *figures = name.len <= NAMESPACE_BYTES_MAX ? find(namespaces, name) : NULL;
    if (figures == NULL && may_add(namespaces, name)) {
        figures = add(namespaces, name);
    } else if (figures == NULL) {
        namespaces->other =
            namespaces->other ? namespaces->other : add(namespaces, SLICE_LITERAL(NAMESPACE_OTHER));
        figures = namespaces->other;
    }
    return namespaces->recent = figures;
}

static void count_read(struct namespaces *namespaces, struct slice path, size_t content_bytes)
{
    if (path.len > 1) {
        summary_add(&namespaces_get(namespaces, namespace_of(path))->read_bytes,
                    path.len + content_bytes + WIRE_STAT_BYTES);
    }
}

static void count_multi_read(struct namespaces *namespaces, struct slice parts, struct reader reply)
{
    struct reader in = reader_of(parts);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI_READ, &part);) {
        int32_t opcode = wire_read_multi_header(&reply).opcode;
        if (opcode == WIRE_GET_DATA) {
            count_read(namespaces, part.path, reader_sized(&reply).len);
            (void)reader_take(&reply, WIRE_STAT_BYTES);
        } else if (opcode == WIRE_GET_CHILDREN) {
            size_t name_bytes = 0;
            for (int32_t left = reader_i32(&reply); left > 0; left--) {
                name_bytes += reader_sized(&reply).len;
            }
            count_read(namespaces, part.path, name_bytes);
        } else {
            (void)reader_i32(&reply); /* That part's error. */
        }
    }
}

void namespaces_count_read(struct namespaces *namespaces, const struct wire_request *request,
                           struct slice reply)
{
    struct reader in = reader_of(reply);
    switch (request->opcode) {
    case WIRE_EXISTS:
        count_read(namespaces, request->path, 0);
        break;
    case WIRE_GET_DATA:
        count_read(namespaces, request->path, reader_sized(&in).len);
        break;
    case WIRE_GET_CHILDREN:
    case WIRE_GET_CHILDREN_PAGE:
    case WIRE_GET_CHILDREN2: { /* The names are what is left without their lengths and the Stat. */
        size_t framing = (size_t)reader_i32(&in) * WIRE_LENGTH_BYTES +
                         (request->opcode != WIRE_GET_CHILDREN ? WIRE_STAT_BYTES : 0) +
                         (request->opcode == WIRE_GET_CHILDREN_PAGE ? WIRE_PAGE_END_BYTES : 0);
        count_read(namespaces, request->path, in.left - framing);
        break;
    }
    case WIRE_MULTI_READ:
        count_multi_read(namespaces, request->tail, in);
        break;
    default:
        break;
    }
}

void namespaces_count_change(struct namespaces *namespaces, const struct state_change *change)
{
    struct slice name = namespace_of(change->path);
    if (name.len == 0) {
        return;
    }
    bool deleted = change->type == WIRE_NODE_DELETED;
    struct namespace_figures *figures = namespaces_get(namespaces, name);
    summary_add(&figures->write_bytes, change->path.len + (deleted ? 0 : change->data_bytes));
    if (deleted && name.len + 1 == change->path.len && figures != namespaces->other) {
        forget(namespaces, figures);
    }
}
