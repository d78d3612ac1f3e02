/* The options that every client command shares, and connecting with them. arguments.c reads them. */
#pragma once

#include <paddock/client.h>

/* For a command's help text. */
#define CONNECT_HELP                                                                                         \
    "Connection options (with one dash or two):\n"                                                           \
    "  --server HOSTS            host:port,...[/chroot]; or PADDOCK_SERVER; default localhost:2181\n"        \
    "  --session-timeout MS      the session timeout to ask for; default 30000\n"                            \
    "  --connect-timeout MS      how long to wait for a server; default 10000\n"                             \
    "  --max-request-bytes N     the servers' jute.maxbuffer; default 1048575\n"                             \
    "  --read-only               accept a read-only server\n"                                                \
    "  --auth USER:PASSWORD      digest credentials; or PADDOCK_AUTH\n"                                      \
    "  --auth-file FILE          the same, from the first line of FILE\n" CONNECT_SASL_HELP CONNECT_TLS_HELP
#define CONNECT_SASL_HELP                                                                                    \
    "  --jaas FILE               log in with SASL, by its Client section; or PADDOCK_JAAS, or Java's "       \
    "flags\n"                                                                                                \
    "  --kerberos                log in with the ticket that kinit got\n"                                    \
    "  --server-principal NAME   the servers' Kerberos principal; default zookeeper/_HOST\n"
#define CONNECT_TLS_HELP                                                                                     \
    "  --tls                     use TLS and trust the system's authorities\n"                               \
    "  --tls-ca FILE             use TLS and trust these, PEM, PKCS12 or JKS (PADDOCK_TLS_CA_PASSWORD)\n"    \
    "  --tls-cert FILE           the client's certificate, PEM, PKCS12 or JKS (PADDOCK_TLS_PASSWORD)\n"      \
    "  --tls-key FILE            its PEM key, if that is not in the same file\n"

/* A zeroed one is ready. The texts point into argv. */
struct connect_options {
    const char *server, *auth, *auth_file, *jaas, *server_principal, *tls_ca, *tls_cert, *tls_key;
    int32_t session_timeout_ms, connect_timeout_ms, request_bytes_max;
    bool read_only, kerberos, tls;
    bool manages; /* no option: it is for an operator's command, which a drained server admits */
};

/* The option, or else the environment, or else the default. */
const char *connect_servers(const struct connect_options *options);
/* The option, or else the default. */
int32_t connect_timeout_ms(const struct connect_options *options);

/* All but the login. Its texts point into `options` and the environment. */
pdk_options connect_library_options(const struct connect_options *options);

/* A connected client for the caller to close, or NULL with the reason on stderr. */
pdk_client *connect_client(const struct connect_options *options);
