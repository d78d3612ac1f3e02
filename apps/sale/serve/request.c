#include "serve/request.h"

#include "serve/intent.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uuid.h>

#define READS "GET, HEAD"
#define LOAD_SCRIPTS "GET, POST"
#define ANONYMOUS_USER "0" /* fits a column of numbers too */

enum { FORM_BUFFER_BYTES = 2 * BODY_BYTES_MAX };

enum product_source { PRODUCT_DEFAULT, PRODUCT_IN_PATH, PRODUCT_IN_FIELD, PRODUCT_IN_FIELD_OR_DEFAULT };

struct route {
    const char *prefix, *suffix; /* around the id, for PRODUCT_IN_PATH */
    const char *methods;
    enum action action;
    enum product_source product;
    bool needs_user;
    const enum lock_kind *lock; /* in place of --lock */
};

static const enum lock_kind fair = LOCK_FAIR, simple = LOCK_SIMPLE;

static const struct route routes[] = {
    {"/products/", "/orders", "POST", ACTION_BUY, PRODUCT_IN_PATH, .needs_user = true},
    {"/products/", "", READS, ACTION_LOOK_UP, .product = PRODUCT_IN_PATH},
    {"/product/reduce", "", LOAD_SCRIPTS, ACTION_BUY, .product = PRODUCT_IN_FIELD},
    {"/stock/reduce/", "", LOAD_SCRIPTS, ACTION_BUY, .product = PRODUCT_IN_PATH},
    {"/api/lock", "", LOAD_SCRIPTS, ACTION_BUY, .lock = &fair},
    {"/api/lock2", "", LOAD_SCRIPTS, ACTION_BUY, .lock = &simple},
    {"/healthz", "", READS, .action = ACTION_HEALTH},
    {"/metrics", "", READS, .action = ACTION_METRICS},
    {"/", "", READS, ACTION_PAGE, .product = PRODUCT_IN_FIELD_OR_DEFAULT},
};

/* A field as sent. Its length may exceed the buffer, and it may hold NULs. */
struct field {
    bool given, repeated;
    size_t length;
    char text[USER_BYTES_MAX + 1];
};

struct fields {
    struct field user, product;
};

/* Takes the part of a field's value that starts at `offset`. */
static void field_write(struct field *field, size_t offset, const char *bytes, size_t length)
{
    field->repeated |= offset == 0 && field->length > 0;
    field->given = true;
    field->length = offset + length;
    if (length > 0 && field->length < sizeof field->text) {
        memcpy(field->text + offset, bytes, length);
    }
}

/* The whole value, or NULL if it is too long, repeated or has a NUL. */
static const char *field_text(const struct field *field)
{
    return !field->repeated && strlen(field->text) == field->length ? field->text : NULL;
}

static struct field *field_named(struct fields *fields, const char *name)
{
    if (strcasecmp(name, "userid") == 0 || strcasecmp(name, "user_id") == 0 ||
        strcasecmp(name, "user") == 0) {
        return &fields->user;
    }
    return strcasecmp(name, "pid") == 0 ? &fields->product : NULL;
}

static enum MHD_Result take_form_part(void *fields, enum MHD_ValueKind kind, const char *name,
                                      const char *file, const char *type, const char *encoding,
                                      const char *bytes, uint64_t offset, size_t length)
{
    (void)kind, (void)file, (void)type, (void)encoding;
    struct field *field = name ? field_named(fields, name) : NULL;
    if (field) {
        field_write(field, offset, bytes, length);
    }
    return MHD_YES;
}

static enum MHD_Result take_argument(void *fields, enum MHD_ValueKind kind, const char *name,
                                     size_t name_length, const char *value, size_t length)
{
    (void)name_length;
    return take_form_part(fields, kind, name, NULL, NULL, NULL, value, 0, length);
}

static bool read_json(struct request *request, struct fields *fields, struct problem *problem)
{
    json_error_t error;
    json_t *object = json_loadb(request->body, request->body_bytes, JSON_REJECT_DUPLICATES, &error);
    if (!object) {
        return problem_set(problem, "the body is not valid JSON, at byte %d", error.position);
    }
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
    {
        struct field *field = field_named(fields, name);
        if (field) { /* What is neither an integer nor a string counts as empty, which no field may be. */
            char *number = json_is_integer(value) ? must(json_dumps(value, JSON_ENCODE_ANY)) : NULL;
            field_write(field, 0, number ? number : json_string_value(value),
                        number ? strlen(number) : json_string_length(value));
            free(number);
        }
    }
    json_decref(object);
    return true;
}

