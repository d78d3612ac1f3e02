/* What the JAAS file and the Kerberos settings give a server. Reading them blocks, but never on the network.
 */
#pragma once

#include "auth/auth_to_local.h"
#include "auth/sasl.h"
#include "config/config.h"

/* Each is NULL where it is not configured. */
struct sasl_credentials {
    struct sasl_realm *clients;
    struct auth_to_local *names; /* of those clients */
    struct sasl_realm *peers;
    struct login *learner; /* only with learnerRequireSasl */
};

/* Free them even after a failure. */
int sasl_credentials_load(const struct config *config, struct sasl_credentials *credentials,
                          struct error *err);
void sasl_credentials_free(struct sasl_credentials *credentials);

/* The identity of a client that has logged in as `user`, for the caller to free. */
char *sasl_credentials_identify(const struct sasl_credentials *credentials, const char *user);
