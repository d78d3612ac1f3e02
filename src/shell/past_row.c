#include "shell/past_row.h"

#include "cmdline/moment.h"
#include "cmdline/output.h"
#include "shell/changes.h"
#include "subtree/acl.h"
#include "subtree/text.h"
#include "subtree/undo.h"

#include <inttypes.h>

static void put_value(struct buf *out, const struct past_row *row, size_t bytes_max)
{
    if (row->change == PAST_CREATE || row->change == PAST_SET_DATA) {
        if (row->data.data == NULL) {
            buf_printf(out, "null");
        } else {
            subtree_put_quoted(out, slice_of(row->data.data, MIN(row->data.len, bytes_max)));
        }
        if (row->data.len > bytes_max) {
            buf_printf(out, "... (%zu bytes)", row->data.len);
        }
    } else if (row->change == PAST_SET_ACL) {
        for (struct reader entries = subtree_acl_entries(row->acl); entries.left > 0;) {
            subtree_acl_put_entry(out, wire_read_acl(&entries));
            buf_put(out, ",", entries.left > 0);
        }
    } else if (row->nodes > 0) {
        buf_printf(out, "%" PRIu64 " %s", row->nodes, row->nodes == 1 ? "node" : "nodes");
        if (!slice_equal(row->top, row->path)) {
            struct slice top = row->top.data ? row->top : SLICE_LITERAL("a node above the chroot");
            buf_printf(out, ", with %.*s", SLICE_ARGS(top));
        }
    }
}

/* Empties `text`. */
static void add_cell(struct text_list *cells, struct buf *text, const char *if_empty)
{
    struct slice shown = text->len > 0 ? buf_slice(text) : slice_of_text(if_empty);
    text_list_add(cells, must_format("%.*s", SLICE_ARGS(shown)));
    text->len = 0;
}

struct text_list past_row_cells(const struct past_row *row, size_t value_bytes_max)
{
    const char *nobody = row->is_administered ? "-" : "?";
    struct text_list cells = {0};
    struct buf text = {0};
    text_list_add(&cells, must_strdup(moment_format(row->time_ms).text));
    text_list_add(&cells, must_format("0x%" PRIx64, (uint64_t)row->zxid));
    if (row->author.session_id != 0) {
        buf_printf(&text, "0x%" PRIx64, (uint64_t)row->author.session_id);
    }
    add_cell(&cells, &text, nobody);
    buf_put_slice(&text, row->author.address);
    add_cell(&cells, &text, row->is_apaches ? "(Apache)" : nobody);
    for (struct reader in = reader_of(row->author.users); in.left > 0;) {
        buf_put_slice(&text, reader_sized(&in));
        buf_put(&text, ",", in.left > 0);
    }
    add_cell(&cells, &text, nobody);
    text_list_add(&cells,
                  row->cause == PAST_BY_REQUEST
                      ? must_strdup(past_change_name(row->change))
                      : must_format("%s (%s)", past_change_name(row->change), past_cause_name(row->cause)));
    buf_put_slice(&text, row->path);
    add_cell(&cells, &text, "-");
    put_value(&text, row, value_bytes_max);
    add_cell(&cells, &text, "-");
    buf_free(&text);
    return cells;
}

/* Its members, or none for a session's row. */
static json_t *json_of_node(const struct past_row *row)
{
    if (row->path.len == 0) {
        return json_object();
    }
    struct subtree alone = subtree_new("");
    (void)subtree_add_row(&alone, row->path, row);
    json_t *object = changes_json_of_node("", alone.nodes);
    json_object_set_new(object, "path", output_json_slice(row->path));
    json_object_set_new(object, "version", json_integer(row->stat.version));
    subtree_free(&alone);
    return object;
}

json_t *past_row_json(const struct past_row *row)
{
    const struct past_author *author = &row->author;
    json_t *users = row->is_administered ? output_json_sized(author->users) : json_null();
    json_t *object =
        json_pack("{s:I, s:o, s:s, s:s, s:b, s:o?, s:o?, s:o}", "time", (json_int_t)row->time_ms, "zxid",
                  output_json_hex(row->zxid), "change", past_change_name(row->change), "cause",
                  past_cause_name(row->cause), "apache", row->is_apaches, "session",
                  author->session_id ? output_json_hex(author->session_id) : NULL, "address",
                  author->address.data ? output_json_slice(author->address) : NULL, "users", users);
    json_object_update_new(object, json_of_node(row));
    if (row->nodes > 0) {
        json_object_update_new(object, json_pack("{s:o?, s:I}", "top",
                                                 row->top.data ? output_json_slice(row->top) : NULL, "nodes",
                                                 (json_int_t)row->nodes));
    }
    return object;
}
