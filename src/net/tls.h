/* TLS keys, trust and settings, for both accepting and connecting. Reading them blocks on the files. */
#pragma once

#include "base/error.h"

#include <errno.h>

struct net_tls;

struct net_tls_store {
    const char *location; /* NULL for none */
    const char *password; /* NULL if it needs none */
    const char *type;     /* NULL, PEM, PKCS12, JKS or JCEKS. The contents decide: a .jks is often PKCS12. */
};

enum net_tls_client_auth { NET_TLS_CLIENT_AUTH_NEED, NET_TLS_CLIENT_AUTH_WANT, NET_TLS_CLIENT_AUTH_NONE };

/* How the other side's chain is checked. With OCSP, the revocation list is the fallback. */
enum net_tls_revocation { NET_TLS_REVOCATION_NONE, NET_TLS_REVOCATION_CRL, NET_TLS_REVOCATION_OCSP };

/* Zeroed fields are ZooKeeper's defaults. Nothing here is kept. */
struct net_tls_options {
    /* Our private key and its certificate chain, in one file. Accepting needs it. */
    struct net_tls_store key_store;
    /* With a PEM key store that holds only certificates: the PEM file of the key. Otherwise NULL. */
    const char *key_location;
    /* All of a PEM file is trusted; of a PKCS12 or JKS file, what keytool marked. Without a store, the
     * system's authorities vouch for servers, and nobody vouches for clients. */
    struct net_tls_store trust_store;
    enum net_tls_client_auth client_auth; /* when accepting */
    bool skip_host_verification;          /* when connecting */
    bool verify_client_address;           /* when accepting: a client's certificate must name its address */
    /* This fetches on libuv's threads, and the process must ignore SIGPIPE. */
    enum net_tls_revocation revocation;
    /* Comma lists in Java's spelling, or NULL: "TLSv1.2,TLSv1.3", "TLS_AES_128_GCM_SHA256". Versions before
     * 1.2, and suites that OpenSSL lacks, are passed over so long as something is left. */
    const char *protocols;
    const char *cipher_suites;
};

enum net_tls_option { NET_TLS_KEY_STORE, NET_TLS_TRUST_STORE, NET_TLS_PROTOCOLS, NET_TLS_CIPHER_SUITES };

/* The codes of failures that a store's password or type is at fault for, and not its file. */
#define NET_TLS_BAD_PASSWORD EKEYREJECTED
#define NET_TLS_BAD_TYPE EMEDIUMTYPE

/* NULL on failure. Then `*at_fault`, unless that is NULL, is the option to blame. */
struct net_tls *net_tls_new(const struct net_tls_options *options, enum net_tls_option *at_fault,
                            struct error *err);
/* Makes `tls` what `fresh` is, for streams made from now on; those that exist go on undisturbed. It frees
 * `fresh`. On failure `tls` stays as it was. No other thread may be using `tls`. */
int net_tls_replace(struct net_tls *tls, struct net_tls *fresh, struct error *err);
/* Takes NULL. Streams may outlive it, listeners may not. */
void net_tls_free(struct net_tls *tls);
