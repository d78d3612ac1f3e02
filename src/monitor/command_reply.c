#include "monitor/command_reply.h"

#include "base/queue.h"
#include "monitor/json.h"

#include <stdlib.h>

static json_t *complete(json_t *reply, const char *command)
{
    json_t *usual = to_json("{so sn}", "command", to_json_text(slice_of_text(command)), "error");
    json_object_update_missing(reply, usual);
    json_decref(usual);
    return reply;
}

void command_reply(struct http_request *request, unsigned status, const char *command, json_t *reply)
{
    http_reply_json(request, status, complete(reply, command), JSON_INDENT(2));
}

struct streamed_listing {
    struct listing *listing;
    struct queue unsent;
    bool complete;
};

static ssize_t read_listing(void *arg, char *into, size_t capacity)
{
    struct streamed_listing *stream = arg;
    if (queue_length(&stream->unsent) == 0 && stream->complete) {
        return HTTP_BODY_END;
    }
    if (queue_length(&stream->unsent) == 0) {
        stream->complete = !listing_next(stream->listing, &stream->unsent.buf);
    }
    if (queue_length(&stream->unsent) == 0) {
        /* All of that part was hidden, and 0 would suspend the reply. */
        buf_put_u8(&stream->unsent.buf, ' ');
    }
    return (ssize_t)queue_take(&stream->unsent, into, capacity);
}

static void end_listing(void *arg, bool whole)
{
    (void)whole;
    struct streamed_listing *stream = arg;
    listing_end(stream->listing);
    queue_free(&stream->unsent);
    free(stream);
}

void command_reply_listing(struct http_request *request, const char *command, json_t *reply,
                           const struct monitor *monitor, enum listing_kind kind, const char *field)
{
    static const char end[] = "}\n}"; /* of that field's object, and of the whole */
    json_object_set_new(complete(reply, command), field, json_object());
    char *text = json_dumps(reply, JSON_INDENT(2));
    ASSERT(text != NULL);
    struct listing_options options = {kind, .as_json = true, SLICE_LITERAL(end)};
    struct streamed_listing *stream =
        MUST_NEW(struct streamed_listing, .listing = listing_begin(monitor, options));
    buf_put(&stream->unsent.buf, text, strlen(text) - strlen(end));
    http_reply_stream(request, "application/json",
                      (struct http_body){HTTP_BODY_UNKNOWN_BYTES, read_listing, end_listing, stream});
    free(text);
    json_decref(reply);
}

void command_refuse(struct http_request *request, unsigned status, const char *command, const char *why)
{
    command_reply(request, status, command, to_json_error(why));
}
