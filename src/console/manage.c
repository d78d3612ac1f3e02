#include "console/manage.h"

#include "console/view_load.h"
#include "console/view_past.h"
#include "monitor/json.h"
#include "wire/path.h"

#include <errno.h>
#include <stdlib.h>

enum {
    DRAIN_CLIENTS_A_SECOND = 500,
    PATHS_INTERVAL_MS = 3000, /* the longest that the page leaves between two calls */
    SIZE_PAGES_MAX = 64,
    CHANGES_LISTED = 100,
};

bool console_read_id(const json_t *arguments, const char *name, int base, uint64_t *id)
{
    const char *text = json_string_value(json_object_get(arguments, name));
    char *end = NULL;
    errno = 0;
    *id = text ? strtoull(text, &end, base) : 0;
    return end != text && *end == '\0' && errno == 0;
}

/* False if either is there and malformed. */
static bool read_moment(const json_t *arguments, const char *zxid_name, struct moment *moment)
{
    const json_t *time_ms = json_object_get(arguments, "time");
    uint64_t zxid;
    if (json_object_get(arguments, zxid_name)) {
        bool is_zxid = console_read_id(arguments, zxid_name, 16, &zxid) && zxid <= INT64_MAX;
        *moment = (struct moment){MOMENT_ZXID, (int64_t)zxid};
        return is_zxid;
    }
    *moment = (struct moment){time_ms ? MOMENT_TIME : MOMENT_NONE, json_integer_value(time_ms)};
    return time_ms == NULL || (json_is_integer(time_ms) && moment->value >= 0);
}

static const char *read_past_question(const json_t *arguments, struct console_manage *manage)
{
    struct manage_request *request = &manage->request;
    struct past_question *question = &request->past;
    bool lists = request->kind == MANAGE_HISTORY;
    if (lists ? !read_moment(arguments, "until", &question->until)
              : !read_moment(arguments, "zxid", &question->from) || question->from.kind == MOMENT_NONE) {
        return "The zxid must be text such as \"0x1f\", or the time a number of ms since 1970.";
    }
    if (lists) {
        request->amount = CHANGES_LISTED;
        question->depth = json_is_true(json_object_get(arguments, "below")) ? PAST_SUBTREE : PAST_NODE;
    } else {
        request->is_brief = json_is_true(json_object_get(arguments, "children"));
        question->depth = request->is_brief ? PAST_CHILDREN : PAST_NODE;
    }
    manage->path = from_json_text(arguments, "path");
    return manage->path.data ? NULL : "The path is missing.";
}

static const char *read_arguments(const json_t *arguments, struct console_manage *manage)
{
    struct manage_request *request = &manage->request;
    if (manage_is_of_past(request->kind)) {
        return read_past_question(arguments, manage);
    }
    if (request->kind == MANAGE_PATHS || request->kind == MANAGE_SIZES) {
        request->amount = PATHS_INTERVAL_MS;
        manage->path = from_json_text(arguments, "path");
        return manage->path.data ? NULL : "The path is missing.";
    }
    if (request->kind == MANAGE_SESSIONS) {
        request->target = (uint64_t)from_json_hex(arguments, "id");
        return NULL;
    }
    if (request->kind == MANAGE_EVICT) {
        return console_read_id(arguments, "id", 16, &request->target) && request->target != 0
                   ? NULL
                   : "The session's id must be text such as \"0x1f\".";
    }
    request->amount = DRAIN_CLIENTS_A_SECOND;
    return console_read_id(arguments, "member", 10, &request->target)
               ? NULL
               : "The server's id must be text such as \"2\".";
}

const char *console_manage_read(enum manage_kind kind, const json_t *arguments, struct console_manage *manage)
{
    *manage =
        (struct console_manage){arguments, {.kind = kind}, SLICE_LITERAL("/"), .missing = json_object()};
    const char *fault = read_arguments(arguments, manage);
    manage_request_put(&manage->tail, &manage->request);
    return fault;
}

