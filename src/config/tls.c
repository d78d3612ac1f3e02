#include "config/tls.h"

#include "base/log.h"
#include "config/record.h"
#include "net/own_certificate.h"

#include <stdlib.h>

#define BYTE_ORDER_MARK SLICE_LITERAL("\xef\xbb\xbf")

/* As in ZooKeeper, a password file wins over a password. Its line end is no part of it, nor is
 * an editor's byte order mark. */
static int load_store(const struct config *config, const struct config_key_store *store, struct buf *password,
                      struct net_tls_store *out, struct error *err)
{
    *out =
        (struct net_tls_store){.location = store->location, .password = store->password, .type = store->type};
    if (!store->password_path) {
        return 0;
    }
    if (config_read_file(NULL, store->password_path, password, err)) {
        return config_blame(config, &store->password_path, err);
    }
    buf_put_u8(password, '\0');
    char *text = (char *)password->data;
    text += slice_starts_with(buf_slice(password), BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.len : 0;
    text[strcspn(text, "\r\n")] = '\0';
    out->password = text;
    return 0;
}

static struct net_tls_options options_for(const struct config *config, enum tls_use use)
{
    const struct config_tls *tls = config_tls_keys(config, use);
    struct net_tls_options options = {.protocols = tls->protocols, .cipher_suites = tls->cipher_suites};
    options.revocation = tls->ocsp  ? NET_TLS_REVOCATION_OCSP
                         : tls->crl ? NET_TLS_REVOCATION_CRL
                                    : NET_TLS_REVOCATION_NONE;
    if (use == TLS_FOR_ADMIN) {
        /* As in ZooKeeper, its callers' certificates need name no host. */
        options.client_auth =
            config->admin.needs_certificate ? NET_TLS_CLIENT_AUTH_NEED : NET_TLS_CLIENT_AUTH_NONE;
        return options;
    }
    options.client_auth = strcmp(tls->client_auth, "need") == 0   ? NET_TLS_CLIENT_AUTH_NEED
                          : strcmp(tls->client_auth, "want") == 0 ? NET_TLS_CLIENT_AUTH_WANT
                                                                  : NET_TLS_CLIENT_AUTH_NONE;
    options.skip_host_verification = !tls->verify_host;
    /* Which host a server's certificate must name is known only from its greeting. */
    options.verify_client_address = use == TLS_FOR_CLIENTS && tls->verify_client_host;
    return options;
}

/* A password that is not set has no line to name. */
static const void *setting_at_fault(const struct config_tls *tls, enum net_tls_option option, int code)
{
    if (option == NET_TLS_PROTOCOLS || option == NET_TLS_CIPHER_SUITES) {
        return option == NET_TLS_PROTOCOLS ? &tls->protocols : &tls->cipher_suites;
    }
    const struct config_key_store *store =
        option == NET_TLS_TRUST_STORE ? &tls->trust_store : &tls->key_store;
    if (code == NET_TLS_BAD_PASSWORD && (store->password_path || store->password)) {
        return store->password_path ? &store->password_path : &store->password;
    }
    return code == NET_TLS_BAD_TYPE ? &store->type : &store->location;
}

struct net_tls *config_tls_new(const struct config *config, enum tls_use use, struct error *err)
{
    const struct config_tls *tls = config_tls_keys(config, use);
    struct net_tls_options options = options_for(config, use);
    struct buf key_password = {0};
    struct buf trust_password = {0};
    struct net_tls *context = NULL;
    if (load_store(config, &tls->key_store, &key_password, &options.key_store, err) == 0 &&
        load_store(config, &tls->trust_store, &trust_password, &options.trust_store, err) == 0) {
        enum net_tls_option option;
        context = net_tls_new(&options, &option, err);
        if (!context) {
            (void)config_blame(config, setting_at_fault(tls, option, err->code), err);
        }
    }
    buf_free(&key_password);
    buf_free(&trust_password);
    return context;
}

static int check_host(const struct config *config, const struct net_tls *context, struct error *err)
{
    const char *host = members_find(&config->members, config->myid)->host;
    if (!config->quorum_tls.verify_host || own_certificate_names(context, host)) {
        return 0;
    }
    const void *store = &config->quorum_tls.key_store.location;
    char *names = own_certificate_hosts(context);
    int rc = 0;
    if (member_host_is_wildcard(host)) {
        log_warn(
            "%s: this server's line has no host to check its certificate against. The other servers' lines "
            "for it must have one of: %s",
            config_origin_of(config, store)->where, names);
    } else {
        rc = CONFIG_REJECT(
            config, store, err,
            "the other servers would refuse this certificate: it names %.300s, and not %s, the host in "
            "this server's line. Get one that does, or set ssl.quorum.hostnameVerification=false on "
            "every server, which skips the check as ZooKeeper 3.9 does by default",
            names, host);
    }
    free(names);
    return rc;
}

int config_tls_check(const struct config *config, enum tls_use use, const struct net_tls *context,
                     struct error *err)
{
    const struct config_tls *tls = config_tls_keys(config, use);
    bool for_peers = use == TLS_FOR_PEERS;
    int rc = own_certificate_check(context, for_peers, err);
    if (rc != 0) {
        const struct config_key_store *store =
            rc == OWN_CERTIFICATE_UNTRUSTED ? &tls->trust_store : &tls->key_store;
        return config_blame(config, &store->location, err);
    }
    return for_peers ? check_host(config, context, err) : 0;
}
