/* The links between servers: two for each pair where either lists the other, redialled when they break. */
#pragma once

#include "server.h"

struct network *network_new(struct world *world);

/* The cluster host's `send`; `arg` is the server. */
void network_send(void *arg, uint64_t peer_id, enum peer_port port, struct slice head, struct slice body);
/* The process has ended. Its peers learn of that only if the kernel is there to tell them. */
void network_orphan(struct server *server, bool peers_are_told);

/* Faults. */
void network_reset(struct server *server, uint64_t peer_id, enum peer_port port);
/* What is sent meanwhile is lost, or else held up until the end. */
void network_block(struct server *from, uint64_t to, enum peer_port port, uint64_t until_us, bool loses);
/* Until then, messages are lost, doubled and overtaken at random. */
void network_storm(struct world *world, uint64_t until_us);
/* What is already held up stays so. */
void network_heal(struct world *world);
