/* Every call but `ensemble` begins with a request that the service answers only to a client that it would
 * serve. A view is then built with that client's identities, and a write or a `manage` is that client's
 * next request. */
#include "console/console.h"

#include "base/list.h"
#include "console/assets.h"
#include "console/manage.h"
#include "console/sessions.h"
#include "console/undo.h"
#include "console/views.h"
#include "console/writes.h"
#include "monitor/json.h"
#include "monitor/origin.h"

#include <stdlib.h>

#define BODY_BYTES_MAX (16 * MIB)
#define BODY_BYTES_BESIDE_DATA (64 * KIB)
/* A search compares its text at every place in every name, and holds up the server's loop meanwhile. */
#define SOUGHT_BYTES_MAX 256
#define VERSION_WAIT_MS 3000
/* After this a view is made anyway, in case writes outrun its preparation. */
#define PREPARE_MS_MAX 5000
#define WHO_AM_I_REQUEST ((struct wire_request){.opcode = WIRE_WHO_AM_I})
#define SYNC_REQUEST ((struct wire_request){.opcode = WIRE_SYNC, .path = SLICE_LITERAL("/")})

/* Each has a view, the kind of a `manage`, the opcode of a write, or a half of an undo. */
static const struct route {
    const char *name;
    json_t *(*view)(const struct viewer *viewer, const json_t *arguments);
    /* May be NULL. It does a share of the view's work in each turn, until it returns true. */
    bool (*prepare)(const struct viewer *viewer, const json_t *arguments);
    enum manage_kind kind;
    int32_t opcode;
    enum { UNDO_NONE, UNDO_PREVIEW, UNDO_WRITES } undo;
} routes[] = {
    {"tree", .view = view_tree, .prepare = view_tree_prepare},
    {"node", .view = view_node},
    {"subtree", .view = view_subtree},
    {"find", .view = view_matches},
    {"locks", .view = view_locks},
    {"session", .view = view_session},
    {"sessions", .kind = MANAGE_SESSIONS},
    {"paths", .kind = MANAGE_PATHS},
    {"sizes", .kind = MANAGE_SIZES},
    {"history", .kind = MANAGE_HISTORY},
    {"past", .kind = MANAGE_PAST},
    {"evict", .kind = MANAGE_EVICT},
    {"lead", .kind = MANAGE_LEAD},
    {"drain", .kind = MANAGE_DRAIN},
    {"undrain", .kind = MANAGE_UNDRAIN},
    {"create", .opcode = WIRE_CREATE},
    {"set", .opcode = WIRE_SET_DATA},
    {"setAcl", .opcode = WIRE_SET_ACL},
    {"delete", .opcode = WIRE_DELETE},
    {"deleteSubtree", .opcode = WIRE_DELETE_SUBTREE},
    {"undoPreview", .undo = UNDO_PREVIEW},
    {"undo", .undo = UNDO_WRITES},
};

struct console {
    uv_loop_t *loop;
    const struct monitor *monitor;
    struct console_sessions *sessions;
    struct events *events;
    struct list planning; /* the calls whose undo is off the loop */
};

struct call {
    const struct monitor *monitor;
    const struct route *route;
    struct http_request *request; /* NULL once the console has closed */
    json_t *arguments;
    struct console *console;
    struct console_write write;
    struct console_manage manage;
    struct console_undo *undo;
    uint64_t began_ms;
    uv_work_t work;
    struct list_link link;
};

struct console *console_new(uv_loop_t *loop, const struct monitor *monitor)
{
    return MUST_NEW(struct console, loop, monitor, console_sessions_new(loop, monitor->service),
                    .events = events_new(loop, monitor));
}

void console_close(struct console *console)
{
    console_sessions_close(console->sessions);
    LIST_EACH (link, &console->planning) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        http_reply_json(call->request, MHD_HTTP_OK, view_refusal(WIRE_CONNECTION_LOSS), JSON_COMPACT);
        call->request = NULL;
    }
    inquiries_end(service_inquiries(console->monitor->service));
    events_close(console->events);
    free(console);
}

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

/* `answer` is NULL if the reply is made elsewhere. What the service refuses is an answer like any other, and
 * has the status 200. */
static void finish(struct call *call, json_t *answer)
{
    if (answer) {
        http_reply_json(call->request, MHD_HTTP_OK, answer, JSON_COMPACT);
    }
    writes_free(&call->write);
    console_manage_free(&call->manage);
    console_undo_free(call->undo);
    json_decref(call->arguments);
    free(call);
}

static json_t *refusal_of(enum wire_error error)
{
    return error == WIRE_SESSION_CLOSED_REQUIRE_AUTH ? to_json_error("LoginRequired")
           : error == WIRE_TOO_LARGE                 ? to_json_error("SubtreeTooLarge")
                                                     : view_refusal(error);
}

static void send_request(struct call *call, const struct wire_request *request, console_callback done)
{
    struct slice credentials = from_json_text(call->arguments, "login");
    console_sessions_ask(call->console->sessions, call->request, credentials, request, done, call);
}

