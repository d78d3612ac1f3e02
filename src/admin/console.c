/* Every call but `ensemble` is one request of a guest. A write is only that. A view first asks whoAmI,
 * answered only to a client that the service would serve, and is then built with that client's identities. */
#include "admin/console.h"

#include "admin/assets.h"
#include "admin/json.h"
#include "admin/origin.h"
#include "admin/views.h"
#include "state/inspect.h"

#include <openssl/evp.h>
#include <stdlib.h>

#define BODY_BYTES_MAX (16 * MIB)
#define BODY_BYTES_BESIDE_DATA (64 * KIB)
/* A search compares its text at every place in every name, and holds up the server's loop meanwhile. */
#define SOUGHT_BYTES_MAX 256
/* All permissions for the identities that the creator has logged in with. */
#define CREATOR_ACL SLICE_LITERAL("\0\0\0\1\0\0\0\37\0\0\0\4auth\0\0\0\0")

static const struct route {
    const char *name;
    int32_t opcode;
    json_t *(*view)(const struct viewer *viewer, const json_t *arguments);
} routes[] = {
    {"tree", WIRE_WHO_AM_I, view_tree},
    {"node", WIRE_WHO_AM_I, view_node},
    {"find", WIRE_WHO_AM_I, view_matches},
    {"locks", WIRE_WHO_AM_I, view_locks},
    {"sessions", WIRE_WHO_AM_I, view_sessions},
    {"session", WIRE_WHO_AM_I, view_session},
    {"create", WIRE_CREATE, NULL},
    {"set", WIRE_SET_DATA, NULL},
    {"delete", WIRE_DELETE, NULL},
};

struct call {
    const struct monitor *monitor;
    const struct route *route;
    struct http_request *request;
    json_t *arguments;
};

size_t console_body_bytes_max(const struct config *config)
{
    return MIN((size_t)config->request_bytes_max / 3 * 4 + BODY_BYTES_BESIDE_DATA, BODY_BYTES_MAX);
}

void console_send_asset(struct http_request *request, const char *name)
{
    for (const struct asset *asset = console_assets; asset->name; asset++) {
        if (strcmp(asset->name, name) == 0) {
            http_reply(request, MHD_HTTP_OK, asset->content_type, asset->bytes);
            return;
        }
    }
    http_reply_line(request, MHD_HTTP_NOT_FOUND, "There is no such page. The console is at /.");
}

/* What the service refuses is an answer like any other, and has the status 200. */
static void reply(struct http_request *request, json_t *answer)
{
    http_reply_json(request, MHD_HTTP_OK, answer, JSON_COMPACT);
}

static json_t *refusal(const char *name)
{
    return to_json("{ss}", "error", name);
}

static json_t *answer_of(const struct call *call, struct guest_reply *result)
{
    const struct route *route = call->route;
    if (result->in_doubt && route->view == NULL) {
        return refusal("OutcomeUnknown");
    }
    if (result->error == WIRE_SESSION_CLOSED_REQUIRE_AUTH) {
        return refusal("LoginRequired");
    }
    if (result->error != WIRE_OK) {
        return view_refusal(result->error);
    }
    if (route->view == NULL) {
        bool created = route->opcode == WIRE_CREATE;
        return to_json("{so*}", "path", created ? to_json_text(reader_sized(&result->body)) : NULL);
    }
    if (result->caller == NULL) {
        return view_refusal(WIRE_CONNECTION_LOSS);
    }
    return route->view(&(struct viewer){call->monitor, result->caller}, call->arguments);
}

static void on_result(void *arg, struct guest_reply *result)
{
    struct call *call = arg;
    reply(call->request, answer_of(call, result));
    json_decref(call->arguments);
    free(call);
}

static bool decode_base64(struct slice text, struct buf *bytes)
{
    buf_grow(bytes, text.len + 1);
    int len = EVP_DecodeBlock(bytes->data, text.data, (int)text.len);
    for (size_t i = 1; i <= 2 && len > 0 && text.data[text.len - i] == '='; i++) {
        len--;
    }
    bytes->len = (size_t)MAX(len, 0);
    return len >= 0;
}

