#include "monitor/json.h"

#include "base/base64.h"
#include "wire/members.h"

#include <inttypes.h>
#include <stdlib.h>

json_t *to_json(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    ASSERT(value != NULL);
    return value;
}

json_t *to_json_text(struct slice bytes)
{
    json_t *text = json_stringn(bytes.data ? (const char *)bytes.data : "", bytes.len);
    if (text) {
        return text;
    }
    struct buf escaped = {0};
    for (size_t i = 0; i < bytes.len; i++) {
        buf_printf(&escaped, bytes.data[i] > 127 ? "\\x%02x" : "%c", bytes.data[i]);
    }
    text = json_stringn((const char *)escaped.data, escaped.len);
    buf_free(&escaped);
    return text;
}

json_t *to_json_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}

json_t *to_json_hex(int64_t id)
{
    return json_sprintf("0x%" PRIx64, (uint64_t)id);
}

json_t *to_json_server_id(uint64_t id)
{
    return json_sprintf("%" PRIu64, id);
}

json_t *to_json_address(const char *host, uint16_t port)
{
    struct buf address = {0};
    member_format_address(host, port, &address);
    json_t *text = to_json_text(buf_slice(&address));
    buf_free(&address);
    return text;
}

json_t *to_json_base64(struct slice bytes)
{
    if (bytes.data == NULL) {
        return json_null();
    }
    struct buf encoded = {0};
    base64_put(&encoded, bytes);
    json_t *text = json_stringn_nocheck((char *)encoded.data, encoded.len);
    buf_free(&encoded);
    return text;
}

json_t *to_json_error(const char *why)
{
    return to_json("{so}", "error", to_json_text(slice_of_text(why)));
}

json_t *to_json_key(struct slice bytes)
{
    struct buf name = {0};
    for (size_t i = 0; i < bytes.len; i++) {
        buf_put_slice(&name, bytes.data[i] ? slice_of(&bytes.data[i], 1) : SLICE_LITERAL("\\x00"));
    }
    json_t *key = to_json_text(buf_slice(&name));
    buf_free(&name);
    return key;
}

struct slice from_json_text(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);
    return slice_of(json_string_value(field), json_string_length(field));
}

int64_t from_json_hex(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? (int64_t)strtoull(text, NULL, 16) : 0;
}
