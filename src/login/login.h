/* The side of SASL that logs in: a client, or a server that dials another. The other side must prove itself
 * too. libpaddock uses this folder, so nothing in it logs, prints or aborts for want of memory. */
#pragma once

#include "login/jaas.h"

#include <uv.h>

/* The names that DIGEST-MD5 hashes with the password. ZooKeeper has them built in. */
struct login_service {
    const char *name, *host;
};
#define LOGIN_FOR_CLIENTS ((struct login_service){"zookeeper", "zk-sasl-md5"})
#define LOGIN_FOR_PEERS ((struct login_service){"zookeeper-quorum", "zk-quorum-sasl-md5"})

/* A Kerberos ticket from Active Directory lists the user's groups, and may have 48,000 bytes. */
#define LOGIN_TOKEN_BYTES_MAX (64 * KIB)

struct login; /* who to log in as, with any tickets */

/* These three read files but not the network, and copy what they are given. */
int login_with_password(const char *user, const char *password, struct login **login, struct error *err);
int login_with_kerberos(const struct kerberos_identity *identity, struct login **login, struct error *err);
/* A file without the section succeeds with a NULL `*login`. */
int login_from_jaas(const struct jaas_source *source, struct login **login, struct error *err);
/* At any time: attempts keep what they need. Takes NULL. */
void login_free(struct login *login);

/* Before the first attempt, and of no effect without Kerberos. `principal` is "service/host", where _HOST
 * stands for the host that was dialled, or with `canonicalize` for the name of its address. A realm after it
 * is passed over, as Java does. It is "zookeeper/_HOST" until set. */
int login_set_server(struct login *login, const char *principal, bool canonicalize, struct error *err);

struct login_attempt; /* on one connection. Call only from the loop's thread. */

struct login_step {
    enum { LOGIN_SEND, LOGIN_DONE, LOGIN_FAILED } outcome;
    struct slice token; /* to send, also if it is empty; the answer goes to login_attempt_receive */
    const char *why;    /* after a failure; it holds no secret */
};

struct login_request {
    struct login_service service;
    const char *host;      /* that was dialled */
    const char *acting_as; /* SASL's authorization id, which the proof covers; may be NULL */
    /* Runs from the loop, once after the start and once after each token received. It may end the attempt.
     * The step is lent. */
    void (*stepped)(void *arg, struct login_step step);
    void *arg;
};

/* The text for when one of the next two fails. */
#define LOGIN_NO_THREAD                                                                                      \
    "no thread for the login: earlier ones still wait for the KDC or DNS, or memory is short"

/* The owner keeps the time limit. NULL on failure. */
struct login_attempt *login_attempt_start(struct login *login, uv_loop_t *loop,
                                          const struct login_request *request);
/* Once after each LOGIN_SEND. */
bool login_attempt_receive(struct login_attempt *attempt, struct slice token);
/* At any point, without waiting. Takes NULL. */
void login_attempt_end(struct login_attempt *attempt);
