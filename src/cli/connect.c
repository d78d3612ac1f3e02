#include "cli/connect.h"

#include "net/secret_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { CONNECT_TIMEOUT_MS_DEFAULT = 10000 };

/* One of the three targets is set. */
struct option {
    const char *name;
    const char **text;
    int32_t *number;
    bool *flag;
};

static enum connect_parse refuse(const struct option *option, const char *why)
{
    (void)fprintf(stderr, "paddock: --%s %s\n", option->name, why);
    return CONNECT_BAD;
}

static enum connect_parse take_value(const struct option *option, const char *value)
{
    if (value == NULL || value[0] == '\0') {
        return refuse(option, "needs a value");
    }
    if (option->text) {
        *option->text = value;
        return CONNECT_TAKEN;
    }
    char *end;
    long long number = strtoll(value, &end, 10);
    if (!isdigit((unsigned char)value[0]) || *end != '\0' || number < 1 || number > INT32_MAX) {
        return refuse(option, "takes a whole number from 1 to 2147483647");
    }
    *option->number = (int32_t)number;
    return CONNECT_TAKEN;
}

enum connect_parse connect_parse_option(struct connect_options *options, int argc, char **argv, int *at)
{
    const struct option known[] = {
        {"server", .text = &options->server},
        {"session-timeout", .number = &options->session_timeout_ms},
        {"connect-timeout", .number = &options->connect_timeout_ms},
        {"max-request-bytes", .number = &options->request_bytes_max},
        {"read-only", .flag = &options->read_only},
        {"auth", .text = &options->auth},
        {"auth-file", .text = &options->auth_file},
        {"tls", .flag = &options->tls},
        {"tls-ca", .text = &options->tls_ca},
        {"tls-cert", .text = &options->tls_cert},
        {"tls-key", .text = &options->tls_key},
    };
    const char *word = argv[*at];
    if (word[0] != '-') {
        return CONNECT_OTHER;
    }
    const char *start = word + (word[1] == '-' ? 2 : 1);
    const char *end = strchrnul(start, '=');
    struct slice name = slice_of(start, (size_t)(end - start));
    if (word[1] != '-' && slice_is(name, "timeout")) { /* as zkCli.sh spells it */
        name = SLICE_LITERAL("session-timeout");
    }
    for (const struct option *option = known; option < known + ARRAY_COUNT(known); option++) {
        if (!slice_is(name, option->name)) {
            continue;
        }
        ++*at;
        if (option->flag) {
            *option->flag = true;
            return *end ? refuse(option, "takes no value") : CONNECT_TAKEN;
        }
        if (*end) {
            return take_value(option, end + 1);
        }
        return take_value(option, *at < argc ? argv[(*at)++] : NULL);
    }
    return CONNECT_OTHER;
}

/* An empty variable counts as unset. */
static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

const char *connect_servers(const struct connect_options *options)
{
    const char *servers = options->server ? options->server : from_environment("PADDOCK_SERVER");
    return servers ? servers : "localhost:2181";
}

int32_t connect_timeout_ms(const struct connect_options *options)
{
    return options->connect_timeout_ms ? options->connect_timeout_ms : CONNECT_TIMEOUT_MS_DEFAULT;
}

/* The first line, without an editor's byte order mark or line ending. NULL with the reason on stderr. */
static char *read_credentials(const char *path)
{
    struct slice contents;
    struct error err;
    if (secret_file_read(path, &contents, &err) != 0) {
        (void)fprintf(stderr, "paddock: --auth-file %s: %s\n", path, err.text);
        return NULL;
    }
    struct slice mark = SLICE_LITERAL("\xef\xbb\xbf");
    char *line =
        must_format("%.*s", SLICE_ARGS(slice_from(contents, slice_starts_with(contents, mark) * mark.len)));
    secret_file_free(contents);
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

static pdk_client *open_client(const struct connect_options *options, const char *digest)
{
    pdk_options wanted = pdk_options_of(connect_servers(options));
    wanted.session_timeout_ms = options->session_timeout_ms;
    wanted.request_bytes_max = (size_t)options->request_bytes_max;
    wanted.read_only = options->read_only;
    wanted.digest = digest;
    wanted.tls = options->tls;
    wanted.tls_ca = options->tls_ca;
    wanted.tls_ca_password = options->tls_ca ? from_environment("PADDOCK_TLS_CA_PASSWORD") : NULL;
    wanted.tls_cert = options->tls_cert;
    wanted.tls_key = options->tls_key;
    wanted.tls_password = options->tls_cert ? from_environment("PADDOCK_TLS_PASSWORD") : NULL;
    pdk_client *client;
    if (pdk_open(&wanted, &client) != PDK_OK ||
        pdk_wait_connected(client, pdk_after_ms(connect_timeout_ms(options))) != PDK_OK) {
        (void)fprintf(stderr, "paddock: %s\n", pdk_error());
        pdk_close(client);
        return NULL;
    }
    return client;
}

pdk_client *connect_client(const struct connect_options *options)
{
    if (options->auth_file == NULL) {
        return open_client(options, options->auth ? options->auth : from_environment("PADDOCK_AUTH"));
    }
    if (options->auth) {
        (void)fprintf(stderr, "paddock: give --auth or --auth-file, not both\n");
        return NULL;
    }
    char *digest = read_credentials(options->auth_file);
    pdk_client *client = digest ? open_client(options, digest) : NULL;
    free(digest);
    return client;
}
