/* What a seed makes of a run: its ensemble, its settings, and what is done to it.
 *
 * Most runs are rough. Faults of a few kinds, chosen by the seed, strike at random and overlap; then all is
 * mended, and the ensemble must recover. The rest are drills: one fault at a time strikes a healthy ensemble,
 * and clients must hardly notice. */
#pragma once

#include "server.h"

#define DATA_BYTES_MAX (500 * KIB)

enum stage {
    STAGE_FAULTS,
    STAGE_RECOVERY, /* every client must get somewhere */
    STAGE_QUIET,    /* clients only ping, and all servers must come to agree */
};

enum theme { THEME_PROCESSES, THEME_DISKS, THEME_NETWORK, THEME_SESSIONS, THEME_OPERATOR, THEMES };

/* A few runs have only one kind of fault, which others seldom reach: it needs a healthy ensemble of its size.
 */
enum focus { FOCUS_NONE, FOCUS_SHRINK, FOCUS_ROLLBACK, FOCUS_GROW, FOCUSES };
enum { FOCUS_EVERY = 10, FOLLOWS_AT = 5 }; /* seeds, and their last digit */

struct rollback {
    unsigned majority; /* bits by id; 0 until the copies are made */
    struct memory_fs *copies[SERVERS_MAX];
    bool needs_calm;
    bool one_is_away; /* of the majority, when the rest return */
};

struct late_seed {
    struct server *holder; /* NULL in most runs */
    uint64_t start_us;
    bool clients_wait;
    bool awaits_visit; /* by the first client, which makes a node and deletes it again */
    bool settled;      /* the seed has been taken in, or given up */
};

struct edits {
    bool active, rolled_back;
    bool goes_back; /* a second rolling back makes the edit again */
    struct members before, after;
    unsigned to_restart; /* bits by id */
    unsigned given;      /* those that have had the lines of `after` */
    uint64_t turn_back_us;
    uint64_t steps; /* that the ensemble has made since this edit began */
    bool needs_calm;
};

struct plan {
    enum stage stage;
    uint64_t faults_until_us, deadline_us;
    bool is_drill, awaits_expiry, overlaps_syncs;
    bool follows; /* an Apache ensemble, and then its members and versions stay as they are */

    struct cluster_options options; /* with the first members */
    struct service_options service_options;
    size_t segment_bytes, data_bytes;
    bool keeps_history;
    uint64_t history_bytes_max; /* 0 if it is never trimmed */
    uint64_t latency_us, sync_us, link_silence_us;
    uint64_t think_us; /* between a client's bursts of requests, at most */

    int64_t lock_token; /* of the last holder */
    bool takes_turns;
    struct buf guarded_writes; /* holder.c's */

    /* faults.c */
    enum theme theme;
    enum focus focus;
    uint64_t fault_kinds, fault_gap_us;
    uint64_t ambushes; /* how many more leaders are struck as soon as they are elected */
    uint64_t snipes;   /* how many more crashes are aimed at a milestone */
    bool relentless, prolonged;

    /* operator.c */
    int64_t reconfig_session; /* has asked for one that may yet be accepted; 0 if none has */
    struct configuration reconfig_target;
    bool rebootstrapped, bootstrap_needs_calm;
    struct memory_fs *stale_copy; /* of a standalone server's folders */

    struct edits edits;
    struct rollback rollback;
    struct late_seed late_seed;
    bool version_is_wanted;

    /* drill.c */
    const struct server *victim;
    bool steady;           /* no leader may be elected now */
    uint64_t write_us_max; /* for clients of the other servers */
    uint64_t drills_left, settle_by_us;
};

/* What outlives a run, even one that ends the process. */
struct outcomes {
    uint64_t counters[COUNTER_KINDS];
    char broken_promise[PROMISE_BYTES_MAX];
};

/* Runs one seed, and ends the process if a check fails. Returns the run's fingerprint. */
uint64_t plan_run_seed(uint64_t seed, bool tracing, struct outcomes *outcomes);

static inline bool plan_is_rough(const struct world *world)
{
    return !world->plan->is_drill && world->plan->stage == STAGE_FAULTS;
}

/* NULL if there is none; any of them if several believe that they are. */
struct server *plan_leader(const struct world *world);
/* What keeps the ensemble from being healthy, or NULL. */
const char *plan_ailment(const struct world *world);
void plan_end_faults(struct world *world);
/* Clients of both kinds, by id. NULL after the last. */
struct endpoint *plan_client(const struct world *world, size_t id);
/* For when history is replaced, so that what they have seen may be gone. */
void plan_restart_clients(struct world *world);
int32_t plan_session_timeout_ms(struct world *world);
/* How long a client waits before it asks for more. */
uint64_t plan_think_us(struct world *world);

void faults_begin(struct world *world);
void faults_note_leader(struct server *leader);
/* It has just asked its disk for something rare, such as storing a vote: a bad moment to crash. */
void faults_note_milestone(struct server *server);
/* Its client is about to release a turn, which may now reach the next waiter long before the leader. */
void faults_note_release(struct server *server);
void faults_mend(struct world *world);
/* In both directions, on both ports. */
void faults_isolate(struct server *server, uint64_t until_us, bool loses);

void drill_begin(struct world *world);

/* In a third of the rough runs. */
void management_begin(struct world *world);
/* Whether every evicted session has ended. */
bool management_is_settled(const struct world *world);

/* operator.c: what people do to an ensemble, within its documented limits. */
void operator_put_member(struct members *members, uint64_t id, bool observer);
void operator_provide(struct server *server, const struct members *members);
void operator_members(const struct world *world, struct members *members);
/* Whether a reconfig has been asked for and has not ended. */
bool operator_is_changing(const struct world *world);
/* Whether the members, which it gives, would mend one more that loses its data. */
bool operator_can_spare_one(const struct world *world, struct configuration *configuration);
bool operator_may_harm(const struct server *server, struct configuration *configuration);
void operator_wipe(struct server *server);
void operator_reconfigure(struct server *server);
/* Once it is resumed or ended, what it asked before is refused. */
void operator_note_session(struct world *world, int64_t session_id);
void operator_retire(struct server *server);
void operator_rebootstrap(struct server *server);
/* Whether a fault now could let empty servers bootstrap an ensemble without the one that has the data, or
 * hide from a server that the majority has been put back. */
bool operator_needs_calm(const struct world *world);

/* edits.c: edited server lines, and restarts in any order. */
void edits_choose(struct world *world);
/* The configuration `now` is committed, and follows `before`. */
void edits_check_step(struct world *world, const struct configuration *before,
                      const struct configuration *now);
bool edits_need_calm(const struct world *world);
/* Whether something is under way that the operator does not mix with another. */
bool operator_is_busy(const struct world *world);

void rollback_begin(struct server *server);

/* Before any server starts. */
void late_seed_choose(struct world *world);
bool late_seed_keeps_away(const struct world *world, const struct endpoint *client);
/* Whether the client that is let in may ask for nothing but that visit. */
bool late_seed_awaits_visit(const struct world *world);
/* A seed has become the tree. */
void late_seed_note_bootstrap(struct world *world, bool replaces_a_tree);
/* If it may, its folders are emptied when it ends. */
bool late_seed_may_give_up(struct server *server);

/* Before any server starts. */
void versions_choose(struct world *world);
void versions_swap(struct server *server);
void versions_use_newest(struct server *server);
void versions_check_raise(struct world *world, enum version version);
/* Once a feature has asked for the newest version, upgrades every server. Returns what is still to come. */
const char *versions_finish_upgrade(struct world *world);
