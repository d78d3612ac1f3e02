/* The `sasl` identity of a Kerberos principal, by ZooKeeper's rules:
 *
 *     DEFAULT                               the first part, if the realm is the default one
 *     RULE:[2:$1@$0](.*@A\.COM)s/@.*$//g    for two parts: a text made of them and the realm ($0); a pattern
 *                                           that must match all of it; a substitution in it
 *
 * The first rule that applies gives a short name, to which the host and the realm are added again unless they
 * are to be removed. If none applies, or the short name has a / or an @, the principal stays whole. */
#pragma once

#include "base/error.h"

struct auth_to_local;

/* NULL on failure. */
struct auth_to_local *auth_to_local_new(const char *rules, bool remove_host, bool remove_realm,
                                        struct error *err);
/* Takes NULL. */
void auth_to_local_free(struct auth_to_local *mapping);

/* The caller frees it. */
char *auth_to_local_map(const struct auth_to_local *mapping, const char *principal,
                        const char *default_realm);
