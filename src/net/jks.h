/* Internal: Java's JKS key stores. Errors give the cause, with the codes of net/tls.h. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <openssl/types.h>

#define JKS_MAGIC SLICE_LITERAL("\xfe\xed\xfe\xed")

/* Writes a private key and its chain, or with `only_trusted` the certificates that `keytool -importcert`
 * added. A key's own chain is not trusted, as in ZooKeeper. `password` is UTF-8, or NULL. */
int jks_to_pem(struct slice bytes, const char *password, bool only_trusted, BIO *pem, struct error *err);
