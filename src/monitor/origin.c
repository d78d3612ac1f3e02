/* The admin port has no login, so it guards against two things. A page on another site can make an
 * operator's browser send requests here: the Origin, Referer and Sec-Fetch-Site headers show that. Or it
 * can point its own DNS name at this server and read the replies (DNS rebinding): the Host header shows
 * that. Monitoring tools send none of a browser's headers, and are let in. */
#include "monitor/origin.h"

#include "monitor/json.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

static bool is_address(const char *host)
{
    struct in6_addr address;
    return uv_inet_pton(AF_INET, host, &address) == 0 || uv_inet_pton(AF_INET6, host, &address) == 0;
}

static bool is_own_name(const struct config *config, const char *host)
{
    char machine[UV_MAXHOSTNAMESIZE] = "";
    (void)uv_os_gethostname(machine, &(size_t){sizeof machine});
    const struct member *self = members_find(&config->members, config->myid);
    const char *names[] = {"localhost",          machine,
                           config->client.host,  config->admin.listener.host,
                           config->metrics.host, self ? self->host : NULL};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        if (names[i] && strcasecmp(names[i], host) == 0) {
            return true;
        }
    }
    return false;
}

bool origin_admit_host(const struct config *config, struct http_request *request)
{
    const char *header = http_header(request, MHD_HTTP_HEADER_HOST);
    if (header == NULL) {
        return true; /* No browser leaves it out. */
    }
    const char *colon = strrchr(header, ':');
    bool has_port = colon && strchr(colon, ']') == NULL;
    char host[MEMBER_HOST_BYTES];
    struct error malformed;
    if (member_parse_host(slice_of(header, has_port ? (size_t)(colon - header) : strlen(header)), host,
                          &malformed) == 0 &&
        (is_address(host) || is_own_name(config, host))) {
        return true;
    }
    http_reply_line(
        request, MHD_HTTP_FORBIDDEN,
        "This server does not go by the name in the Host header. Use its IP address, localhost, its "
        "host name, or the name in admin.serverAddress or in its server.N line.");
    return false;
}

/* Firefox and Safari let a page replace User-Agent, but no page can take Accept-Language away. */
static bool is_from_browser(const struct http_request *request)
{
    const char *agent = http_header(request, MHD_HTTP_HEADER_USER_AGENT);
    return http_header(request, MHD_HTTP_HEADER_ORIGIN) ||
           http_header(request, MHD_HTTP_HEADER_ACCEPT_LANGUAGE) ||
           slice_starts_with(slice_of_text(agent), SLICE_LITERAL("Mozilla/"));
}

bool origin_admit_monitor(const struct config *config, struct http_request *request)
{
    return !(is_from_browser(request) || request->loopback_only) || origin_admit_host(config, request);
}

static bool url_is_of(const char *url, const char *host)
{
    const char *authority = strstr(url, "://");
    if (authority == NULL || host == NULL) {
        return false;
    }
    authority += strlen("://");
    return strcspn(authority, "/") == strlen(host) && strncasecmp(authority, host, strlen(host)) == 0;
}

static bool is_from_own_page(const struct http_request *request, bool if_unnamed)
{
    /* Browsers send this over HTTPS and to localhost. It also holds behind a proxy that rewrites Host. */
    const char *site = http_header(request, "Sec-Fetch-Site");
    if (site) {
        return strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0;
    }
    const char *page = http_header(request, MHD_HTTP_HEADER_ORIGIN);
    page = page ? page : http_header(request, MHD_HTTP_HEADER_REFERER);
    return page ? url_is_of(page, http_header(request, MHD_HTTP_HEADER_HOST)) : if_unnamed;
}

static bool admit_page(struct http_request *request, bool if_unnamed)
{
    if (is_from_own_page(request, if_unnamed)) {
        return true;
    }
    http_reply_line(request, MHD_HTTP_FORBIDDEN,
                    "A browser may make this request only from this server's own pages.");
    return false;
}

bool origin_admit_site(struct http_request *request)
{
    /* A page can have its GET sent with no sign of where it is from, so only a tool may go without. */
    return admit_page(request, !is_from_browser(request));
}

bool origin_admit_probe(struct http_request *request)
{
    return admit_page(request, true);
}

bool origin_is_proxied(const struct http_request *request)
{
    static const char *const proxy_headers[] = {"Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"};
    for (size_t i = 0; i < ARRAY_COUNT(proxy_headers); i++) {
        if (http_header(request, proxy_headers[i])) {
            return true;
        }
    }
    /* A bare proxy_pass in nginx adds no such header. But it speaks HTTP/1.0, which no browser does. */
    return request->is_http_1_0;
}

/* A proxy on this machine speaks for others. So does a service mesh, from another address of 127.0.0.0/8. */
static bool is_local(const struct http_request *request)
{
    return !origin_is_proxied(request) &&
           (strcmp(request->address, "127.0.0.1") == 0 || strcmp(request->address, "::1") == 0);
}

/* By their hashes, so that the time tells nothing of the length either. */
static bool same_secret(struct slice a, struct slice b)
{
    uint8_t hashes[2][SHA256_DIGEST_LENGTH];
    ASSERT(SHA256(a.data, a.len, hashes[0]) != NULL && SHA256(b.data, b.len, hashes[1]) != NULL);
    return CRYPTO_memcmp(hashes[0], hashes[1], sizeof hashes[0]) == 0;
}

bool origin_admit_to_tree(const struct config *config, struct http_request *request, struct slice key)
{
    const char *wanted = config->admin.console_key;
    if (is_local(request) || (wanted && same_secret(key, slice_of_text(wanted)))) {
        return true;
    }
    const char *why = wanted == NULL ? "LocalOnly" : key.len > 0 ? "WrongKey" : "KeyRequired";
    http_reply_json(request, MHD_HTTP_FORBIDDEN, to_json_error(why), JSON_COMPACT);
    return false;
}

bool origin_needs_certificate(const struct config *config)
{
    return config->client.port == 0 && strcasecmp(config->tls.client_auth, "need") == 0;
}