/* JSON is known by its brace, as `curl -d` labels every body a form. Any other type of body is ignored. */
static bool read_body(struct request *request, struct fields *fields, struct problem *problem)
{
    if (request->body_bytes > BODY_BYTES_MAX) {
        return problem_set(problem, "the body is longer than %d bytes", BODY_BYTES_MAX);
    }
    size_t start = 0;
    while (start < request->body_bytes && isspace((unsigned char)request->body[start])) {
        start++;
    }
    if (start == request->body_bytes) {
        return true;
    }
    if (request->body[start] == '{') {
        return read_json(request, fields, problem);
    }
    struct MHD_PostProcessor *form =
        MHD_create_post_processor(request->connection, FORM_BUFFER_BYTES, take_form_part, fields);
    if (!form) {
        return true;
    }
    bool valid = MHD_post_process(form, request->body, request->body_bytes) == MHD_YES;
    valid = MHD_destroy_post_processor(form) == MHD_YES && valid;
    return valid || problem_set(problem, "the body is not a valid form");
}

static bool read_user(const struct route *route, const struct field *field, struct ticket *ticket)
{
    if (!field->given && route->needs_user) {
        return problem_set(&ticket->cause,
                           "userid is missing: give it in the query, a form or a JSON object");
    }
    const char *user = field->given ? field_text(field) : ANONYMOUS_USER;
    if (!user || !*user || !is_plain_text(user)) {
        return problem_set(&ticket->cause, "userid must be given once, as one line of 1 to %d bytes of UTF-8",
                           USER_BYTES_MAX);
    }
    memcpy(ticket->purchase.user, user, strlen(user) + 1);
    return true;
}

static bool read_key(struct request *request)
{
    const char *key = MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, "Idempotency-Key");
    if (!key) {
        return true;
    }
    size_t length = strlen(key);
    while (length > 0 && isblank((unsigned char)key[length - 1])) {
        length--;
    }
    bool valid = length > 0 && length <= KEY_BYTES_MAX;
    for (size_t i = 0; valid && i < length; i++) {
        valid = isprint((unsigned char)key[i]);
    }
    if (!valid) {
        return problem_set(&request->ticket.cause,
                           "Idempotency-Key must be 1 to %d printable ASCII characters", KEY_BYTES_MAX);
    }
    memcpy(request->ticket.purchase.key, key, length);
    return true;
}

static bool read_product(const struct route *route, const struct field *field, struct ticket *ticket)
{
    if (route->product == PRODUCT_DEFAULT ||
        (route->product == PRODUCT_IN_FIELD_OR_DEFAULT && !field->given)) {
        return true;
    }
    if (!field->given) {
        return problem_set(&ticket->cause, "pid is missing");
    }
    const char *text = field_text(field);
    return (text && parse_number(text, 0, INT64_MAX, &ticket->product)) ||
           problem_set(&ticket->cause, "the product id must be one whole number from 0 to %" PRId64,
                       INT64_MAX);
}

/* `id` gets the part of the path between the route's prefix and suffix. */
static const struct route *find_route(const char *path, struct field *id)
{
    for (const struct route *route = routes; route < routes + ARRAY_COUNT(routes); route++) {
        if (strncmp(path, route->prefix, strlen(route->prefix)) != 0) {
            continue;
        }
        const char *rest = path + strlen(route->prefix);
        size_t id_length = route->product == PRODUCT_IN_PATH ? strcspn(rest, "/") : 0;
        if (strcmp(rest + id_length, route->suffix) == 0) {
            field_write(id, 0, rest, id_length);
            return route;
        }
    }
    return NULL;
}

static bool takes_method(const struct route *route, const char *method)
{
    bool known = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 || strcmp(method, "POST") == 0;
    return known && strstr(route->methods, method);
}

static bool read_purchase(struct request *request, const struct route *route, const struct fields *fields,
                          enum lock_kind lock)
{
    struct ticket *ticket = &request->ticket;
    ticket->lock = route->lock && lock != LOCK_NONE ? *route->lock : lock;
    uuid_t id;
    uuid_generate_random(id);
    uuid_unparse_lower(id, ticket->purchase.new_order_id);
    return read_user(route, &fields->user, ticket) && read_key(request);
}

bool request_parse(struct request *request, const char *method, const char *path,
                   const struct settings *settings)
{
    struct field id_in_path = {0};
    const struct route *route = find_route(path, &id_in_path);
    if (!route || !takes_method(route, method)) {
        request->action = route ? ACTION_BAD_METHOD : ACTION_NO_ROUTE;
        request->methods = route ? route->methods : NULL;
        return true;
    }
    enum intent intent = route->action == ACTION_BUY ? intent_of(request->connection, method) : INTENT_MEANT;
    if (intent != INTENT_MEANT) {
        request->action = intent == INTENT_BROWSING ? ACTION_BAD_METHOD : ACTION_OTHER_SITE;
        request->methods = "POST";
        return true;
    }
    request->action = route->action;
    request->ticket.product = settings->product;
    struct fields fields = {0};
    (void)MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, take_argument, &fields);
    return read_body(request, &fields, &request->ticket.cause) &&
           read_product(route, route->product == PRODUCT_IN_PATH ? &id_in_path : &fields.product,
                        &request->ticket) &&
           (route->action != ACTION_BUY || read_purchase(request, route, &fields, settings->lock));
}
