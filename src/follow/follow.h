/* Following a live Apache ZooKeeper ensemble, until a cut-over makes Paddock decide the writes. Nothing here
 * runs without a `follow` line. docs/following.md has the design.
 *
 * It does no I/O. The host carries one connection to Apache's leader, and does the tasks of cutover.h. Call
 * only from the cluster's thread. */
#pragma once

#include "follow/cutover.h"

/* As the neighbour's configuration has them. */
struct follow_options {
    uint64_t neighbour_id;
    struct members members;
    struct weights weights;
    uint32_t silence_ms; /* syncLimit ticks */
    bool is_fenced;
};

/* None of these may call back. */
struct follow_host {
    void *arg;
    /* Ends in follow_connected or follow_disconnected, unless `hang_up` comes first. The neighbour's own host
     * may be a wildcard. */
    void (*dial)(void *arg, const char *host, uint16_t port);
    void (*send)(void *arg, struct slice bytes);
    void (*hang_up)(void *arg);
};

struct follow;

/* Before the cluster's first turn. Free it after the service and before the cluster. */
struct follow *follow_new(struct cluster *cluster, const struct follow_options *options,
                          struct follow_host host);
void follow_free(struct follow *follow);
struct cutover *follow_cutover(const struct follow *follow);

/* Past TLS and SASL. */
void follow_connected(struct follow *follow);
void follow_receive(struct follow *follow, struct slice bytes);
/* The host has closed the connection. */
void follow_disconnected(struct follow *follow, const char *why);
/* After service_advance. */
void follow_flush(struct follow *follow);

struct follow_view {
    enum follow_stage stage;
    const char *state; /* "copying", "linked", "unlinked" or "cut over" */
    bool linked;
    uint64_t leader_id; /* Apache's, while linked */
    /* What Apache has sent and this server has not applied. Without a link, the time is that since the last.
     */
    uint64_t lag_transactions, lag_ms;
    uint64_t digests_compared, differences;
    bool armed;
    bool holds_neighbour; /* it may be fenced, or be about to be */
    size_t fenced;        /* Apache's servers */
};

struct follow_view follow_view(const struct follow *follow);