void console_manage_free(struct console_manage *manage)
{
    buf_free(&manage->tail);
    buf_free(&manage->kept);
    json_decref(manage->missing);
    session_list_free(&manage->sessions);
}

struct wire_request console_manage_request(const struct console_manage *manage)
{
    return (struct wire_request){WIRE_MANAGE, manage->path, .tail = buf_slice(&manage->tail)};
}

struct manage_reply console_manage_decode(enum manage_kind kind, struct reader *reply)
{
    struct manage_reply page;
    (void)reader_sized(reply); /* The path, as a sync echoes it. */
    bool valid = manage_reply_decode(slice_of(reply->at, reply->left), kind, &page);
    ASSERT(valid); /* This process has made it. */
    return page;
}

json_t *console_manage_refusal(enum manage_kind kind, const struct manage_reply *reply)
{
    if (reply->error == WIRE_NO_AUTH && manage_is_order(kind)) {
        return to_json_error("SuperRequired");
    }
    json_t *refusal = view_refusal(reply->error);
    if (reply->reason.data) {
        json_object_set_new(refusal, "message", json_sprintf("%.*s.", SLICE_ARGS(reply->reason)));
    }
    if (reply->span.is_cut) {
        json_object_set_new(refusal, "reach", view_reach(&reply->span));
    }
    return refusal;
}

static void note_missing(struct console_manage *manage, const struct manage_reply *reply)
{
    for (struct reader in = reader_of(reply->members); in.left > 0;) {
        struct member_row member = member_row_read(&in);
        if (member.is_missing) {
            json_t *id = to_json_server_id(member.id);
            json_object_set_new(manage->missing, json_string_value(id), id);
        }
    }
}

static json_t *with_missing(const struct console_manage *manage, json_t *view)
{
    json_t *ids = json_array();
    for (void *at = json_object_iter(manage->missing); at; at = json_object_iter_next(manage->missing, at)) {
        json_array_append(ids, json_object_iter_value(at));
    }
    json_object_set_new(view, "missing", ids);
    return view;
}

static json_t *turn_page(struct console_manage *manage, struct slice cursor)
{
    struct manage_request next = manage->request;
    next.cursor = cursor;
    manage->tail.len = 0;
    manage_request_put(&manage->tail, &next);
    return NULL;
}

json_t *console_manage_take(struct console_manage *manage, const struct viewer *viewer, struct reader *reply)
{
    struct manage_reply page = console_manage_decode(manage->request.kind, reply);
    if (page.error != WIRE_OK) {
        return console_manage_refusal(manage->request.kind, &page);
    }
    note_missing(manage, &page);
    switch (manage->request.kind) {
    case MANAGE_SESSIONS:
        session_list_add(&manage->sessions, &page);
        return page.next.data
                   ? turn_page(manage, page.next)
                   : with_missing(manage, view_sessions(viewer, manage->arguments, &manage->sessions));
    case MANAGE_PATHS:
        return wire_path_valid(manage->path) ? with_missing(manage, view_paths(&page, manage->path))
                                             : view_refusal(WIRE_BAD_ARGUMENTS);
    case MANAGE_SIZES:
        view_keep_largest(&manage->kept, page.rows);
        return page.next.data && ++manage->pages < SIZE_PAGES_MAX
                   ? turn_page(manage, page.next)
                   : view_sizes(buf_slice(&manage->kept), page.next.data == NULL);
    case MANAGE_HISTORY:
        view_keep_changes(&manage->kept, page.rows);
        return page.next.data ? turn_page(manage, page.next)
                              : view_history(buf_slice(&manage->kept), &page.span);
    case MANAGE_PAST:
        if (manage->request.past.depth == PAST_NODE) { /* The only row comes on the last page. */
            return page.next.data ? turn_page(manage, page.next) : view_past_node(page.rows, &page.span);
        }
        view_keep_children(&manage->kept, page.rows, manage->path, from_json_text(manage->arguments, "from"));
        return page.next.data ? turn_page(manage, page.next) : view_past_children(buf_slice(&manage->kept));
    default:
        return json_object();
    }
}
