/* The Apache server beside this one, which `follow` names. This is the host of src/follow: it links to
 * Apache's leader, and for a cut-over it takes the neighbour's ports, fences it and reads its files. */
#pragma once

#include "auth/credentials.h"
#include "follow/follow.h"
#include "server/clients.h"

struct neighbour;

/* All must outlive it. */
struct neighbour_parts {
    uv_loop_t *loop;
    struct net *net;
    const struct config *config;
    const struct credentials *credentials; /* the neighbour's */
    struct cluster *cluster;
    struct clients *clients; /* for the neighbour's ports */
};

/* Before the cluster's first turn. */
struct neighbour *neighbour_new(struct neighbour_parts parts);
/* After the service has been freed. */
void neighbour_free(struct neighbour *neighbour);
const struct follow *neighbour_follow(const struct neighbour *neighbour);
/* Why it is not armed though it was to be; or empty. The text stays in place for the neighbour's life. */
const char *neighbour_refusal(const struct neighbour *neighbour);
/* After service_advance. Returns the milliseconds until the next turn is due at the latest. */
uint64_t neighbour_tend(struct neighbour *neighbour);
