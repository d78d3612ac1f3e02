#include "recipes/instance.h"

#include "base/clock.h"
#include "recipes/json_text.h"
#include "recipes/recipe.h"
#include "wire/path.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { PORT_MAX = 65535 };

const struct block_shape instance_shape = {
    .size = sizeof(pdk_instance),
    .text_offsets = {offsetof(pdk_instance, id), offsetof(pdk_instance, address)},
    .text_count = 2,
    .data_offset = offsetof(pdk_instance, data),
    .data_len_offset = offsetof(pdk_instance, data_len),
};

/* A string or a number. NULL for anything else, or for what Jansson cannot hold. */
static json_t *parse_scalar(struct slice text, json_error_t *error, bool *out_of_memory)
{
    if (text.len == 0 || text.data[0] == '{' || text.data[0] == '[') {
        return NULL;
    }
    json_t *value =
        json_loadb((const char *)text.data, text.len, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, error);
    *out_of_memory |= !value && json_error_code(error) == json_error_out_of_memory;
    return value;
}

/* Jackson, which Curator reads with, also takes a number or a truth value in quotes. */
static struct slice unquoted_member(struct slice object, const char *name)
{
    struct slice value = json_text_member(object, name);
    return value.len >= 2 && value.data[0] == '"' ? slice_of(value.data + 1, value.len - 2) : value;
}

static bool is_count(struct slice text)
{
    size_t at = slice_starts_with(text, SLICE_LITERAL("-")) && text.len > 1;
    while (at < text.len && isdigit(text.data[at])) {
        at++;
    }
    return at == text.len;
}

/* Rounded up, and at most INT64_MAX. 0 for a negative number, and for what is no number. */
static int64_t read_count(struct slice text, bool *out_of_memory)
{
    uint64_t whole;
    if (slice_parse_decimal(text, INT64_MAX, &whole)) {
        return (int64_t)whole;
    }
    if (text.len == 0 || !isdigit(text.data[0])) {
        return 0;
    }
    json_error_t error = {0};
    json_t *number = parse_scalar(text, &error, out_of_memory);
    double real = json_real_value(number);
    bool too_large =
        number ? real >= 0x1p63
               : json_error_code(&error) == json_error_numeric_overflow && (size_t)error.position == text.len;
    json_decref(number);
    return too_large ? INT64_MAX : (int64_t)real + (real > (double)(int64_t)real);
}

static int32_t read_port(struct slice object, const char *name, bool *out_of_memory)
{
    int64_t port = read_count(unquoted_member(object, name), out_of_memory);
    return port <= PORT_MAX ? (int32_t)port : 0;
}

/* Spring Cloud's load balancer takes an instance whose status is missing, blank or UP, and no other. */
static bool is_up(struct slice object, bool *out_of_memory)
{
    struct slice metadata = json_text_member(json_text_member(object, "payload"), "metadata");
    struct slice text = json_text_member(metadata, "instance_status");
    json_t *value = parse_scalar(text, &(json_error_t){0}, out_of_memory);
    const char *status = json_string_value(value);
    bool up = status ? slice_trim(slice_of_text(status)).len == 0 || strcasecmp(status, "UP") == 0
                     : text.len == 0 || json_is_null(value);
    json_decref(value);
    return up;
}

bool instance_read(const char *id, struct slice data, pdk_instance **instance)
{
    bool out_of_memory = false;
    struct slice text = json_text_trim(data);
    bool serves = !slice_is(unquoted_member(text, "enabled"), "false") && is_up(text, &out_of_memory);
    json_t *address = parse_scalar(json_text_member(text, "address"), &(json_error_t){0}, &out_of_memory);
    pdk_instance read = {
        .id = id,
        .data = data.data ? (const char *)data.data : "",
        .data_len = data.len,
        .address = json_string_value(address),
    };
    read.port = read_port(text, "port", &out_of_memory);
    read.ssl_port = read_port(text, "sslPort", &out_of_memory);
    read.load = read_count(is_count(text) ? text : unquoted_member(text, "load"), &out_of_memory);
    *instance = serves && !out_of_memory ? block_copy(&instance_shape, &read) : NULL;
    json_decref(address);
    return *instance || (!serves && !out_of_memory);
}

/* Consumes `value`, which may be NULL. The text is from malloc, whatever allocator Jansson was given. */
static pdk_status dump(const char *path, json_t *value, char **text)
{
    size_t flags = JSON_COMPACT;
    size_t len = json_dumpb(value, NULL, 0, flags);
    *text = len > 0 ? calloc(len + 1, 1) : NULL;
    if (*text && json_dumpb(value, *text, len, flags) != len) {
        free(*text);
        *text = NULL;
    }
    json_decref(value);
    return *text ? PDK_OK : recipe_no_memory("register", path);
}

pdk_status instance_write(const char *path, const char *address, int port, char **text)
{
    struct slice id = wire_path_name(slice_of_text(path));
    struct slice service = wire_path_name(wire_path_parent(slice_of_text(path)));
    if (service.len == 0) {
        return client_fail(PDK_INVALID, "register %s: the path must end in a service's name and an id", path);
    }
    if (port < 1 || port > PORT_MAX) {
        return client_fail(PDK_INVALID, "register %s: %d is no port", path, port);
    }
    json_int_t now_ms = (json_int_t)clock_ms(CLOCK_REALTIME);
    json_error_t error;
    json_t *object =
        json_pack_ex(&error, 0, "{ss% ss% ss si sn sn sI ss sn}", "name", service.data, service.len, "id",
                     id.data, id.len, "address", address, "port", port, "sslPort", "payload",
                     "registrationTimeUTC", now_ms, "serviceType", "DYNAMIC", "uriSpec");
    if (!object && json_error_code(&error) == json_error_invalid_utf8) {
        return client_fail(PDK_INVALID, "register %s: the address is not UTF-8", path);
    }
    return dump(path, object, text);
}

/* The count is put into the text, so that the rest of it stays byte for byte. */
pdk_status instance_write_load(const char *path, struct slice data, int64_t load, char **text)
{
    struct slice old = json_text_trim(data);
    const char *name = "";
    if (json_text_is_object(old)) {
        struct slice members = slice_of(old.data + 1, old.len - 2);
        old = json_text_member(old, "load");
        if (!old.data) {
            old = slice_from(members, members.len);
            name = slice_trim(members).len > 0 ? ",\"load\":" : "\"load\":";
        }
    } else if (!is_count(old)) {
        return client_fail(PDK_INVALID, "set the load of %s: its data is neither a JSON object nor a count",
                           path);
    }
    size_t start = data.len > 0 ? (size_t)(old.data - data.data) : 0;
    if (asprintf(text, "%.*s%s%" PRId64 "%.*s", SLICE_ARGS(slice_of(data.data, start)), name, load,
                 SLICE_ARGS(slice_from(data, start + old.len))) < 0) {
        return recipe_no_memory("register", path);
    }
    return PDK_OK;
}
