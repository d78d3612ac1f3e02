/* The connection to Apache's leader, for src/follow: the socket, and TLS and SASL as Apache's servers use
 * them with each other. */
#pragma once

#include "auth/credentials.h"
#include "follow/follow.h"
#include "net/net.h"

struct apache_link;

/* `credentials` are the neighbour's. All arguments must outlive it. */
struct apache_link *apache_link_new(uv_loop_t *loop, struct net *net, const struct config *config,
                                    const struct credentials *credentials);
void apache_link_free(struct apache_link *link);
struct follow_host apache_link_host(struct apache_link *link);
/* Before the first dial. */
void apache_link_serve(struct apache_link *link, struct follow *follow);
