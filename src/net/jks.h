/* Internal: Java's JKS key stores. Errors give the cause, with the codes of net/keystore.h. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <openssl/types.h>

#define JKS_MAGIC SLICE_LITERAL("\xfe\xed\xfe\xed")

/* Both write PEM. `password` is UTF-8, or NULL. This one gives a private key and its chain. */
int jks_write_key(struct slice bytes, const char *password, BIO *pem, struct error *err);
/* The certificates that `keytool -importcert` added. A key's own chain is not trusted, as in ZooKeeper. */
int jks_write_trusted(struct slice bytes, const char *password, BIO *pem, struct error *err);
