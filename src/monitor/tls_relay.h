/* TLS in front of an HTTP port. libmicrohttpd's own is another library's, with none of our stores, reloading
 * or port unification. So each connection ends here, and its plain text goes on through a pair of sockets. */
#pragma once

#include "monitor/http.h"

struct tls_relay;

/* Takes `fd`. It comes before the handshake, so the taker's idle timeout covers that too. */
typedef void (*tls_relay_taker)(void *arg, int fd, const struct sockaddr *client, socklen_t client_bytes);

/* `options` must outlive it. Their idle timeout is also how long a client may leave a reply unread. */
struct tls_relay *tls_relay_listen(uv_loop_t *loop, struct net *net, const struct http_options *options,
                                   tls_relay_taker connected, void *arg, struct error *err);
/* Of the certificate behind an `fd` that `connected` took and has not closed. Lent; NULL if there is none
 * that is an identity. An address and a port would not do: they can be those of two connections at once. */
const char *tls_relay_subject(const struct tls_relay *relay, int fd);
/* Drops its connections. Their memory goes once the loop has run dry. */
void tls_relay_close(struct tls_relay *relay);
