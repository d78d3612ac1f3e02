#include "console/views.h"

#include "monitor/json.h"
#include "wire/path.h"

#include <strings.h>

json_t *view_refusal(enum wire_error error)
{
    return to_json_error(wire_error_name(error));
}

struct slice view_child_path(struct slice parent, struct slice name, struct buf *path)
{
    path->len = 0;
    buf_put(path, parent.data, parent.len > 1 ? parent.len : 0);
    buf_put_u8(path, '/');
    buf_put_slice(path, name);
    return buf_slice(path);
}

json_t *view_child(struct slice path, const struct wire_stat *stat)
{
    json_t *name = to_json_text(wire_path_name(path));
    return stat ? to_json("{so si sb}", "name", name, "children", stat->child_count, "ephemeral",
                          stat->ephemeral_owner != 0)
                : to_json("{so sb}", "name", name, "denied", true);
}

json_t *view_stat(const struct wire_stat *stat)
{
    /* clang-format off */
    return to_json("{so so so so so si si si so si si}",
                   "czxid", to_json_hex(stat->czxid),
                   "mzxid", to_json_hex(stat->mzxid),
                   "pzxid", to_json_hex(stat->pzxid),
                   "ctime", json_integer(stat->ctime_ms),
                   "mtime", json_integer(stat->mtime_ms),
                   "version", stat->version,
                   "cversion", stat->cversion,
                   "aversion", stat->aversion,
                   "ephemeralOwner", to_json_hex(stat->ephemeral_owner),
                   "dataLength", stat->data_length,
                   "numChildren", stat->child_count);
    /* clang-format on */
}

json_t *view_acl(struct reader *in)
{
    json_t *entries = json_array();
    for (int32_t left = reader_i32(in); left > 0; left--) {
        struct wire_acl acl = wire_read_acl(in);
        json_array_append_new(entries, to_json("{so so si}", "scheme", to_json_text(acl.scheme), "id",
                                               to_json_text(acl.id), "perms", acl.perms));
    }
    return entries;
}

json_t *view_users(struct slice users)
{
    json_t *names = users.data ? json_array() : json_null();
    for (struct reader in = reader_of(users); in.left > 0;) {
        json_array_append_new(names, to_json_text(reader_sized(&in)));
    }
    return names;
}

bool view_text_matches(struct slice text, struct slice part)
{
    for (size_t at = 0; part.len > 0 && at + part.len <= text.len; at++) {
        if (strncasecmp((const char *)text.data + at, (const char *)part.data, part.len) == 0) {
            return true;
        }
    }
    return part.len == 0;
}
