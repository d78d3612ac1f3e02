#include "net/tls.h"

#include "net/keystore.h"
#include "net/revocation.h"
#include "net/tls_session.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* For TLS 1.2: forward secrecy, as with ZooKeeper's defaults. */
#define DEFAULT_SUITES "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES"

enum {
    /* Naming our authorities helps clients pick a certificate, but a long list overflows Java's handshake. */
    ANNOUNCED_AUTHORITIES_MAX = 64,
    NAME_BYTES_MAX = 96,
};

struct versions {
    bool tls_1_2, tls_1_3;
};

static bool is_set(const char *option)
{
    return option && *option;
}

/* Copies the next item of a comma list and advances past it. False at the end. */
static bool next_name(const char **list, char name[static NAME_BYTES_MAX])
{
    *list += strspn(*list, ", \t");
    size_t length = strcspn(*list, ", \t");
    (void)snprintf(name, NAME_BYTES_MAX, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

static int parse_protocols(const char *protocols, struct versions *versions, struct error *err)
{
    *versions = (struct versions){0};
    char name[NAME_BYTES_MAX];
    for (const char *rest = protocols; next_name(&rest, name);) {
        if (strcasecmp(name, "TLSv1.2") == 0) {
            versions->tls_1_2 = true;
        } else if (strcasecmp(name, "TLSv1.3") == 0) {
            versions->tls_1_3 = true;
        } else if (strcasecmp(name, "TLSv1.1") != 0 && strcasecmp(name, "TLSv1") != 0 &&
                   strncasecmp(name, "SSLv", strlen("SSLv")) != 0) {
            return error_invalid(err, "%s is not a protocol: use TLSv1.2 or TLSv1.3", name);
        }
    }
    if (!versions->tls_1_2 && !versions->tls_1_3) {
        return error_invalid(err, "the protocols %s are too old: use TLSv1.2 or TLSv1.3", protocols);
    }
    return 0;
}

/* Java has one list for both versions, and a version with no suite in it is off. OpenSSL has one each. */
static int choose_suites(SSL_CTX *context, const char *suites, struct versions *versions, struct error *err)
{
    struct buf old = {.fallible = true};
    struct buf new = {.fallible = true};
    buf_printf(&old, "!aNULL:!eNULL");
    char name[NAME_BYTES_MAX];
    for (const char *rest = suites; next_name(&rest, name);) {
        const char *ours = OPENSSL_cipher_name(name);
        if (strcmp(ours, "(NONE)") != 0 && strstr(name, "_SCSV") == NULL) {
            struct buf *list = strstr(name, "_WITH_") ? &old : &new;
            buf_printf(list, "%s%s", list->len ? ":" : "", ours);
        }
    }
    int code = old.failed || new.failed ? error_set(err, ENOMEM, "cipher suites") : 0;
    if (code == 0) {
        versions->tls_1_2 &= SSL_CTX_set_cipher_list(context, (const char *)old.data) == 1;
        versions->tls_1_3 &= new.len > 0 && SSL_CTX_set_ciphersuites(context, (const char *)new.data) == 1;
        if (!versions->tls_1_2 && !versions->tls_1_3) {
            code = error_invalid(
                err, "none of these cipher suites can be used with the enabled protocols: %s", suites);
        }
    }
    buf_free(&old);
    buf_free(&new);
    return code;
}

static int choose_algorithms(SSL_CTX *context, const struct net_tls_options *options,
                             enum net_tls_option *at_fault, struct error *err)
{
    struct versions versions = {true, true};
    if (is_set(options->protocols) && parse_protocols(options->protocols, &versions, err) != 0) {
        *at_fault = NET_TLS_PROTOCOLS;
        return err->code;
    }
    if (!SSL_CTX_set_cipher_list(context, DEFAULT_SUITES)) {
        return error_invalid(err, "cipher suites: %s", openssl_failure());
    }
    if (is_set(options->cipher_suites) &&
        choose_suites(context, options->cipher_suites, &versions, err) != 0) {
        *at_fault = NET_TLS_CIPHER_SUITES;
        return err->code;
    }
    SSL_CTX_set_min_proto_version(context, versions.tls_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(context, versions.tls_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
    return 0;
}

/* Removes and returns the certificate that `key` belongs to, or NULL. */
static X509 *take_own(STACK_OF(X509) * certificates, const EVP_PKEY *key)
{
    for (int i = 0; i < sk_X509_num(certificates); i++) {
        if (X509_check_private_key(sk_X509_value(certificates, i), key)) {
            return sk_X509_delete(certificates, i);
        }
    }
    return NULL;
}

static X509 *take_issuer(STACK_OF(X509) * certificates, X509 *subject)
{
    for (int i = 0; i < sk_X509_num(certificates) && X509_self_signed(subject, 0) != 1; i++) {
        if (X509_check_issued(sk_X509_value(certificates, i), subject) == X509_V_OK) {
            return sk_X509_delete(certificates, i);
        }
    }
    return NULL;
}

/* A store may hold its certificates in any order, and others besides. Only the chain is sent, in order. */
static int present(SSL_CTX *context, STACK_OF(X509) * certificates, EVP_PKEY *key, struct error *err)
{
    X509 *link = take_own(certificates, key);
    if (link == NULL) {
        return error_invalid(err, "none of its certificates belongs to the private key");
    }
    ERR_clear_error();
    bool usable = SSL_CTX_use_cert_and_key(context, link, key, NULL, 1);
    while (link) {
        X509 *issuer = take_issuer(certificates, link);
        usable = usable && (issuer == NULL || SSL_CTX_add1_chain_cert(context, issuer));
        X509_free(link);
        link = issuer;
    }
    return usable ? 0 : error_invalid(err, "its certificate cannot be used: %s", openssl_failure());
}

static int load_identity(SSL_CTX *context, const struct net_tls_options *options, struct error *err)
{
    const struct net_tls_store *store = &options->key_store;
    const struct net_tls_store key_file = {.location = options->key_location, .password = store->password};
    bool key_apart = is_set(key_file.location);
    STACK_OF(X509) *certificates = NULL;
    EVP_PKEY *key = NULL;
    struct keystore_wanted wanted = {.certificates = &certificates, .key = key_apart ? NULL : &key};
    int code = 0;
    if (key_apart && keystore_read(&key_file, (struct keystore_wanted){.key = &key}, err) != 0) {
        code = error_wrap(err, "key file %s", key_file.location);
    } else if (keystore_read(store, wanted, err) != 0 || present(context, certificates, key, err) != 0) {
        code = error_wrap(err, "key store %s", store->location);
    }
    sk_X509_pop_free(certificates, X509_free);
    EVP_PKEY_free(key);
    return code;
}

static int load_trust(SSL_CTX *context, const struct net_tls_store *store, struct error *err)
{
    if (!is_set(store->location)) {
        return SSL_CTX_set_default_verify_paths(context)
                   ? 0
                   : error_invalid(err, "the system's authorities: %s", openssl_failure());
    }
    STACK_OF(X509) *certificates = NULL;
    int code = keystore_read(store, (struct keystore_wanted){&certificates, .only_trusted = true}, err);
    int count = sk_X509_num(certificates);
    for (int i = 0; i < count && code == 0; i++) {
        X509 *certificate = sk_X509_value(certificates, i);
        if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate) ||
            (count <= ANNOUNCED_AUTHORITIES_MAX && !SSL_CTX_add_client_CA(context, certificate))) {
            code = error_set(err, ENOMEM, "read");
        }
    }
    sk_X509_pop_free(certificates, X509_free);
    /* As in Java, what is in the store is trusted whether or not it is a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return code ? error_wrap(err, "trust store %s", store->location) : 0;
}

static int configure(SSL_CTX *context, const struct net_tls_options *options, enum net_tls_option *at_fault,
                     struct error *err)
{
    /* Resumption would save little, as connections live long, and would let a client skip reloaded trust. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_dh_auto(context, 1);
    if (is_set(options->key_location) && !is_set(options->key_store.location)) {
        return error_invalid(err, "key file %s: no certificate is given with it", options->key_location);
    }
    if (choose_algorithms(context, options, at_fault, err) != 0) {
        return err->code;
    }
    if (is_set(options->key_store.location) && load_identity(context, options, err) != 0) {
        return err->code;
    }
    if (load_trust(context, &options->trust_store, err) != 0) {
        *at_fault = NET_TLS_TRUST_STORE;
        return err->code;
    }
    return 0;
}

/* Anyone can get a certificate from the system's authorities, so they never vouch for a client. */
static void decide_accepting(struct net_tls *tls, const struct net_tls_options *options)
{
    bool needed = options->client_auth == NET_TLS_CLIENT_AUTH_NEED;
    if (!is_set(options->key_store.location)) {
        tls->cannot_accept = "TLS needs a key store";
    } else if (!is_set(options->trust_store.location)) {
        tls->cannot_accept = needed ? "TLS needs a trust store to check the certificates of clients" : NULL;
    } else if (options->client_auth != NET_TLS_CLIENT_AUTH_NONE) {
        tls->accept_verify_mode = SSL_VERIFY_PEER | (needed ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0);
    }
}

struct net_tls *net_tls_new(const struct net_tls_options *options, enum net_tls_option *at_fault,
                            struct error *err)
{
    enum net_tls_option fault = NET_TLS_KEY_STORE; /* unless `configure` finds another */
    struct net_tls *tls = calloc(1, sizeof *tls);
    int code = tls ? 0 : error_set(err, ENOMEM, "TLS");
    if (tls) {
        tls->verify_host = !options->skip_host_verification;
        tls->verify_client_address = options->verify_client_address;
        decide_accepting(tls, options);
        ERR_clear_error();
        tls->context = SSL_CTX_new(TLS_method());
        code = tls->context ? configure(tls->context, options, &fault, err)
                            : error_invalid(err, "TLS: %s", openssl_failure());
        ERR_clear_error();
        if (code == 0 && options->revocation != NET_TLS_REVOCATION_NONE) {
            tls->revocation = revocation_new(options->revocation == NET_TLS_REVOCATION_OCSP);
            code = tls->revocation ? 0 : error_set(err, ENOMEM, "TLS");
        }
    }
    if (code == 0) {
        return tls;
    }
    if (at_fault) {
        *at_fault = fault;
    }
    net_tls_free(tls);
    return NULL;
}

int net_tls_replace(struct net_tls *tls, struct net_tls *fresh, struct error *err)
{
    int code = tls->listening && fresh->cannot_accept ? error_invalid(err, "%s", fresh->cannot_accept) : 0;
    if (code == 0) {
        struct net_tls old = *tls;
        *tls = *fresh;
        tls->listening = old.listening;
        *fresh = old;
    }
    net_tls_free(fresh); /* Each stream holds its own reference to the context that it began with. */
    return code;
}

void net_tls_free(struct net_tls *tls)
{
    if (tls) {
        SSL_CTX_free(tls->context);
        revocation_release(tls->revocation);
        free(tls);
    }
}
