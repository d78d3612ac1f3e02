/* The users in a JAAS file, Java's format for login settings:
 *
 *     Server {
 *         org.apache.zookeeper.server.auth.DigestLoginModule required
 *         user_alice="secret";
 *     };
 *
 * An error gives the line and quotes nothing from it, since any word could be an unquoted password. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct jaas_user {
    char *name, *password;
};

struct jaas {
    bool has_section;
    struct jaas_user *users; /* in the file's order */
    size_t user_count;
};

/* Checks the whole text, and takes the users of `section`. On failure `jaas` is left empty. */
int jaas_parse(struct slice text, const char *section, struct jaas *jaas, struct error *err);
int jaas_read(const char *path, const char *section, struct jaas *jaas, struct error *err);
void jaas_free(struct jaas *jaas);

/* NULL if there is none. As in Java, the last of the same name counts. */
const struct jaas_user *jaas_find(const struct jaas *jaas, struct slice name);
