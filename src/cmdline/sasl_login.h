/* Whom a command logs in as with SASL. Its own options come first, then PADDOCK_JAAS, and then the -D flags
 * that would reach zkCli.sh's Java. */
#pragma once

#include "cmdline/connect.h"
#include "login/login.h"

/* `*login` is NULL if none is asked for, and else the caller's. False with the reason on stderr. */
bool sasl_login_choose(const struct connect_options *options, struct login **login);
