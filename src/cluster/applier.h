/* Keeps the state machine in step with what is committed, by applying entries or installing the leader's
 * snapshot, and tells the other parts what follows from that for them. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "bootstrap/seeding.h"
#include "cluster/divergence.h"
#include "cluster/forwarder.h"
#include "cluster/reconfig.h"
#include "cluster/relay.h"
#include "cluster/retention.h"
#include "cluster/server_lines.h"

/* All is lent. */
struct applier_parts {
    const struct raft_parts *raft;
    struct machine *machine;
    struct state_trash *trash; /* which it empties, a little in each turn */
    const struct cluster_options *options;
    const struct cluster_host *host;
    const struct cluster_listener *listener;
    struct cluster_metrics *metrics;
    struct bootstrap *bootstrap;
    struct seeding *seeding;
    struct proposer *proposer;
    struct forwarder *forwarder;
    struct reconfig *reconfig;
    struct divergence *divergence;
    struct snapshotter *snapshotter;
    struct retention *retention;
    struct server_lines *lines;
    const struct cluster_relay *relay; /* zeroed if there is none */
};

struct applier *applier_new(struct applier_parts parts);
void applier_free(struct applier *applier);
/* The ensemble was bootstrapped, a reconfig began or ended, or the whole state machine is new. Others need
 * call it only at the start. */
void applier_ensemble_changed(struct applier *applier);

/* Applies a bounded amount. True if the listener has paused it, and then the next call goes on from there. */
bool applier_run(struct applier *applier);
bool applier_has_work(const struct applier *applier);
/* Whether this server leads with all earlier entries applied. The listener is told of each change. */
void applier_set_leading(struct applier *applier, bool leading);
bool applier_is_leading(const struct applier *applier);
