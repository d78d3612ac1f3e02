#include "console/view_past.h"

#include "monitor/json.h"

json_t *view_value(struct slice data, struct slice acl, const struct wire_stat *stat, size_t bytes_max)
{
    json_t *value = to_json("{so so si si}", "bytes", to_json_count(data.len), "czxid",
                            to_json_hex(stat->czxid), "version", stat->version, "aversion", stat->aversion);
    if (data.len <= bytes_max) {
        json_object_set_new(value, "data", to_json_base64(data));
    }
    if (acl.data && acl.len <= bytes_max) {
        struct reader in = reader_of(acl);
        json_object_set_new(value, "acl", view_acl(&in));
    }
    return value;
}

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

void view_add_changes(json_t *changes, struct slice rows)
{
    for (struct reader in = reader_of(rows); in.left > 0;) {
        struct past_row row = past_row_read(&in);
        /* clang-format off */
        json_t *change = to_json("{so so so ss ss so}",
                                 "path", to_json_text(row.path),
                                 "time", json_integer(row.time_ms),
                                 "zxid", to_json_hex(row.zxid),
                                 "change", past_change_name(row.change),
                                 "cause", past_cause_name(row.cause),
                                 "value", view_value(row.data, row.acl, &row.stat, VIEW_LISTED_BYTES_MAX));
        /* clang-format on */
        json_object_update_new(change, describe_author(&row));
        if (row.nodes > 0) {
            json_object_update_new(
                change, to_json("{so so}", "top", to_json_text(row.top), "nodes", to_json_count(row.nodes)));
        }
        json_array_append_new(changes, change);
    }
}

json_t *view_history(json_t *changes, const struct past_span *span)
{
    return to_json("{so sb s{so so so}}", "changes", changes, "more", span->has_more, "reach", "time",
                   json_integer(span->reach_ms), "further",
                   span->further_id ? to_json_server_id(span->further_id) : json_null(), "furtherTime",
                   json_integer(span->further_ms));
}
