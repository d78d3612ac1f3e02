/* The client ports: streams on one side, the service's connections on the other. */
#pragma once

#include "auth/sasl_credentials.h"
#include "config/config.h"
#include "monitor/status.h"
#include "server/io_threads.h"
#include "service/service.h"

struct clients;

/* For the I/O threads. */
extern const struct io_handlers clients_handlers;

/* `tls` may be NULL. All arguments must outlive it. */
struct clients *clients_new(struct net *net, struct io_threads *threads, const struct config *config,
                            struct net_tls *tls, const struct sasl_credentials *sasl, struct service *service,
                            struct clients_metrics *metrics);
/* As a port_plan's `listen`, for the configuration's `client` or `secure_client`. */
int clients_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err);
/* Whether either port is open. */
bool clients_listening(const struct clients *clients);
/* Closes the ports, and leaves the connections. */
void clients_stop_listening(struct clients *clients);
/* After the service has been freed, which closes the connections. */
void clients_free(struct clients *clients);
