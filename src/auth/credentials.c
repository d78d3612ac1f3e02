#include "auth/credentials.h"

#include "base/log.h"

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

static int load(const struct config *config, bool strict, struct credentials *credentials, struct error *err)
{
    *credentials = (struct credentials){.certificates = certificates_load(config, strict, err)};
    if (credentials->certificates == NULL) {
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

void credentials_free(struct credentials *credentials)
{
    certificates_free(credentials->certificates);
    sasl_realm_close(credentials->realm);
}
