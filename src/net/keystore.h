/* Internal: reading files of keys and certificates. Errors give the cause; the caller names the file. */
#pragma once

#include "net/tls.h"

#include <openssl/x509.h>

/* Certificates come in the file's order, and there is at least one. Either result may be NULL if it is not
 * wanted. The caller frees what it asked for, even after a failure. */
int keystore_read(const struct net_tls_store *store, STACK_OF(X509) * *certificates, EVP_PKEY **key,
                  struct error *err);
