/* The side of SASL that checks a login: DIGEST-MD5 for the users in a JAAS file, or Kerberos with its keytab.
 * Neither uses the network. Call from one thread. */
#pragma once

#include "login/login.h"

struct sasl_realm;    /* the users, or the server's Kerberos key */
struct sasl_exchange; /* one connection's attempt to prove who it is */

/* A file without the section succeeds with a NULL `*realm`: ZooKeeper then runs without SASL, since clients
 * and servers often share one file. */
int sasl_realm_open(const struct jaas_source *source, struct login_service service, struct sasl_realm **realm,
                    struct error *err);
/* After its exchanges have ended. Takes NULL. */
void sasl_realm_close(struct sasl_realm *realm);
bool sasl_realm_uses_kerberos(const struct sasl_realm *realm);
/* Replaces the password of a user whom the file names. */
void sasl_realm_set_password(struct sasl_realm *realm, const char *user, const char *password);

enum sasl_outcome { SASL_OUTCOME_CONTINUE, SASL_OUTCOME_DONE, SASL_OUTCOME_FAILED };

/* All of it is lent until the next call. */
struct sasl_step {
    enum sasl_outcome outcome;
    struct slice token;    /* for the client; null after a failure, or if done with nothing to say */
    const char *user;      /* when done: the JAAS user, or the principal with its realm */
    const char *acting_as; /* when done: whom the client asked to be, which gives it nothing */
    const char *why;       /* after a failure, for the log; it holds no secret */
};

struct sasl_exchange *sasl_exchange_begin(const struct sasl_realm *realm);
/* Any step after the one that was done or failed, fails. */
struct sasl_step sasl_exchange_step(struct sasl_exchange *exchange, struct slice token);
/* At any point. Takes NULL. */
void sasl_exchange_end(struct sasl_exchange *exchange);
