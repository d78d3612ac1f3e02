#include "server/credentials.h"

#include "base/log.h"

static int load_tls(const struct config *config, const struct config_tls *setting, struct net_tls **tls,
                    struct error *err)
{
    *tls = config_tls_new(config, setting, err);
    return *tls ? 0 : err->code;
}

int credentials_load(const struct config *config, struct credentials *credentials, struct error *err)
{
    *credentials = (struct credentials){0};
    if ((config->secure_client.port != 0 && load_tls(config, &config->tls, &credentials->client_tls, err)) ||
        (config->quorum_uses_tls && !config->standalone &&
         load_tls(config, &config->quorum_tls, &credentials->quorum_tls, err))) {
        return err->code;
    }
    if (config->auth.jaas_file &&
        sasl_realm_open(config->auth.jaas_file, config->auth.jaas_section, &credentials->realm, err)) {
        return config_blame(config, &config->auth.jaas_file, err);
    }
    return 0;
}

static void reload_tls(const struct config *config, const struct config_tls *setting, struct net_tls *tls,
                       const char *whose)
{
    struct error err;
    if (tls && config_tls_reload(config, setting, tls, &err)) {
        log_error("kept the old certificates for %s: %s", whose, err.text);
    } else if (tls) {
        log_info("reloaded the certificates for %s", whose);
    }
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
