#include "serve/reply.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_POLICY                                                                                          \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; "        \
    "img-src data:; frame-ancestors 'none'"

extern const char embedded_page_html[];

struct reply {
    unsigned status;
    const char *type;
    char *body;
    const char *header, *value; /* one more header, or NULL */
};

/* Takes over `object`. */
static struct reply json_reply(unsigned status, json_t *object)
{
    char *text = must(json_dumps(must(object), JSON_COMPACT));
    json_decref(object);
    size_t length = strlen(text);
    text = must(realloc(text, length + sizeof "\n"));
    memcpy(text + length, "\n", sizeof "\n");
    return (struct reply){.status = status, .type = "application/json; charset=utf-8", .body = text};
}

/* Here and below, "o?" makes null of a text from the store that is not UTF-8. */
static struct reply error_reply(unsigned status, const char *error, const char *message)
{
    return json_reply(status, json_pack("{ss so?}", "error", error, "message", json_string(message)));
}

static struct reply with_header(struct reply reply, const char *header, const char *value)
{
    reply.header = header;
    reply.value = value;
    return reply;
}

static struct reply unknown_reply(const struct ticket *ticket)
{
    struct problem message;
    problem_set(&message, "an answer was lost, so the order may or may not exist; %s",
                *ticket->purchase.key ? "repeat the request with the same Idempotency-Key"
                                      : "if it does, it has this id");
    return json_reply(MHD_HTTP_BAD_GATEWAY,
                      json_pack("{ss so? ss}", "error", "outcome_unknown", "message",
                                json_string(message.text), "possible_order", ticket->purchase.new_order_id));
}

static struct reply outcome_reply(const struct ticket *ticket)
{
    json_int_t product = ticket->product;
    switch (ticket->outcome) {
    case OUTCOME_FOUND:
        return json_reply(MHD_HTTP_OK,
                          json_pack("{sI so? sI}", "id", product, "name", json_string(ticket->found.name),
                                    "stock", (json_int_t)ticket->found.stock));
    case OUTCOME_ORDERED:
        return json_reply(MHD_HTTP_OK,
                          json_pack("{so? sI ss}", "order", json_string(ticket->purchase.order_id), "product",
                                    product, "userid", ticket->purchase.user));
    case OUTCOME_SOLD_OUT:
        return error_reply(MHD_HTTP_CONFLICT, "sold_out", "the product is sold out");
    case OUTCOME_NO_PRODUCT:
        return error_reply(MHD_HTTP_NOT_FOUND, "no_such_product", ticket->cause.text);
    case OUTCOME_BAD_INPUT:
        return error_reply(MHD_HTTP_BAD_REQUEST, "bad_input", ticket->cause.text);
    case OUTCOME_UNAVAILABLE:
    case OUTCOME_STOPPED:
        return with_header(error_reply(MHD_HTTP_SERVICE_UNAVAILABLE, "unavailable", ticket->cause.text),
                           MHD_HTTP_HEADER_RETRY_AFTER, "1");
    case OUTCOME_UNKNOWN:
    case OUTCOME_COUNT:
        break;
    }
    return unknown_reply(ticket);
}

static struct reply reply_to(const struct request *request, const struct metrics *metrics)
{
    const struct ticket *ticket = &request->ticket;
    if (ticket->outcome == OUTCOME_BAD_INPUT || ticket->outcome == OUTCOME_UNAVAILABLE) {
        return outcome_reply(ticket);
    }
    switch (request->action) {
    case ACTION_PAGE:
        return (struct reply){MHD_HTTP_OK, "text/html; charset=utf-8",
                              fill_in_id(embedded_page_html, ticket->product), "Content-Security-Policy",
                              PAGE_POLICY};
    case ACTION_HEALTH:
        return json_reply(MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
    case ACTION_METRICS:
        return (struct reply){MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                              .body = metrics_text(metrics)};
    case ACTION_OTHER_SITE:
        return error_reply(MHD_HTTP_FORBIDDEN, "other_site", "a page of another site cannot buy here");
    case ACTION_NO_ROUTE:
        return error_reply(MHD_HTTP_NOT_FOUND, "no_such_route", "there is no such route");
    case ACTION_BAD_METHOD:
        return with_header(error_reply(MHD_HTTP_METHOD_NOT_ALLOWED, "bad_method",
                                       strcmp(request->methods, "POST") == 0
                                           ? "to buy, use the method POST"
                                           : "the route does not take this method"),
                           MHD_HTTP_HEADER_ALLOW, request->methods);
    case ACTION_LOOK_UP:
    case ACTION_BUY:
        break;
    }
    return outcome_reply(ticket);
}

enum MHD_Result reply_send(const struct request *request, const struct metrics *metrics, bool last)
{
    struct reply reply = reply_to(request, metrics);
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(strlen(reply.body), reply.body, MHD_RESPMEM_MUST_FREE));
    (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.type);
    (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store"); /* Some GETs buy. */
    if (reply.header) {
        (void)MHD_add_response_header(response, reply.header, reply.value);
    }
    if (last) {
        (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    }
    enum MHD_Result result = MHD_queue_response(request->connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}
