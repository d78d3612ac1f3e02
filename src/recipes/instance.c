#include "recipes/instance.h"

#include "recipes/recipe.h"
#include "wire/path.h"

#include <jansson.h>
#include <stdlib.h>
#include <time.h>

enum { PORT_MAX = 65535 };

const struct block_shape instance_shape = {
    .size = sizeof(pdk_instance),
    .text_offsets = {offsetof(pdk_instance, id), offsetof(pdk_instance, address)},
    .text_count = 2,
    .data_offset = offsetof(pdk_instance, data),
    .data_len_offset = offsetof(pdk_instance, data_len),
};

/* A bare count is JSON too. NULL for data that is none. */
static json_t *parse(struct slice data, bool *out_of_memory)
{
    json_error_t error;
    json_t *value = json_loadb(data.data ? (const char *)data.data : "", data.len, JSON_DECODE_ANY, &error);
    *out_of_memory = !value && json_error_code(&error) == json_error_out_of_memory;
    return value;
}

static int32_t read_port(const json_t *object, const char *key)
{
    json_int_t port = json_integer_value(json_object_get(object, key));
    return port > 0 && port <= PORT_MAX ? (int32_t)port : 0;
}

bool instance_read(const char *id, struct slice data, pdk_instance **instance)
{
    bool out_of_memory;
    json_t *value = parse(data, &out_of_memory);
    bool disabled = json_is_false(json_object_get(value, "enabled"));
    json_int_t load = json_integer_value(json_is_object(value) ? json_object_get(value, "load") : value);
    pdk_instance read = {
        .id = id,
        .data = data.data ? (const char *)data.data : "",
        .data_len = data.len,
        .address = json_string_value(json_object_get(value, "address")),
        .port = read_port(value, "port"),
        .ssl_port = read_port(value, "sslPort"),
        .load = MAX(load, 0),
    };
    *instance = disabled || out_of_memory ? NULL : block_copy(&instance_shape, &read);
    json_decref(value);
    return disabled || *instance;
}

/* Consumes `value`, which may be NULL. The text is from malloc, whatever allocator Jansson was given. */
static pdk_status dump(const char *path, json_t *value, char **text)
{
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY;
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
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_int_t now_ms = (json_int_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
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

pdk_status instance_write_load(const char *path, struct slice data, int64_t load, char **text)
{
    bool out_of_memory;
    json_t *value = parse(data, &out_of_memory);
    if (json_is_object(value)) {
        if (json_object_set_new(value, "load", json_integer(load)) == 0) {
            return dump(path, value, text);
        }
        out_of_memory = true;
    }
    bool is_count = data.len == 0 || json_is_integer(value);
    json_decref(value);
    if (is_count) {
        return dump(path, json_integer(load), text);
    }
    if (out_of_memory) {
        return recipe_no_memory("register", path);
    }
    return client_fail(PDK_INVALID, "set the load of %s: its data is neither a JSON object nor a count",
                       path);
}
