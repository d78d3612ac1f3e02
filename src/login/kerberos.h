/* Credentials from MIT Kerberos, for Cyrus SASL's GSSAPI plug-in. Any thread may call these. */
#pragma once

#include "base/error.h"

#include <gssapi/gssapi.h>
#include <time.h>

enum { KERBEROS_NAME_BYTES = 256 };

/* The options of Java's Krb5LoginModule. Each text may be NULL, for Kerberos's default. */
struct kerberos_identity {
    const char *principal, *keytab, *ticket_cache;
    bool use_keytab, use_ticket_cache; /* with both, the cache comes first */
};

/* These read files, and never the network. */

/* Java's two flags, which count only together. */
#define KERBEROS_REALM_FLAG "java.security.krb5.realm"
#define KERBEROS_KDC_FLAG "java.security.krb5.kdc"
/* Makes `path` the process's krb5.conf, and puts a default realm and its KDCs before what that says, which
 * then need not exist. Each may be NULL. `kdcs` has colons or blanks between hosts, and a number there is a
 * port. Call it before any thread uses Kerberos. */
int kerberos_configure(const char *path, const char *realm, const char *kdcs, struct error *err);
/* Drops that realm. Call it before an exec, after which Kerberos would read some other open file. */
void kerberos_forget_realm(void);
/* As krb5.conf names it now, or "". */
void kerberos_default_realm(char realm[KERBEROS_NAME_BYTES]);
/* Whether krb5.conf can be read, and the keytab, if that is the only source, has the principal's key. */
int kerberos_check(const struct kerberos_identity *identity, struct error *err);
/* For a server. The keytab is read again at each login. `replay_cache` is a file's path. */
int kerberos_accept_as(const struct kerberos_identity *identity, const char *replay_cache,
                       gss_cred_id_t *credentials, struct error *err);
/* Takes GSS_C_NO_CREDENTIAL. */
void kerberos_release(gss_cred_id_t credentials);

/* The tickets that a keytab has given, in memory. */
struct kerberos_cache {
    char name[48];
    _Atomic time_t expires; /* its ticket-granting ticket; 0 while it has none */
};
void kerberos_cache_init(struct kerberos_cache *cache);
void kerberos_cache_destroy(const struct kerberos_cache *cache);

/* These may wait for the KDC or a name server. */

/* For a client. A keytab's tickets are kept in `own_cache`, and replaced once half their life is over. */
int kerberos_log_in(const struct kerberos_identity *identity, struct kerberos_cache *own_cache,
                    gss_cred_id_t *credentials, struct error *err);
/* As Java's getCanonicalHostName: the name of the host's address, if that leads back to it; else `host`. */
void kerberos_canonical_host(const char *host, char name[KERBEROS_NAME_BYTES]);
