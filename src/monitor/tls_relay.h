/* TLS in front of an HTTP port. libmicrohttpd's own is another library's, with none of our stores, reloading
 * or port unification. So each connection ends here, and its plain text goes on through a pair of sockets. */
#pragma once

#include "net/net.h"

struct tls_relay;

struct tls_relay_options {
    const char *address; /* as net_listen takes it */
    uint16_t port;
    struct net_tls *tls;
    const struct net_tls *clients_tls; /* may be NULL; only what it accepts too is an identity */
    bool also_plain;
    uint64_t *plain_count; /* may be NULL */
    size_t connections_max;
    uint32_t stall_ms_max; /* how long a client may leave a reply unread; 0 for no limit */
    /* Takes `fd`. It comes before the handshake, so the taker's idle timeout covers that too. */
    void (*connected)(void *arg, int fd, const struct sockaddr *client, socklen_t client_bytes);
    void *arg;
};

struct tls_relay *tls_relay_listen(uv_loop_t *loop, struct net *net, const struct tls_relay_options *options,
                                   struct error *err);
/* Of the certificate behind an `fd` that `connected` took and has not closed. Lent; NULL if there is none
 * that is an identity. An address and a port would not do: they can be those of two connections at once. */
const char *tls_relay_subject(const struct tls_relay *relay, int fd);
/* Drops its connections. Their memory goes once the loop has run dry. */
void tls_relay_close(struct tls_relay *relay);
