#include "cmdline/connect.h"

#include "client/extend.h"
#include "cmdline/output.h"
#include "cmdline/sasl_login.h"
#include "cmdline/system.h"
#include "cmdline/text.h"
#include "net/secret_file.h"

#include <stdlib.h>

enum { CONNECT_TIMEOUT_MS_DEFAULT = 10000 };

const char *connect_servers(const struct connect_options *options)
{
    const char *servers = options->server ? options->server : environment_value("PADDOCK_SERVER");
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
        output_complain("--auth-file %s: %s", path, err.text);
        return NULL;
    }
    char *line = must_format("%.*s", SLICE_ARGS(text_without_mark(contents)));
    secret_file_free(contents);
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

pdk_options connect_library_options(const struct connect_options *options)
{
    pdk_options wanted = pdk_options_of(connect_servers(options));
    wanted.session_timeout_ms = options->session_timeout_ms;
    wanted.request_bytes_max = (size_t)options->request_bytes_max;
    wanted.read_only = options->read_only;
    wanted.tls = options->tls;
    wanted.tls_ca = options->tls_ca;
    wanted.tls_ca_password = options->tls_ca ? environment_value("PADDOCK_TLS_CA_PASSWORD") : NULL;
    wanted.tls_cert = options->tls_cert;
    wanted.tls_key = options->tls_key;
    wanted.tls_password = options->tls_cert ? environment_value("PADDOCK_TLS_PASSWORD") : NULL;
    return wanted;
}

static pdk_client *open_client(const struct connect_options *options, const char *digest)
{
    pdk_options wanted = connect_library_options(options);
    wanted.digest = digest;
    struct login *login;
    if (!sasl_login_choose(options, &login)) {
        return NULL;
    }
    pdk_client *client;
    if (client_open_as(&wanted, login, options->manages, &client) != PDK_OK ||
        pdk_wait_connected(client, pdk_after_ms(connect_timeout_ms(options))) != PDK_OK) {
        output_complain("%s", pdk_error());
        pdk_close(client);
        return NULL;
    }
    return client;
}

pdk_client *connect_client(const struct connect_options *options)
{
    if (options->auth_file == NULL) {
        return open_client(options, options->auth ? options->auth : environment_value("PADDOCK_AUTH"));
    }
    if (options->auth) {
        output_complain("give --auth or --auth-file, not both");
        return NULL;
    }
    char *digest = read_credentials(options->auth_file);
    pdk_client *client = digest ? open_client(options, digest) : NULL;
    free(digest);
    return client;
}
