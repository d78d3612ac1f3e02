/* Keeps a link on each of the two ports to every other server, and sends the cluster's messages on them. */
#pragma once

#include "auth/sasl_credentials.h"
#include "cluster/cluster.h"
#include "config/config.h"
#include "net/net.h"

struct mesh;

/* `tls` may be NULL. All arguments must outlive it. */
struct mesh *mesh_new(uv_loop_t *loop, struct net *net, const struct config *config, struct net_tls *tls,
                      const struct sasl_credentials *sasl, struct cluster *cluster);
/* As a port_plan's `listen`, for the configuration's `quorum` or `election`. */
int mesh_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err);
void mesh_free(struct mesh *mesh);

/* These two are the cluster host's. */
void mesh_send(struct mesh *mesh, uint64_t peer_id, enum peer_port port, struct slice head,
               struct slice body);
void mesh_members_changed(struct mesh *mesh);

/* Before the cluster's turn: drops links that have failed or fallen silent, and dials. */
void mesh_tend(struct mesh *mesh);
/* After it: one write a link. */
void mesh_flush(struct mesh *mesh);
