/* Java's system properties, as the -D flags in the environment would set them. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define JAVA_JAAS_KEY "java.security.auth.login.config"

/* Those of zkCli.sh. Appends "name=value" and a NUL for each; the last of a name counts. `variables` has the
 * form of `environ`. */
int java_properties_of_client(char *const *variables, struct buf *properties, struct error *err);
