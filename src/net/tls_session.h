/* Internal: the TLS of one stream. It does no I/O: it is handed the bytes that arrived, and appends those to
 * be sent to the stream's backlog. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <openssl/x509.h>

struct net_tls {
    SSL_CTX *context;
    int accept_verify_mode;
    bool verify_host, verify_client_address;
    struct revocation *revocation; /* NULL unless that is checked */
    const char *cannot_accept;     /* why not, or NULL */
    bool listening;
};

struct tls_session {
    SSL *ssl;
    struct slice input;
    struct buf *output; /* may be replaced while nothing is in it */
    struct buf held;    /* what was to be encrypted before tls_session_open */
    char *subject;      /* of the other side's certificate, from then on; NULL without one */
    bool ready;
};

enum tls_session_status { TLS_MORE, TLS_DONE, TLS_FAILED };

/* Decrypting gives at most this much more than it is handed: the record that earlier bytes began. */
#define TLS_CARRY_BYTES (17 * KIB)

/* Connects to `host`, or accepts if that is NULL. `output` must outlive it. NULL for want of memory. */
struct tls_session *tls_session_new(const struct net_tls *tls, const char *host, struct buf *output);
void tls_session_free(struct tls_session *session);

/* Before the handshake: the client's certificate must name this address. False for want of memory. */
bool tls_session_expect_address(struct tls_session *session, const char *address);

/* Advances `input` past what it used, which is all of it unless the handshake ends there. */
enum tls_session_status tls_session_handshake(struct tls_session *session, struct slice *input,
                                              struct error *err);
/* After it: the other side's verified chain, lent, or NULL if it showed no certificate. */
STACK_OF(X509) * tls_session_chain(const struct tls_session *session);
/* The chain by which `tls` would have accepted that client, for the caller to free. NULL if it would not. */
STACK_OF(X509) *
    tls_session_chain_by(const struct tls_session *session, const struct net_tls *tls, struct error *err);
/* Accepts the other side, and sends what was held. False for want of memory. */
bool tls_session_open(struct tls_session *session);
/* Appends to `plain`, which has room. TLS_DONE means that the other side has finished sending. */
enum tls_session_status tls_session_decrypt(struct tls_session *session, struct slice input,
                                            struct buf *plain, struct error *err);
/* Until tls_session_open the bytes are held. */
bool tls_session_encrypt(struct tls_session *session, struct slice bytes);
void tls_session_shut_down(struct tls_session *session);

bool tls_session_certifies(const struct tls_session *session, const char *host);

/* By the rules of a handshake. `host` is a name or an address. */
bool certificate_names_host(X509 *certificate, const char *host);
/* Takes the cause of this thread's last failure out of OpenSSL's queue. */
const char *openssl_failure(void);
