#include "client/settings.h"

#include "base/cut.h"
#include "base/random.h"
#include "client/encode.h"
#include "login/login.h"
#include "net/tls.h"
#include "wire/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { PORT_DEFAULT = 2181, SESSION_TIMEOUT_MS_DEFAULT = 30000 };
#define REPLY_BYTES_DEFAULT_MAX (64 * MIB)

/* From nothing, or ":2181". 0 if it is neither. */
static uint16_t parse_port(const char *text)
{
    if (*text == '\0') {
        return PORT_DEFAULT;
    }
    uint64_t port;
    return text[0] == ':' && slice_parse_decimal(slice_of_text(text + 1), UINT16_MAX, &port) ? (uint16_t)port
                                                                                             : 0;
}

static pdk_status parse_server(struct server *server, struct slice entry)
{
    char text[HOST_BYTES_MAX];
    if (entry.len >= sizeof text) {
        return client_fail(PDK_INVALID, "a server's name is longer than %zu bytes", sizeof text - 1);
    }
    (void)snprintf(text, sizeof text, "%.*s", SLICE_ARGS(entry));
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    size_t host_len = strcspn(host, bracketed ? "]" : ": \t");
    bool has_host = host_len > 0 && (!bracketed || host[host_len] == ']');
    server->port = has_host ? parse_port(host + host_len + bracketed) : 0;
    if (server->port == 0) {
        return client_fail(PDK_INVALID, "server \"%s\" is not host, host:port or [IPv6]:port", text);
    }
    memcpy(server->host, host, host_len);
    (void)snprintf(server->name, sizeof server->name, bracketed ? "[%.*s]:%u" : "%.*s:%u", (int)host_len,
                   host, server->port);
    return PDK_OK;
}

