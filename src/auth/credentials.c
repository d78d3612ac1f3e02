#include "auth/credentials.h"

#include "base/log.h"
#include "config/tls.h"

/* Unless `needed`, a certificate that would be refused is only logged. `*tls` may be set after a failure. */
static int load_tls(const struct config *config, const struct config_tls *setting, bool needed,
                    struct net_tls **tls, struct error *err)
{
    *tls = config_tls_new(config, setting, err);
    if (*tls == NULL) {
        return err->code;
    }
    int rc = config_tls_check(config, setting, *tls, err);
    if (rc != 0 && !needed) {
        log_error("%s", err->text);
        return 0;
    }
    return rc;
}

/* A file without the server's section may be meant for clients alone, unless SASL is required. */
static int load_realm(const struct config *config, struct sasl_realm **realm, struct error *err)
{
    int rc = sasl_realm_open(config->auth.jaas_file, config->auth.jaas_section, realm, err);
    if (rc != 0 || *realm) {
        return rc;
    }
    (void)error_invalid(err, "%s has no section \"%s\", so no client can log in with SASL",
                        config->auth.jaas_file, config->auth.jaas_section);
    const char *required = config->auth.required_schemes;
    if (required && config_list_has(required, SLICE_LITERAL("sasl"))) {
        return err->code;
    }
    log_warn("%s", err->text);
    return 0;
}

/* A certificate that runs out must not keep a server from the clients of its plain port. */
static int load(const struct config *config, bool strict, struct credentials *credentials, struct error *err)
{
    *credentials = (struct credentials){0};
    if (config->secure_client.port != 0 &&
        load_tls(config, &config->tls, strict || config->client.port == 0, &credentials->client_tls, err)) {
        return err->code;
    }
    if (config->quorum_uses_tls && !config->standalone &&
        load_tls(config, &config->quorum_tls, strict || config->members.count > 1, &credentials->quorum_tls,
                 err)) {
        return err->code;
    }
    if (config->auth.jaas_file && load_realm(config, &credentials->realm, err)) {
        return config_blame(config, &config->auth.jaas_file, err);
    }
    return 0;
}

int credentials_load(const struct config *config, struct credentials *credentials, struct error *err)
{
    return load(config, false, credentials, err);
}

int credentials_check(const struct config *config, struct error *err)
{
    struct credentials credentials;
    int rc = load(config, true, &credentials, err);
    credentials_free(&credentials);
    return rc;
}

static void reload_tls(const struct config *config, const struct config_tls *setting, struct net_tls *tls,
                       const char *whose)
{
    if (tls == NULL) {
        return;
    }
    struct error err;
    struct net_tls *fresh = NULL;
    if (load_tls(config, setting, true, &fresh, &err)) {
        net_tls_free(fresh);
    } else if (net_tls_replace(tls, fresh, &err) == 0) {
        log_info("reloaded the certificates for %s", whose);
        return;
    }
    log_error("kept the old certificates for %s: %s", whose, err.text);
}

void credentials_reload(const struct config *config, struct credentials *credentials)
{
    reload_tls(config, &config->tls, credentials->client_tls, "clients");
    reload_tls(config, &config->quorum_tls, credentials->quorum_tls, "peers");
}

void credentials_free(struct credentials *credentials)
{
    net_tls_free(credentials->client_tls);
    net_tls_free(credentials->quorum_tls);
    sasl_realm_close(credentials->realm);
}
