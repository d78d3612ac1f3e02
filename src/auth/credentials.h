/* The certificates and SASL settings that the configuration names. Reading them blocks. */
#pragma once

#include "auth/certificates.h"
#include "auth/sasl_credentials.h"
#include "config/config.h"

struct credentials {
    struct certificates *certificates;
    struct sasl_credentials sasl;
};

/* Free them even after a failure. A certificate that the other side would refuse is a failure too, unless the
 * server is of use without it: then that is logged. */
int credentials_load(const struct config *config, struct credentials *credentials, struct error *err);
/* Fails on whatever credentials_load would fail on or log as an error. */
int credentials_check(const struct config *config, struct error *err);
void credentials_free(struct credentials *credentials);
