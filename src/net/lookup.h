/* Looking a host's name up, off the loop. A name that hangs delays neither another name, nor closing the
 * loop, nor the end of the process. Call only from the loop's thread. */
#pragma once

#include "net/net.h"

struct net_lookup;

/* `code` is getaddrinfo's. If it is 0, `addresses` are lent until net_lookup_close. */
typedef void (*net_lookup_done)(void *arg, int code, const struct addrinfo *addresses);

/* getaddrinfo for TCP. It blocks unless `flags` has AI_NUMERICHOST. Any thread may call it. */
int net_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses);
/* Whether `host` is an address in numbers, which needs no look-up. */
bool net_is_address(const char *host);

/* `done` runs once, from the loop. NULL for want of memory or of a thread. */
struct net_lookup *net_lookup_start(struct net *net, const char *host, uint16_t port, net_lookup_done done,
                                    void *arg);
/* At any time, also from `done`, which never runs afterwards. */
void net_lookup_close(struct net_lookup *lookup);

/* For net_free: lets go of the answers that were kept, and of those that are still to come. */
void net_lookups_forget(struct net *net);
