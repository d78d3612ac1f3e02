/* Internal: reading files of keys and certificates. Errors give the cause; the caller names the file. */
#pragma once

#include "net/tls.h"

#include <openssl/x509.h>

/* These record a failure that several formats share. */
static inline int keystore_refuse_password(const char *password, struct error *err)
{
    (void)error_invalid(err, password && *password ? "the password is wrong" : "it needs a password");
    return err->code = NET_TLS_BAD_PASSWORD;
}

static inline int keystore_refuse_unmarked(struct error *err)
{
    return error_invalid(err,
                         "it holds no certificate that is marked as trusted, so as in ZooKeeper it trusts "
                         "nobody. Name a PEM file of the authorities instead, or add them with keytool "
                         "-importcert");
}

/* Where the results go. One that is NULL is not wanted. */
struct keystore_wanted {
    STACK_OF(X509) * *certificates; /* in the file's order, and at least one */
    EVP_PKEY **key;
    bool only_trusted; /* just the certificates that the file trusts as a trust store */
};

/* The caller frees what it asked for, even after a failure. */
int keystore_read(const struct net_tls_store *store, struct keystore_wanted wanted, struct error *err);
