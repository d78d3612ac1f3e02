/* Moving this server's clients to the others before maintenance. A drain is kept only in memory. Its stage is
 * the cluster's to hold, since the peers are told of it and the leadership depends on it. */
#pragma once

#include "service/endpoint.h"

/* Set the first two, and zero the rest. */
struct drain {
    struct service_context *context;
    struct endpoints *endpoints;
    uint32_t clients_per_second;
    uint64_t next_us; /* when the next client is due to be closed */
};

/* NULL, or why not, as words that follow the server's name. */
const char *drain_begin(struct drain *drain, uint32_t clients_per_second);
void drain_end(struct drain *drain);
/* Many times a second. */
void drain_run(struct drain *drain);
