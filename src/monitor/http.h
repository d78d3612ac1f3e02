/* An HTTP port: libmicrohttpd, run from the loop with no thread of its own. */
#pragma once

#include "base/buf.h"
#include "config/config.h"
#include "net/net.h"

#include <jansson.h>
#include <microhttpd.h>
#include <uv.h>

#define HTTP_TEXT "text/plain; charset=utf-8"

enum { HTTP_CONNECTIONS_MAX = 128 };

struct http_server;

/* Lent until it is replied to, or until a streamed body has ended. */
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
    const struct net_tls *clients_tls; /* the client port's, or NULL */
    uint64_t *plain_count;             /* may be NULL; counts the connections that `also_plain` lets in */
    /* May be NULL. Gets each request before its body, and may reply to it at once. */
    void (*screen)(void *arg, struct http_request *request);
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
/* Of the certificate that the client showed, if `clients_tls` accepts that too. */
const char *http_client_subject(const struct http_request *request);

/* `body` is copied. */
void http_reply(struct http_request *request, unsigned status, const char *content_type, struct slice body);
/* One line of plain text. */
void http_reply_line(struct http_request *request, unsigned status, const char *line);
/* Releases `value`. `flags` are Jansson's. */
void http_reply_json(struct http_request *request, unsigned status, json_t *value, size_t flags);
/* Right after a reply, before the loop runs again. */
void http_add_header(struct http_request *request, const char *name, const char *value);

#define HTTP_BODY_UNKNOWN_BYTES UINT64_MAX
enum { HTTP_BODY_END = -2 };

/* A body that is made as the client takes it. */
struct http_body {
    uint64_t bytes;
    /* Returns how many bytes it gave, -1 to break off, or HTTP_BODY_END if `bytes` is unknown. After 0 it is
     * not called until http_resume, which must come before http_close. */
    ssize_t (*read)(void *arg, char *into, size_t capacity);
    /* Exactly once, at the latest inside http_close. */
    void (*ended)(void *arg, bool whole);
    void *arg;
};

void http_reply_stream(struct http_request *request, const char *content_type, struct http_body body);
void http_resume(struct http_request *request);
