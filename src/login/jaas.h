/* One section of a JAAS file, Java's format for login settings:
 *
 *     Server {
 *         org.apache.zookeeper.server.auth.DigestLoginModule required
 *         user_alice="secret";
 *     };
 *
 * An error gives the line and quotes nothing from it, since any word could be an unquoted password. */
#pragma once

#include "base/slice.h"
#include "login/kerberos.h"

struct jaas_source {
    const char *path, *section;
    /* Java's system properties, for ${name} in a value: "name=value" with a NUL after each. May be null.
     * user.home and user.name are known without it. */
    struct slice properties;
};

struct jaas_user {
    char *name, *password;
};

/* It owns all its text, which is NULL where the option is not given. */
struct jaas {
    bool has_section;
    unsigned line; /* of its Krb5LoginModule, or else of its name */

    struct jaas_user *users; /* whom a server lets in, in the file's order */
    size_t user_count;
    const char *username, *password; /* whom to log in as */

    bool uses_kerberos; /* which ZooKeeper then prefers to any passwords */
    struct kerberos_identity kerberos;
};

/* Both check the whole text, and take the source's section. On failure `jaas` is left empty. */
int jaas_parse(struct slice text, const struct jaas_source *source, struct jaas *jaas, struct error *err);
int jaas_read(const struct jaas_source *source, struct jaas *jaas, struct error *err);
void jaas_free(struct jaas *jaas);

/* Records that the file has no such section, and returns EINVAL. */
int jaas_lacks_section(const struct jaas_source *source, struct error *err);
/* Puts the file and the section's line before the error's text, and returns its code. */
int jaas_blame(const struct jaas_source *source, const struct jaas *jaas, struct error *err);

/* Both give NULL if there is none. As in Java, the last of the same name counts. */
const struct jaas_user *jaas_find(const struct jaas *jaas, struct slice name);
/* A -D flag among a source's `properties`. One that is empty counts as none. */
const char *jaas_flag(struct slice properties, const char *name);
