/* Which ports have TLS, and whether their keys are complete. */
#include "config/record.h"

#include "base/log.h"

const struct config_tls *config_tls_keys(const struct config *config, enum tls_use use)
{
    return use == TLS_FOR_CLIENTS   ? &config->tls
           : use == TLS_FOR_METRICS ? &config->metrics_tls
                                    : &config->quorum_tls;
}

/* `user` is the setting that calls for TLS. ZooKeeper would make do with Java's own authorities, from which
 * anyone can get a certificate. */
static int check_stores(const struct config *config, const struct config_tls *tls, const void *user,
                        bool needs_trust, struct error *err)
{
    if (!tls->key_store.location) {
        return CONFIG_REJECT(config, user, err, "it needs %s",
                             setting_key_of(config, &tls->key_store.location));
    }
    if (!tls->trust_store.location && needs_trust) {
        return CONFIG_REJECT(config, user, err, "checking the other side's certificate needs %s",
                             setting_key_of(config, &tls->trust_store.location));
    }
    return 0;
}

/* ZooKeeper starts like this too, and such a port admits plain text in any case. */
static void drop_unification_without_key(const struct config *config, const struct config_tls *tls,
                                         bool *unified)
{
    if (*unified && !tls->key_store.location) {
        log_warn("%s: %s has no effect without %s", config_origin_of(config, unified)->where,
                 setting_key_of(config, unified), setting_key_of(config, &tls->key_store.location));
        *unified = false;
    }
}

static int settle_clients(struct config *config, struct error *err)
{
    struct config_tls *tls = &config->tls;
    tls->verify_client_host = tls->verify_client_host && tls->verify_host;
    drop_unification_without_key(config, tls, &config->client_unified);
    const void *user =
        config->secure_client.port ? (const void *)&config->secure_client.port : &config->client_unified;
    return config_uses_tls(config, TLS_FOR_CLIENTS)
               ? check_stores(config, tls, user, strcmp(tls->client_auth, "need") == 0, err)
               : 0;
}

static void warn_of_open_peer_ports(const struct config *config, const void *cause, const char *without)
{
    log_warn("%s: %s: whoever reaches the quorum and election ports gets past TLS %s",
             config_origin_of(config, cause)->where, setting_key_of(config, cause), without);
}

static int settle_peers(struct config *config, struct error *err)
{
    struct config_tls *tls = &config->quorum_tls;
    tls->verify_client_host = tls->verify_client_host && tls->verify_host;
    drop_unification_without_key(config, tls, &config->quorum_unified);
    if (!config->quorum_uses_tls && !config->quorum_unified) {
        return 0;
    }
    if (check_stores(config, tls,
                     config->quorum_uses_tls ? &config->quorum_uses_tls : &config->quorum_unified, true,
                     err)) {
        return err->code;
    }
    if (config->quorum_uses_tls && config->quorum_unified) {
        warn_of_open_peer_ports(config, &config->quorum_unified, "in plain text, until this is false");
    }
    if (strcmp(tls->client_auth, "need") != 0) {
        warn_of_open_peer_ports(config, &tls->client_auth, "without a certificate, unless this is need");
    }
    return 0;
}

static int settle_admin(struct config *config, struct error *err)
{
    config->admin.unified &= !config->admin.force_https;
    if (config->admin.enabled && config->admin.needs_certificate && !config->admin.unified &&
        !config_is_set(config, &config->admin.force_https)) {
        return CONFIG_REJECT(config, &config->admin.needs_certificate, err,
                             "alone it requires nothing; set admin.forceHttps to true or false");
    }
    const void *user = config->admin.force_https ? &config->admin.force_https : &config->admin.unified;
    return config_uses_tls(config, TLS_FOR_ADMIN)
               ? check_stores(config, &config->quorum_tls, user, config->admin.needs_certificate, err)
               : 0;
}

static int settle_metrics(struct config *config, struct error *err)
{
    const char *const *key_store = &config->metrics_tls.key_store.location;
    if (*key_store && !config_uses_tls(config, TLS_FOR_METRICS)) {
        log_warn("%s: %s has no effect without metricsProvider.httpsPort",
                 config_origin_of(config, key_store)->where, setting_key_of(config, key_store));
    }
    bool needs = config->metrics_needs_certificate;
    config->metrics_tls.client_auth = needs ? "need" : config->metrics_wants_certificate ? "want" : "none";
    return config_uses_tls(config, TLS_FOR_METRICS)
               ? check_stores(config, &config->metrics_tls, &config->secure_metrics.port, needs, err)
               : 0;
}

int config_settle_tls(struct config *config, struct error *err)
{
    if (settle_clients(config, err) || settle_peers(config, err) || settle_admin(config, err) ||
        settle_metrics(config, err)) {
        return err->code;
    }
    return 0;
}
