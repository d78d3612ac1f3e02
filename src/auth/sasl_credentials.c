#include "auth/sasl_credentials.h"

#include "base/log.h"

static struct jaas_source source_of(const struct config *config, const char *section)
{
    return (struct jaas_source){config->auth.jaas_file, section, config_java_properties(config)};
}

/* A file without the server's section may be meant for clients or peers alone, unless SASL is required. */
static int load_for_clients(const struct config *config, struct sasl_realm **realm, struct error *err)
{
    struct jaas_source source = source_of(config, config->auth.jaas_section);
    int rc = sasl_realm_open(&source, LOGIN_FOR_CLIENTS, realm, err);
    if (*realm && config->auth.sasl_super_password) {
        sasl_realm_set_password(*realm, "super", config->auth.sasl_super_password);
    }
    if (rc != 0 || *realm) {
        return rc;
    }
    (void)error_invalid(err, "%s has no section \"%s\", so no client can log in with SASL", source.path,
                        source.section);
    const char *required = config->auth.required_schemes;
    if (required && config_list_has(required, SLICE_LITERAL("sasl"))) {
        return err->code;
    }
    log_warn("%s", err->text);
    return 0;
}

static int read_quorum_sections(const struct config *config, struct sasl_credentials *credentials,
                                struct error *err)
{
    struct jaas_source server = source_of(config, config->quorum_sasl.server_section);
    struct jaas_source learner = source_of(config, config->quorum_sasl.learner_section);
    if (sasl_realm_open(&server, LOGIN_FOR_PEERS, &credentials->peers, err) ||
        login_from_jaas(&learner, &credentials->learner, err)) {
        return err->code;
    }
    return credentials->peers && credentials->learner
               ? 0
               : jaas_lacks_section(credentials->peers ? &learner : &server, err);
}

/* The learner's section is checked from the first step on, while a mistake in it costs nothing. */
static int load_for_peers(const struct config *config, struct sasl_credentials *credentials,
                          struct error *err)
{
    if (read_quorum_sections(config, credentials, err)) {
        return config_blame(config, &config->auth.jaas_file, err);
    }
    if (login_set_server(credentials->learner, config->quorum_sasl.service_principal,
                         config->kerberos.canonicalize_hosts, err)) {
        return config_blame(config, &config->quorum_sasl.service_principal, err);
    }
    if (!config->quorum_sasl.learner_required) {
        login_free(credentials->learner);
        credentials->learner = NULL;
    }
    return 0;
}

static int configure_kerberos(const struct config *config, struct error *err)
{
    const char *realm = jaas_flag(config_java_properties(config), KERBEROS_REALM_FLAG);
    const char *kdcs = jaas_flag(config_java_properties(config), KERBEROS_KDC_FLAG);
    if ((realm == NULL) != (kdcs == NULL)) {
        log_warn("-D" KERBEROS_REALM_FLAG " and -D" KERBEROS_KDC_FLAG " count only together");
    }
    return kerberos_configure(config->kerberos.config_file, realm, kdcs, err);
}

int sasl_credentials_load(const struct config *config, struct sasl_credentials *credentials,
                          struct error *err)
{
    *credentials = (struct sasl_credentials){0};
    if (config->auth.jaas_file == NULL) {
        return 0;
    }
    if (configure_kerberos(config, err)) {
        return err->code;
    }
    credentials->names = auth_to_local_new(config->kerberos.auth_to_local, config->kerberos.remove_host,
                                           config->kerberos.remove_realm, err);
    if (credentials->names == NULL) {
        return config_blame(config, &config->kerberos.auth_to_local, err);
    }
    if (load_for_clients(config, &credentials->clients, err)) {
        return config_blame(config, &config->auth.jaas_file, err);
    }
    return config->quorum_sasl.enabled && !config->standalone ? load_for_peers(config, credentials, err) : 0;
}

void sasl_credentials_free(struct sasl_credentials *credentials)
{
    sasl_realm_close(credentials->clients);
    auth_to_local_free(credentials->names);
    sasl_realm_close(credentials->peers);
    login_free(credentials->learner);
}

/* ZooKeeper's rules apply to a DIGEST-MD5 user too, whose name has a realm. */
char *sasl_credentials_identify(const struct sasl_credentials *credentials, const char *user)
{
    char realm[KERBEROS_NAME_BYTES] = "";
    if (strchr(user, '@')) {
        kerberos_default_realm(realm);
    }
    return auth_to_local_map(credentials->names, user, realm);
}