/* Returns what is wrong with the arguments, or NULL. The request's data is kept in `data`. */
static const char *read_write(const json_t *arguments, struct wire_request *request, struct buf *data)
{
    const json_t *version = json_object_get(arguments, "version");
    request->path = from_json_text(arguments, "path");
    if (request->path.data == NULL) {
        return "The path is missing.";
    }
    if (request->opcode == WIRE_CREATE) {
        request->acl = json_is_true(json_object_get(arguments, "private")) ? CREATOR_ACL : STATE_OPEN_ACL;
        request->flags = json_is_true(json_object_get(arguments, "sequential")) ? WIRE_PERSISTENT_SEQUENTIAL
                                                                                : WIRE_PERSISTENT;
    } else if (json_is_integer(version) &&
               json_integer_value(version) == (int32_t)json_integer_value(version)) {
        request->version = (int32_t)json_integer_value(version);
    } else {
        return "The version must be a number of 32 bits.";
    }
    struct slice encoded = from_json_text(arguments, "data");
    if (request->opcode != WIRE_DELETE && (encoded.data == NULL || !decode_base64(encoded, data))) {
        return "The data must be Base64.";
    }
    request->data = buf_slice(data);
    return NULL;
}

/* The service would close the connection over it, and leave the cause to the log. */
static bool is_too_large(const struct config *config, const struct wire_request *request)
{
    struct buf body = {0};
    wire_put_request(&body, request);
    bool over = WIRE_REQUEST_HEADER_BYTES + body.len > config->request_bytes_max;
    buf_free(&body);
    return over;
}

static void ask(struct guests *guests, struct call call)
{
    const struct config *config = call.monitor->config;
    struct wire_request request = {.opcode = call.route->opcode};
    struct buf data = {0};
    const char *fault = call.route->view ? NULL : read_write(call.arguments, &request, &data);
    if (fault) {
        http_reply_line(call.request, MHD_HTTP_BAD_REQUEST, fault);
    } else if (from_json_text(call.arguments, "text").len > SOUGHT_BYTES_MAX) {
        http_reply_line(call.request, MHD_HTTP_BAD_REQUEST,
                        "The text to look for is over the limit of 256 bytes.");
    } else if (origin_needs_certificate(config)) {
        reply(call.request, refusal("CertificateRequired"));
    } else if (is_too_large(config, &request)) {
        reply(call.request, refusal("TooLarge"));
    } else {
        struct guest_login login = {call.request->address, call.request->port,
                                    from_json_text(call.arguments, "login")};
        struct call *waiting = must_alloc(sizeof *waiting);
        *waiting = call;
        json_incref(call.arguments);
        guests_ask(guests, &login, &request, on_result, waiting);
    }
    buf_free(&data);
}

static const struct route *find_route(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(routes); i++) {
        if (strcmp(routes[i].name, name) == 0) {
            return &routes[i];
        }
    }
    return NULL;
}

void console_answer(const struct monitor *monitor, struct guests *guests, struct http_request *request,
                    const char *name)
{
    /* A browser sends this type to another site only once that site has agreed, which we never do. */
    struct slice type = slice_of_text(http_header(request, MHD_HTTP_HEADER_CONTENT_TYPE));
    if (strcmp(request->method, MHD_HTTP_METHOD_POST) != 0 || !slice_is(type, "application/json")) {
        http_reply_line(request, MHD_HTTP_BAD_REQUEST, "A call is a POST of application/json.");
        return;
    }
    const struct route *route = find_route(name);
    json_t *arguments = json_loadb((const char *)request->body.data, request->body.len, 0, NULL);
    if (!json_is_object(arguments)) {
        http_reply_line(request, MHD_HTTP_BAD_REQUEST, "The body must be a JSON object.");
    } else if (route) {
        if (origin_admit_to_tree(monitor->config, request, from_json_text(arguments, "key"))) {
            ask(guests, (struct call){monitor, route, request, arguments});
        }
    } else if (strcmp(name, "ensemble") == 0) {
        reply(request, view_ensemble(monitor));
    } else {
        http_reply_line(request, MHD_HTTP_NOT_FOUND, "There is no such call.");
    }
    json_decref(arguments);
}