static void on_written(void *arg, struct console_reply *result)
{
    struct call *call = arg;
    finish(call, result->in_doubt           ? to_json_error("OutcomeUnknown")
                 : result->error != WIRE_OK ? refusal_of(result->error)
                                            : writes_answer(&call->write, &result->body));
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

static void send_write(struct call *call, const struct viewer *viewer)
{
    struct wire_request request;
    const char *why_not = writes_prepare(viewer, &call->write, &request);
    if (why_not || is_too_large(call->monitor->config, &request)) {
        finish(call, to_json_error(why_not ? why_not : "TooLarge"));
    } else {
        send_request(call, &request, on_written);
    }
}

static void send_next(struct call *call);

static void plan(uv_work_t *work)
{
    console_undo_plan(CONTAINER_OF(work, struct call, work)->undo);
}

static void on_planned(uv_work_t *work, int status)
{
    ASSERT(status == 0);
    struct call *call = CONTAINER_OF(work, struct call, work);
    if (call->request) {
        list_remove(&call->console->planning, &call->link);
        send_next(call);
    } else {
        finish(call, NULL);
    }
}

static void on_next(void *arg, struct console_reply *result)
{
    struct call *call = arg;
    bool is_writing = call->undo && console_undo_is_writing(call->undo);
    if (!is_writing && (result->error != WIRE_OK || result->caller == NULL)) {
        bool may_be_done =
            manage_is_order(call->route->kind) && (result->in_doubt || result->error == WIRE_OK);
        finish(call, may_be_done
                         ? to_json_error("OutcomeUnknown")
                         : refusal_of(result->error != WIRE_OK ? result->error : WIRE_CONNECTION_LOSS));
        return;
    }
    struct viewer viewer = {call->monitor, result->caller, call->request};
    json_t *answer = call->undo ? console_undo_take(call->undo, &viewer, result)
                                : console_manage_take(&call->manage, &viewer, &result->body);
    if (answer) {
        finish(call, answer);
    } else if (call->undo && console_undo_needs_plan(call->undo)) {
        list_append(&call->console->planning, &call->link);
        ASSERT(uv_queue_work(call->console->loop, &call->work, plan, on_planned) == 0);
    } else {
        send_next(call);
    }
}

/* A `manage` or an undo takes a series of requests. */
static void send_next(struct call *call)
{
    struct wire_request request =
        call->undo ? console_undo_request(call->undo) : console_manage_request(&call->manage);
    if (is_too_large(call->monitor->config, &request)) {
        finish(call, to_json_error("TooLarge"));
    } else {
        send_request(call, &request, on_next);
    }
}

static uint64_t age_ms(const struct call *call)
{
    return cluster_now_ms(call->monitor->cluster) - call->began_ms;
}

static void on_served(void *arg, struct console_reply *result);

static void write_when_ready(struct call *call, const struct viewer *viewer)
{
    enum writes_readiness readiness = writes_get_ready(call->monitor, &call->write);
    if (readiness == WRITES_READY) {
        send_write(call, viewer);
    } else if (readiness == WRITES_SOON && age_ms(call) < VERSION_WAIT_MS) {
        send_request(call, &SYNC_REQUEST, on_served); /* It brings what the leader has committed meanwhile. */
    } else {
        finish(call, to_json_error(readiness == WRITES_AFTER_CUT_OVER ? "Following" : "Upgrading"));
    }
}

static void on_served(void *arg, struct console_reply *result)
{
    struct call *call = arg;
    const struct route *route = call->route;
    struct viewer viewer = {call->monitor, result->caller, call->request};
    /* A server that is cut off cannot catch up, and still has its history. */
    bool is_served =
        result->error == WIRE_OK || (result->error == WIRE_NOT_READ_ONLY && manage_is_of_past(route->kind));
    if (!is_served || result->caller == NULL) {
        finish(call, refusal_of(result->error != WIRE_OK ? result->error : WIRE_CONNECTION_LOSS));
    } else if (route->prepare && age_ms(call) < PREPARE_MS_MAX && !route->prepare(&viewer, call->arguments)) {
        send_request(call, &WHO_AM_I_REQUEST, on_served); /* Its reply comes in a later turn. */
    } else if (route->view) {
        finish(call, route->view(&viewer, call->arguments));
    } else if (route->kind || route->undo) {
        send_next(call);
    } else {
        write_when_ready(call, &viewer);
    }
}

static void ask(struct call *call)
{
    const struct route *route = call->route;
    const char *fault = route->view ? NULL
                        : route->undo
                            ? console_undo_read(call->arguments, route->undo == UNDO_WRITES, &call->undo)
                        : route->kind ? console_manage_read(route->kind, call->arguments, &call->manage)
                                      : writes_read(route->opcode, call->arguments, &call->write);
    if (from_json_text(call->arguments, "text").len > SOUGHT_BYTES_MAX) {
        fault = "The text to look for is over the limit of 256 bytes.";
    }
    if (fault) {
        http_reply_line(call->request, MHD_HTTP_BAD_REQUEST, fault);
        finish(call, NULL);
    } else if (origin_needs_certificate(call->monitor->config)) {
        finish(call, to_json_error("CertificateRequired"));
    } else if (route->opcode == WIRE_CREATE || route->opcode == WIRE_SET_ACL || route->undo ||
               manage_is_of_past(route->kind)) {
        /* These look at the parent's ACL, the node or the newest writes, which must not be out of date. */
        send_request(call, &SYNC_REQUEST, on_served);
    } else {
        send_request(call, &WHO_AM_I_REQUEST, on_served);
    }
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

void console_answer(struct console *console, struct http_request *request, const char *name)
{
    const struct monitor *monitor = console->monitor;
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
            ask(MUST_NEW(struct call, monitor, route, request, json_incref(arguments), console,
                         .began_ms = cluster_now_ms(monitor->cluster)));
        }
    } else if (strcmp(name, "ensemble") == 0) {
        http_reply_json(request, MHD_HTTP_OK, view_ensemble(monitor, console->events), JSON_COMPACT);
    } else {
        http_reply_line(request, MHD_HTTP_NOT_FOUND, "There is no such call.");
    }
    json_decref(arguments);
}
