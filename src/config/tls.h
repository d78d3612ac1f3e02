/* From the keys to a TLS context. Errors name the line at fault. */
#pragma once

#include "config/config.h"
#include "net/tls.h"

/* Reads the stores and the password files, so it blocks. NULL on failure; else free it with net_tls_free. */
struct net_tls *config_tls_new(const struct config *config, enum tls_use use, struct error *err);
/* Fails if clients, or the other servers, would refuse the certificate that `context` shows them. */
int config_tls_check(const struct config *config, enum tls_use use, const struct net_tls *context,
                     struct error *err);
