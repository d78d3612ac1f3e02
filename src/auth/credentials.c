#include "auth/credentials.h"

static int load(const struct config *config, bool strict, struct credentials *credentials, struct error *err)
{
    *credentials = (struct credentials){.certificates = certificates_load(config, strict, err)};
    if (credentials->certificates == NULL) {
        return err->code;
    }
    return sasl_credentials_load(config, &credentials->sasl, err);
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
    sasl_credentials_free(&credentials->sasl);
}
