/* Store URLs. A URL may hold a password, so no message quotes any of it. */
#include "store/driver.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

static const struct store_driver *const drivers[] = {&store_sqlite, &store_mysql, &store_redis};

/* What follows `prefix`, or NULL if `text` does not start with it. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A decoded copy of what follows `prefix` in that part of the URL, or NULL if there is nothing. */
static char *copy_part(CURLU *url, CURLUPart part, const char *prefix)
{
    char *text = NULL;
    (void)curl_url_get(url, part, &text, CURLU_URLDECODE);
    const char *rest = text ? after(text, prefix) : NULL;
    char *copy = rest && *rest ? must(strdup(rest)) : NULL;
    curl_free(text);
    return copy;
}

/* True if the URL has more than the address took from it. */
static bool has_surplus(CURLU *url, const struct store_address *address)
{
    char *query = NULL;
    char *fragment = NULL;
    (void)curl_url_get(url, CURLUPART_QUERY, &query, 0);
    (void)curl_url_get(url, CURLUPART_FRAGMENT, &fragment, 0);
    bool surplus = fragment || (query && (!address->parameter || strchr(query, '&')));
    curl_free(query);
    curl_free(fragment);
    return surplus;
}

static void take_parts(struct store_address *address, CURLU *url)
{
    address->host = copy_part(url, CURLUPART_HOST, "[");
    if (address->host) {
        address->host[strcspn(address->host, "]")] = '\0';
    } else {
        address->host = copy_part(url, CURLUPART_HOST, "");
    }
    address->user = copy_part(url, CURLUPART_USER, "");
    address->password = copy_part(url, CURLUPART_PASSWORD, "");
    address->database = copy_part(url, CURLUPART_PATH, "/");
    address->parameter = copy_part(url, CURLUPART_QUERY, address->driver->parameter);
    char *port = copy_part(url, CURLUPART_PORT, "");
    address->port = port ? (int)strtol(port, NULL, 10) : address->driver->port;
    free(port);
}

static bool parse_server(struct store_address *address, const char *text, struct problem *problem)
{
    CURLU *url = must(curl_url());
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    const char *fault = code == CURLUE_OK ? NULL : curl_url_strerror(code);
    if (!fault) {
        take_parts(address, url);
        if (!address->host || !after(text + strlen(address->driver->scheme), "//")) {
            fault = "no host";
        } else if (has_surplus(url, address)) {
            fault = "unknown parameter";
        }
    }
    curl_url_cleanup(url);
    return !fault ||
           problem_set(
               problem,
               "bad store URL (%s): write %s, with @ / ? # %% in a password as %%40 %%2F %%3F %%23 %%25",
               fault, address->driver->usage);
}

bool store_address_parse(struct store_address *address, const char *url, struct problem *problem)
{
    for (size_t i = 0; i < ARRAY_COUNT(drivers); i++) {
        const char *rest = after(url, drivers[i]->scheme);
        if (!rest) {
            continue;
        }
        address->driver = drivers[i];
        if (drivers[i]->port != 0) {
            return parse_server(address, url, problem);
        }
        address->database = must(strdup(rest));
        return *rest || problem_set(problem, "bad store URL (no file): write %s", drivers[i]->usage);
    }
    return problem_set(problem, "bad store URL: write %s, %s or %s", store_sqlite.usage, store_mysql.usage,
                       store_redis.usage);
}

void store_address_free(struct store_address *address)
{
    free(address->host);
    free(address->user);
    free(address->password);
    free(address->database);
    free(address->parameter);
}
