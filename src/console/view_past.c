#include "console/view_past.h"

#include "monitor/json.h"
#include "wire/path.h"

#include <stdlib.h>

#define LISTED_BYTES_MAX (16 * KIB)
enum { CHILDREN_LISTED = 500 };
enum { ACL_BYTE_COST = 8 }; /* Its JSON is many small objects. */

static bool take_room(size_t *room, struct slice value, size_t byte_cost)
{
    bool fits = room == NULL || (value.len <= LISTED_BYTES_MAX && value.len * byte_cost <= *room);
    if (room && fits) {
        *room -= value.len * byte_cost;
    }
    return fits;
}

json_t *view_value(struct slice data, struct slice acl, const struct wire_stat *stat, size_t *room)
{
    json_t *value = to_json("{si so si si}", "bytes", stat->data_length, "czxid", to_json_hex(stat->czxid),
                            "version", stat->version, "aversion", stat->aversion);
    if (data.len == (size_t)stat->data_length && take_room(room, data, 1)) {
        json_object_set_new(value, "data", to_json_base64(data));
    }
    if (acl.data && take_room(room, acl, ACL_BYTE_COST)) {
        struct reader in = reader_of(acl);
        json_object_set_new(value, "acl", view_acl(&in));
    }
    return value;
}

/* Changes. */

/* The users are null if the viewer may not know the author, and none for the server's own write. */
static json_t *describe_author(const struct past_row *row)
{
    const struct past_author *author = &row->author;
    json_t *users = author->users.data || !row->is_administered ? view_users(author->users) : json_array();
    return to_json("{so so so sb}", "session",
                   author->session_id ? to_json_hex(author->session_id) : json_null(), "address",
                   author->address.data ? to_json_text(author->address) : json_null(), "users", users,
                   "apache", row->is_apaches);
}

static json_t *describe_change(const struct past_row *row, size_t *room)
{
    /* clang-format off */
    json_t *change = to_json("{so so so ss ss so}",
                             "path", to_json_text(row->path),
                             "time", json_integer(row->time_ms),
                             "zxid", to_json_hex(row->zxid),
                             "change", past_change_name(row->change),
                             "cause", past_cause_name(row->cause),
                             "value", view_value(row->data, row->acl, &row->stat, room));
    /* clang-format on */
    json_object_update_new(change, describe_author(row));
    if (row->nodes > 0) {
        json_object_update_new(
            change, to_json("{so so}", "top", to_json_text(row->top), "nodes", to_json_count(row->nodes)));
    }
    return change;
}

void view_keep_changes(struct buf *kept, struct slice page)
{
    for (struct reader in = reader_of(page); in.left > 0;) {
        struct past_row row = past_row_read(&in);
        row.data = row.data.len <= LISTED_BYTES_MAX ? row.data : SLICE_NULL;
        row.acl = row.acl.len <= LISTED_BYTES_MAX ? row.acl : SLICE_NULL;
        past_row_put(kept, &row);
    }
}

/* The caller frees the array, which points into the bytes. */
static struct past_row *read_rows(struct slice bytes, size_t *count)
{
    struct buf rows = {0};
    (void)buf_grow(&rows, sizeof(struct past_row)); /* So that even an empty array has an address. */
    for (struct reader in = reader_of(bytes); in.left > 0;) {
        struct past_row row = past_row_read(&in);
        buf_put(&rows, &row, sizeof row);
    }
    *count = rows.len / sizeof(struct past_row);
    return (struct past_row *)(void *)rows.data;
}

json_t *view_history(struct slice kept, const struct past_span *span)
{
    size_t count, room = VIEW_LIST_ROOM;
    struct past_row *rows = read_rows(kept, &count);
    json_t *changes = json_array();
    while (count-- > 0) { /* The room goes to the newest. */
        json_array_insert_new(changes, 0, describe_change(&rows[count], &room));
    }
    free(rows);
    return to_json("{so sb so}", "changes", changes, "more", span->has_more, "reach", view_reach(span));
}

json_t *view_reach(const struct past_span *span)
{
    return to_json("{so so so}", "time", json_integer(span->reach_ms), "further",
                   span->further_id ? to_json_server_id(span->further_id) : json_null(), "furtherTime",
                   json_integer(span->further_ms));
}

/* The tree at a moment. */

json_t *view_past_node(struct slice row, const struct past_span *span)
{
    struct reader in = reader_of(row);
    struct past_row node = past_row_read(&in);
    json_t *view = view_value(node.data, node.acl, &node.stat, NULL);
    json_object_update_new(
        view, to_json("{so so}", "stat", view_stat(&node.stat), "zxid", to_json_hex(span->zxid)));
    return view;
}

static int compare_paths(const void *a, const void *b)
{
    return slice_compare(((const struct past_row *)a)->path, ((const struct past_row *)b)->path);
}

void view_keep_children(struct buf *kept, struct slice page, struct slice parent, struct slice from)
{
    buf_put_slice(kept, page);
    size_t count, listed = 0;
    struct past_row *rows = read_rows(buf_slice(kept), &count);
    qsort(rows, count, sizeof *rows, compare_paths);
    struct buf first = {0};
    for (const struct past_row *row = rows; row < rows + count && listed <= CHILDREN_LISTED; row++) {
        if (row->path.len > parent.len && slice_compare(wire_path_name(row->path), from) >= 0) {
            past_row_put(&first, row);
            listed++;
        }
    }
    free(rows);
    buf_free(kept);
    *kept = first;
}

json_t *view_past_children(struct slice kept)
{
    json_t *children = json_array();
    struct reader in = reader_of(kept);
    while (in.left > 0 && json_array_size(children) < CHILDREN_LISTED) {
        struct past_row row = past_row_read(&in);
        json_array_append_new(children, view_child(row.path, row.is_readable ? &row.stat : NULL));
    }
    return to_json("{so so*}", "children", children, "next",
                   in.left > 0 ? to_json_text(wire_path_name(past_row_read(&in).path)) : NULL);
}
