#include "serve/intent.h"

#include "common.h"

#include <string.h>
#include <strings.h>

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Over plain HTTP a browser sends no Sec- headers, and a page can withhold the Referer. But it cannot change
 * the User-Agent, where every browser says "Gecko". */
static bool is_browsing(struct MHD_Connection *connection)
{
    static const char *const headers[] = {"Sec-Fetch-Site", "Sec-Purpose", "Purpose", "X-Purpose", "X-Moz"};
    static const char *const agents[] = {"Gecko",   "bot",         "spider",  "crawler",
                                         "preview", "externalhit", "WhatsApp"};
    const char *agent = header(connection, MHD_HTTP_HEADER_USER_AGENT);
    const char *accept = header(connection, MHD_HTTP_HEADER_ACCEPT);
    bool browsing = accept && strncmp(accept, "image/", strlen("image/")) == 0;
    for (size_t i = 0; i < ARRAY_COUNT(headers); i++) {
        browsing |= header(connection, headers[i]) != NULL;
    }
    for (size_t i = 0; agent && i < ARRAY_COUNT(agents); i++) {
        browsing |= strcasestr(agent, agents[i]) != NULL;
    }
    return browsing;
}

static bool is_from_other_site(struct MHD_Connection *connection)
{
    const char *site = header(connection, "Sec-Fetch-Site");
    if (site) {
        return strcmp(site, "same-origin") != 0;
    }
    const char *origin = header(connection, MHD_HTTP_HEADER_ORIGIN);
    if (!origin) {
        return false;
    }
    const char *origin_host = strstr(origin, "://");
    const char *host = header(connection, MHD_HTTP_HEADER_HOST);
    return !origin_host || !host || strcasecmp(origin_host + strlen("://"), host) != 0;
}

enum intent intent_of(struct MHD_Connection *connection, const char *method)
{
    /* A browser lets another site add a header only after asking us, and we never agree. */
    if (header(connection, "Idempotency-Key")) {
        return INTENT_MEANT;
    }
    if (strcmp(method, MHD_HTTP_METHOD_GET) == 0) {
        return is_browsing(connection) ? INTENT_BROWSING : INTENT_MEANT;
    }
    return is_from_other_site(connection) ? INTENT_OTHER_SITE : INTENT_MEANT;
}
