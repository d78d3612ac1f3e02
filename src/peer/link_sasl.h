/* SASL between servers, on one link and before its greetings. The side that dialled is ZooKeeper's learner,
 * whichever of the two leads. Each side proves itself to the other. */
#pragma once

#include "auth/sasl.h"
#include "wire/members.h"

/* The quorum.auth settings. All of it must outlive the links. */
struct link_sasl_options {
    const struct sasl_realm *realm; /* NULL unless enableSasl */
    struct login *login;            /* NULL unless learnerRequireSasl */
    bool required;                  /* serverRequireSasl */
    /* A Kerberos principal must name a host in one of these, or with `canonicalize` the name of its address.
     */
    const struct members *members[2];
    bool canonicalize;
};

#define LINK_SASL_MESSAGE_BYTES_MAX (LOGIN_TOKEN_BYTES_MAX + 16)

struct greeting;
struct link;
struct link_sasl;

/* It writes its messages straight to the link's stream, and fails the link if the login fails. */
struct link_sasl *link_sasl_new(struct link *link, const struct link_sasl_options *options);
/* Makes this the side that dials, before the stream opens. `host` is copied. The login holds only for
 * the greeting's route: who dials whom, and on which port. So whoever answers at a dead server's address
 * cannot pass it on to a live one. */
void link_sasl_dial(struct link_sasl *sasl, const char *host, struct greeting greeting);
/* At any point. */
void link_sasl_free(struct link_sasl *sasl);

void link_sasl_opened(struct link_sasl *sasl);
/* Whether a dial must still hold its greeting back. */
bool link_sasl_is_logging_in(const struct link_sasl *sasl);
/* For the log, what a login that has begun is waiting for; else NULL. */
const char *link_sasl_delay(const struct link_sasl *sasl);
/* For the log, when the other side has closed the connection. */
const char *link_sasl_explain_close(const struct link_sasl *sasl);

/* Offered each message until the greeting. False leaves this one to be taken for that. */
bool link_sasl_take(struct link_sasl *sasl, struct slice message);
/* Why to refuse this greeting, or NULL. */
const char *link_sasl_check(const struct link_sasl *sasl, struct greeting greeting);
