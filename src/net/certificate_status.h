/* Internal: asking a certificate's issuer whether it has revoked it, at the addresses that the certificate
 * names. It blocks. */
#pragma once

#include "base/error.h"
#include "base/list.h"

#include <openssl/types.h>

/* Recent revocation lists, and addresses that have just failed. A zeroed one is empty. One thread at a time.
 */
struct status_cache {
    struct list sources;
};

void status_cache_free(struct status_cache *cache);

/* Fails unless the issuer vouches for the certificate, so also if nobody answers, as in Java. With `ocsp` it
 * asks the responder first, and else or failing that reads the revocation list. */
int certificate_status_check(struct status_cache *cache, X509 *certificate, X509 *issuer, bool ocsp,
                             struct error *err);
