/* An HTTP port: libmicrohttpd, run from the loop with no thread of its own. */
#pragma once

#include "base/buf.h"
#include "config/config.h"
#include "net/net.h"

#include <jansson.h>
#include <microhttpd.h>
#include <uv.h>

#define HTTP_TEXT "text/plain; charset=utf-8"

struct http_server;

/* Lent until it is replied to. */
struct http_request {
    const char *method, *path;
    struct slice body;
    char address[INET6_ADDRSTRLEN]; /* the client's; an IPv4-mapped one shows as IPv4 */
    uint16_t port;
    bool is_http_1_0;
    bool loopback_only; /* the port cannot be reached from other machines */
};

struct http_options {
    struct config_listener listener;
    struct net_tls *tls;      /* may be NULL; with it, the listener's host is in numbers */
    bool also_plain;          /* beside that */
    uint32_t idle_timeout_ms; /* 0 for none */
    size_t body_bytes_max;
    /* Gets each whole request, and must reply once: now, or later but before http_close. */
    void (*handle)(void *arg, struct http_request *request);
    void *arg;
};

struct http_server *http_listen(uv_loop_t *loop, struct net *net, const struct http_options *options,
                                struct error *err);
/* Its memory goes once the loop has run dry. */
void http_close(struct http_server *server);

/* NULL if the request has none. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_query(const struct http_request *request, const char *name);

/* `body` is copied. */
void http_reply(struct http_request *request, unsigned status, const char *content_type, struct slice body);
/* One line of plain text. */
void http_reply_line(struct http_request *request, unsigned status, const char *line);
/* Releases `value`. `flags` are Jansson's. */
void http_reply_json(struct http_request *request, unsigned status, json_t *value, size_t flags);
