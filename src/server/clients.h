/* The client ports: streams on one side, the service's connections on the other. */
#pragma once

#include "config/config.h"
#include "net/net.h"
#include "server/sasl.h"
#include "service/service.h"

struct clients;

/* `tls` and `realm` may be NULL. All arguments must outlive it. */
struct clients *clients_listen(struct net *net, const struct config *config, struct net_tls *tls,
                               const struct sasl_realm *realm, struct service *service, struct error *err);
/* After the service has been freed, which closes the connections. */
void clients_free(struct clients *clients);
