/* The server's side of SASL DIGEST-MD5, for the users in a JAAS file. Call from one thread. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct sasl_realm;    /* the users */
struct sasl_exchange; /* one connection's attempt to prove that it is one of them */

/* `section` is "Server" unless configured otherwise. A file without it succeeds with a NULL `*realm`:
 * ZooKeeper then runs without SASL, since clients and servers often share one file. */
int sasl_realm_open(const char *jaas_path, const char *section, struct sasl_realm **realm, struct error *err);
/* After its exchanges have ended. Takes NULL. */
void sasl_realm_close(struct sasl_realm *realm);

enum sasl_outcome { SASL_OUTCOME_CONTINUE, SASL_OUTCOME_DONE, SASL_OUTCOME_FAILED };

struct sasl_step {
    enum sasl_outcome outcome;
    struct slice token; /* for the client, and null after a failure; lent until the next call */
    const char *user;   /* when done; lent for the realm's life */
    const char *why;    /* after a failure, for the log; it holds nothing that the client sent */
};

struct sasl_exchange *sasl_exchange_begin(const struct sasl_realm *realm);
/* Any step after the one that was done or failed, fails. */
struct sasl_step sasl_exchange_step(struct sasl_exchange *exchange, struct slice token);
/* At any point. Takes NULL. */
void sasl_exchange_end(struct sasl_exchange *exchange);
