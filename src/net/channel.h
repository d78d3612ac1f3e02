/* Internal: the TLS of one stream. It does no I/O: it is handed the bytes that arrived, and appends those to
 * be sent to the stream's backlog. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <openssl/types.h>

struct net_tls {
    SSL_CTX *context;
    int accept_verify_mode;
    bool verify_host;
    const char *cannot_accept; /* why not, or NULL */
    bool listening;
};

struct channel;

enum channel_status { CHANNEL_MORE, CHANNEL_DONE, CHANNEL_FAILED };

/* Decrypting gives at most this much more than it is handed: the record that earlier bytes began. */
#define CHANNEL_CARRY_BYTES (17 * KIB)

/* Connects to `host`, or accepts if that is NULL. `output` must outlive it. NULL for want of memory. */
struct channel *channel_new(const struct net_tls *tls, const char *host, struct buf *output);
void channel_free(struct channel *channel);

/* Advances `input` past what it used, which is all of it unless the handshake ends there. */
enum channel_status channel_handshake(struct channel *channel, struct slice *input, struct error *err);
/* Appends to `plain`, which has room. CHANNEL_DONE means that the other side has finished sending. */
enum channel_status channel_decrypt(struct channel *channel, struct slice input, struct buf *plain,
                                    struct error *err);
/* Until the handshake is done the bytes are held, and channel_held counts them. */
bool channel_encrypt(struct channel *channel, struct slice bytes);
size_t channel_held(const struct channel *channel);
void channel_shut_down(struct channel *channel);

const char *channel_subject(const struct channel *channel);
bool channel_certifies(const struct channel *channel, const char *host);

/* By the rules of a handshake. `host` is a name or an address. */
bool certificate_names_host(X509 *certificate, const char *host);
/* Takes the cause of this thread's last failure out of OpenSSL's queue. */
const char *openssl_failure(void);
