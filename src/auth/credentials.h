/* The certificates and SASL users that the configuration names. Reading them blocks. */
#pragma once

#include "auth/sasl.h"
#include "config/config.h"
#include "net/tls.h"

/* Each is NULL where it is not configured. */
struct credentials {
    struct net_tls *client_tls, *quorum_tls;
    struct sasl_realm *realm;
};

/* Free them even after a failure. A certificate that the other side would refuse is a failure too, unless the
 * server is of use without it: then that is logged. */
int credentials_load(const struct config *config, struct credentials *credentials, struct error *err);
/* Fails on whatever credentials_load would fail on or log as an error. */
int credentials_check(const struct config *config, struct error *err);
/* Reads the certificates again, for new connections. Bad ones stay as they were, and that is logged. */
void credentials_reload(const struct config *config, struct credentials *credentials);
void credentials_free(struct credentials *credentials);