static pdk_status parse_servers(struct settings *settings, struct slice list, uint64_t *random)
{
    size_t count = 0;
    for (struct slice rest = list; rest.len > 0;) {
        count += slice_trim(slice_cut(&rest, ',')).len > 0;
    }
    if (count == 0 || count > SERVERS_MAX) {
        return client_fail(PDK_INVALID, "the connect string must name from 1 to %d servers", SERVERS_MAX);
    }
    settings->servers = calloc(count, sizeof *settings->servers);
    if (settings->servers == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    while (list.len > 0) {
        struct slice entry = slice_trim(slice_cut(&list, ','));
        struct server server = {0};
        if (entry.len == 0) {
            continue;
        }
        if (parse_server(&server, entry) != PDK_OK) {
            return PDK_INVALID;
        }
        size_t place = random_below(random, settings->server_count + 1);
        settings->servers[settings->server_count++] = settings->servers[place];
        settings->servers[place] = server;
    }
    return PDK_OK;
}

static pdk_status parse_connect_string(struct settings *settings, const char *text, uint64_t *random)
{
    if (strstr(text, "://")) {
        return client_fail(PDK_INVALID, "the connect string is host:port,...[/chroot], not a URL");
    }
    size_t list_len = strcspn(text, "/");
    struct slice chroot = slice_trim(slice_of_text(text + list_len));
    settings->chroot = strndup((const char *)chroot.data, chroot.len > 1 ? chroot.len : 0);
    if (settings->chroot == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    if (chroot.len > 1 && client_check_path("chroot", settings->chroot) != PDK_OK) {
        return PDK_INVALID;
    }
    return parse_servers(settings, slice_of(text, list_len), random);
}

static pdk_status read_tls(struct settings *settings, const pdk_options *options)
{
    if (!options->tls && !options->tls_ca && !options->tls_ca_password && !options->tls_cert &&
        !options->tls_key && !options->tls_password) {
        return PDK_OK;
    }
    struct net_tls_options wanted = {.key_store = {options->tls_cert, options->tls_password, NULL},
                                     .key_location = options->tls_key,
                                     .trust_store = {options->tls_ca, options->tls_ca_password, NULL}};
    if (options->tls_key && !options->tls_cert) {
        return client_fail(PDK_INVALID, "a TLS key needs its certificate");
    }
    struct error err;
    settings->tls = net_tls_new(&wanted, NULL, &err);
    return settings->tls ? PDK_OK
                         : client_fail(err.code == ENOMEM ? PDK_NO_MEMORY : PDK_INVALID, "%s", err.text);
}

static int make_login(const pdk_options *options, struct login **login, struct error *err)
{
    bool with_password = options->sasl_user || options->sasl_password;
    bool with_file = options->jaas_file || options->jaas_section;
    bool with_kerberos = options->kerberos || options->kerberos_principal || options->kerberos_keytab;
    if (with_password + with_file + with_kerberos > 1) {
        return error_invalid(err, "a SASL login is by password, by a JAAS file or by Kerberos: choose one");
    }
    if (with_password) {
        return login_with_password(options->sasl_user, options->sasl_password, login, err);
    }
    if (with_kerberos) {
        struct kerberos_identity identity = {.principal = options->kerberos_principal,
                                             .keytab = options->kerberos_keytab,
                                             .use_keytab = options->kerberos_keytab != NULL,
                                             .use_ticket_cache = options->kerberos_keytab == NULL};
        return login_with_kerberos(&identity, login, err);
    }
    if (options->jaas_file == NULL) {
        return with_file || options->server_principal
                   ? error_invalid(err, "a JAAS section or a server's principal needs a login to go with it")
                   : 0;
    }
    struct jaas_source source = {options->jaas_file, options->jaas_section ? options->jaas_section : "Client",
                                 SLICE_NULL};
    int rc = login_from_jaas(&source, login, err);
    return rc || *login ? rc : jaas_lacks_section(&source, err);
}

static pdk_status read_login(struct settings *settings, const pdk_options *options)
{
    struct error err;
    int rc = make_login(options, &settings->login, &err);
    if (rc == 0 && options->server_principal) {
        rc = login_set_server(settings->login, options->server_principal, false, &err);
    }
    return rc == 0 ? PDK_OK : client_fail(rc == ENOMEM ? PDK_NO_MEMORY : PDK_INVALID, "%s", err.text);
}

pdk_status client_settings_widen(const pdk_options *given, pdk_options *options)
{
    const size_t first_release_bytes = offsetof(pdk_options, sasl_user);
    size_t known_bytes = given && given->size == first_release_bytes ? first_release_bytes : sizeof *options;
    *options = (pdk_options){0};
    if (client_check_size(given, known_bytes, "pdk_options") != PDK_OK || given == NULL) {
        return PDK_INVALID;
    }
    memcpy(options, given, known_bytes);
    return PDK_OK;
}

pdk_status client_settings_read(struct settings *settings, const pdk_options *options, uint64_t *random)
{
    if (options->session_timeout_ms < 0) {
        return client_fail(PDK_INVALID, "the session timeout is negative");
    }
    if (options->digest && strchr(options->digest, ':') == NULL) {
        return client_fail(PDK_INVALID, "digest credentials must be user:password");
    }
    settings->session_timeout_ms =
        options->session_timeout_ms ? options->session_timeout_ms : SESSION_TIMEOUT_MS_DEFAULT;
    settings->read_only = options->read_only;
    settings->has_certificate = options->tls_cert != NULL;
    settings->request_bytes_max = options->request_bytes_max ? MIN(options->request_bytes_max, INT32_MAX)
                                                             : WIRE_FRAME_BYTES_DEFAULT_MAX;
    settings->reply_bytes_max = options->reply_bytes_max ? options->reply_bytes_max : REPLY_BYTES_DEFAULT_MAX;
    settings->acl.fallible = true;
    pdk_status status = PDK_OK;
    if (options->acl) {
        status = client_encode_acl(&settings->acl, options->acl, options->acl_count);
    } else {
        buf_put_slice(&settings->acl, ACL_PLACEHOLDER);
    }
    if (status == PDK_OK && settings->acl.failed) {
        status = client_fail(PDK_NO_MEMORY, "out of memory");
    }
    if (status == PDK_OK) {
        status = parse_connect_string(settings, options->servers ? options->servers : "", random);
    }
    if (status == PDK_OK) {
        status = read_login(settings, options);
    }
    return status == PDK_OK ? read_tls(settings, options) : status;
}

void client_settings_free(struct settings *settings)
{
    net_tls_free(settings->tls);
    login_free(settings->login);
    buf_free(&settings->acl);
    free(settings->chroot);
    free(settings->servers);
}
