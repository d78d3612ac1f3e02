/* Internal: checks chains for revoked certificates, off the loop. One check runs at a time, so a crowd of
 * clients shares one download, and their authority cannot take the threads that another port needs.
 * Call only from the loop's thread. */
#pragma once

#include "base/base.h"

#include <openssl/x509.h>
#include <uv.h>

struct revocation;
struct revocation_check;

/* NULL for want of memory. It is counted: it lasts until every holder has released it. Both take NULL. */
struct revocation *revocation_new(bool ocsp);
struct revocation *revocation_hold(struct revocation *revocation);
void revocation_release(struct revocation *revocation);

/* Another loop cannot share one, so it makes its own after this model. The serial is 0 for NULL. */
struct revocation_model {
    uint64_t serial;
    bool ocsp;
};
struct revocation_model revocation_model_of(const struct revocation *revocation);
/* Replaces `*own`, which may be NULL, unless it follows that model. Returns it; NULL for want of memory. */
struct revocation *revocation_like(struct revocation **own, struct revocation_model model);

/* `chain` must have been verified, so that no stranger chooses what is fetched. It is copied. Its last
 * certificate is the trusted one, which is not checked. `done` runs once, from the loop, with NULL if all is
 * well; the check is then gone. NULL for want of memory. */
struct revocation_check *revocation_begin(struct revocation *revocation, uv_loop_t *loop,
                                          STACK_OF(X509) * chain, void (*done)(void *arg, const char *why),
                                          void *arg);
/* Then `done` never runs. A download that is under way keeps the loop alive until it ends. */
void revocation_cancel(struct revocation_check *check);
