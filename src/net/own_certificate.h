/* Looking at our own certificate as the other side will. Each `tls` here has a key store. */
#pragma once

#include "net/tls.h"

#include <errno.h>

/* The code for a certificate that our own trust store does not vouch for. */
#define OWN_CERTIFICATE_UNTRUSTED ENOKEY

/* For clients: its dates and its uses. Whom they trust is not known here, so the rest of its chain is not
 * judged. For peers: its whole chain, for accepting and for connecting, on the view that they trust and ask
 * as we do. */
int own_certificate_check(const struct net_tls *tls, bool for_peers, struct error *err);

/* When the first certificate of its chain expires, in seconds since 1970. */
int64_t own_certificate_expiry_s(const struct net_tls *tls);
bool own_certificate_names(const struct net_tls *tls, const char *host);
/* The hosts that it names, in words for a message. The caller frees them. */
char *own_certificate_hosts(const struct net_tls *tls);
