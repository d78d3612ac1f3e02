/* Store URLs. A URL may hold a password, so no message quotes any of it. */
#include "store/driver.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#define REDIS_TLS_SCHEME "rediss:"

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

/* Where a parameter goes, or NULL if this kind of store has none of that name. */
static char **field_of(struct store_address *address, const char *name)
{
    const struct {
        const char *name;
        char **field;
    } fields[] = {
        {address->driver->parameter, address->driver == &store_redis ? &address->key : &address->socket},
        {"durability", &address->durability},
        {"tls", &address->tls},
        {"tls-ca", &address->tls_ca},
        {"tls-cert", &address->tls_cert},
        {"tls-key", &address->tls_key},
    };
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        if (strcmp(name, fields[i].name) == 0) {
            return fields[i].field;
        }
    }
    return NULL;
}

/* Takes one NAME=VALUE. Returns what is wrong with it, or NULL. */
static const char *take_parameter(struct store_address *address, char *value)
{
    char **field = field_of(address, strsep(&value, "="));
    if (!field) {
        return "unknown parameter";
    }
    if (*field || !value || !*value) {
        return "a parameter needs one value";
    }
    for (char *plus = value; (plus = strchr(plus, '+'));) {
        *plus = ' ';
    }
    char *decoded = must(curl_easy_unescape(NULL, value, 0, NULL));
    *field = must(strdup(decoded));
    curl_free(decoded);
    return NULL;
}

/* Returns what is wrong with the URL's query, or NULL. */
static const char *take_parameters(struct store_address *address, CURLU *url)
{
    char *query = NULL;
    (void)curl_url_get(url, CURLUPART_QUERY, &query, 0);
    const char *fault = NULL;
    for (char *rest = query; rest && *rest && !fault;) {
        fault = take_parameter(address, strsep(&rest, "&"));
    }
    curl_free(query);
    if (!fault && address->durability && strcmp(address->durability, "unchecked") != 0) {
        return "durability can only be unchecked";
    }
    return fault;
}

/* Returns what is wrong with what the URL says of TLS, or NULL. */
static const char *settle_tls(struct store_address *address, const char *url)
{
    bool implied = after(url, REDIS_TLS_SCHEME) || address->tls_ca || address->tls_cert || address->tls_key;
    if (!address->tls) {
        address->tls_mode = implied ? TLS_REQUIRED : TLS_UNSAID;
    } else if (strcmp(address->tls, "yes") == 0) {
        address->tls_mode = TLS_REQUIRED;
    } else if (strcmp(address->tls, "no") == 0 && !implied) {
        address->tls_mode = TLS_OFF;
    } else {
        return implied ? "the rest asks for tls=yes" : "tls must be yes or no";
    }
    return NULL;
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
        if (!address->host || !after(strchr(text, ':'), "://")) {
            fault = "no host";
        } else if (strchr(text, '#')) {
            fault = "it has a #";
        } else {
            fault = take_parameters(address, url);
            fault = fault ? fault : settle_tls(address, text);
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
    if (after(url, REDIS_TLS_SCHEME)) {
        address->driver = &store_redis;
        return parse_server(address, url, problem);
    }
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
    free(address->socket);
    free(address->key);
    free(address->durability);
    free(address->tls);
    free(address->tls_ca);
    free(address->tls_cert);
    free(address->tls_key);
}
