#include "console/views.h"

#include "monitor/json.h"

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

bool view_text_matches(struct slice text, struct slice part)
{
    for (size_t at = 0; part.len > 0 && at + part.len <= text.len; at++) {
        if (strncasecmp((const char *)text.data + at, (const char *)part.data, part.len) == 0) {
            return true;
        }
    }
    return part.len == 0;
}
