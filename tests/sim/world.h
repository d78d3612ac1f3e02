/* One simulated run: its time, its randomness, and the events that are to come. Everything follows from the
 * seed, so a run replays exactly. */
#pragma once

#include "base/list.h"
#include "base/slice.h"

#include <inttypes.h>

/* Time is in microseconds. */
#define MS UINT64_C(1000)
#define SECOND (1000 * MS)
#define NEVER UINT64_MAX

enum { SERVERS_MAX = 7, CLIENTS_MAX = 4, CONTENDERS_MAX = 3, PROMISE_BYTES_MAX = 64 };

/* What is counted over all runs, to show that the faults bite. */
#define COUNTERS(X)                                                                                          \
    X(WRITES, "writes acknowledged")                                                                         \
    X(WRITES_UNANSWERED, "writes left unanswered")                                                           \
    X(READS, "reads")                                                                                        \
    X(SYNCS, "syncs")                                                                                        \
    X(MULTIS, "multis applied")                                                                              \
    X(MULTIS_FAILED, "multis rolled back")                                                                   \
    X(CZXID_CHECKS, "of both, with a checkCzxid")                                                            \
    X(MULTIS_TOO_NEW, "multis refused before version 2")                                                     \
    X(RAISES, "counters raised")                                                                             \
    X(SUBTREES, "subtrees deleted")                                                                          \
    X(SUBTREES_DENIED, "subtrees kept by an ACL")                                                            \
    X(SUBTREES_TOO_NEW, "subtrees kept before version 2")                                                    \
    X(PAGES, "pages of children")                                                                            \
    X(ACLS_SET, "ACLs set")                                                                                  \
    X(AUTHS, "identities added")                                                                             \
    X(DENIED, "requests denied by an ACL")                                                                   \
    X(BACKUPS, "backups checked")                                                                            \
    X(BACKUPS_FAILED, "backups refused or failed")                                                           \
    X(EVENTS, "events of one-time watches")                                                                  \
    X(EVENTS_PERSISTENT, "events of persistent watches")                                                     \
    X(EVENTS_RECURSIVE, "events of recursive watches")                                                       \
    X(EVENTS_CAUGHT_UP, "watch events after a move")                                                         \
    X(LIBRARY_CALLS, "calls through libpaddock")                                                             \
    X(LOCK_SEARCHES, "searches for a lock's node")                                                           \
    X(LOCKS, "locks taken")                                                                                  \
    X(TURNS, "of those, by a turn")                                                                          \
    X(EARLY_TURNS, "of those, ahead of the log")                                                             \
    X(GUARDED_WRITES, "writes under the lock")                                                               \
    X(RESUMES, "sessions resumed")                                                                           \
    X(EXPIRIES, "sessions expired")                                                                          \
    X(ENDS_IN_PARTS, "parts of sessions' ends and of subtrees")                                              \
    X(HOLDERS_EXPIRED, "lock holders expired")                                                               \
    X(EVICTIONS, "sessions evicted")                                                                         \
    X(LEADER_MOVES, "leaders moved by an order")                                                             \
    X(DRAINS, "drains")                                                                                      \
    X(READ_ONLY_SESSIONS, "read-only sessions")                                                              \
    X(ELECTIONS, "leaders elected")                                                                          \
    X(TRUNCATIONS, "logs truncated")                                                                         \
    X(LOG_READS, "log reads from disk")                                                                      \
    X(SNAPSHOTS, "snapshots taken")                                                                          \
    X(INSTALLS, "snapshots received")                                                                        \
    X(KILLS, "kills")                                                                                        \
    X(POWER_CUTS, "power cuts")                                                                              \
    X(MID_JOB_CRASHES, "crashes inside a disk job")                                                          \
    X(STOPS, "graceful stops")                                                                               \
    X(PAUSES, "pauses")                                                                                      \
    X(CLOCK_JUMPS, "clock jumps")                                                                            \
    X(PARTITIONS, "partitions")                                                                              \
    X(LINK_RESETS, "links reset")                                                                            \
    X(LINK_TIMEOUTS, "links closed for silence")                                                             \
    X(LOST, "messages lost")                                                                                 \
    X(DOUBLED, "messages doubled")                                                                           \
    X(OVERTAKEN, "messages overtaken")                                                                       \
    X(OVERLAPS, "syncs that overlapped another")                                                             \
    X(DISK_HANGS, "disks hung")                                                                              \
    X(DISK_FULL, "appends that found no room")                                                               \
    X(FAILED_SYNCS, "servers stopped by a failed sync")                                                      \
    X(DAMAGED_SNAPSHOTS, "snapshots damaged")                                                                \
    X(DAMAGED_LOGS, "logs damaged")                                                                          \
    X(CUT_LOGS, "logs that lost their end")                                                                  \
    X(SET_ASIDE, "histories set aside")                                                                      \
    X(ROLLBACKS, "majorities put back from copies")                                                          \
    X(WIPES, "folders emptied")                                                                              \
    X(RECONFIGS, "reconfigs done")                                                                           \
    X(RECONFIGS_REFUSED, "reconfigs refused or undone")                                                      \
    X(EDITS, "changes made by edited lines")                                                                 \
    X(EDITS_AFTER_RECONFIG, "of those, after a reconfig")                                                    \
    X(EDITS_ROLLED_BACK, "edits rolled back")                                                                \
    X(SEEDED, "ensembles bootstrapped from seeds")                                                           \
    X(SHRUNK, "of those, on fewer servers")                                                                  \
    X(TREES_REPLACED, "unused trees replaced by a late seed")                                                \
    X(SEEDS_REFUSED, "late seeds refused for a used tree")                                                   \
    X(UPGRADES, "servers upgraded")                                                                          \
    X(DOWNGRADES, "servers downgraded")                                                                      \
    X(VERSIONS_RAISED, "versions made active")                                                               \
    X(STRANGERS, "messages of another ensemble refused")                                                     \
    X(RELAYED, "writes sent to Apache")                                                                      \
    X(APACHE_SNAPSHOTS, "trees sent by Apache")                                                              \
    X(CUT_OVERS, "cut-overs")                                                                                \
    X(TAIL_RECORDS, "transactions that only a cut-over committed")                                           \
    X(WHOLE_READS, "neighbours read whole")                                                                  \
    X(FENCES_LIFTED, "fences lifted")                                                                        \
    X(DRILLS, "timed failovers")

#define COUNTER_CONSTANT(name, text) COUNT_##name,
enum counter { COUNTERS(COUNTER_CONSTANT) COUNTER_KINDS };

struct world;
struct server;

struct event {
    void (*happen)(struct world *world, const struct event *event);
    void *subject;
    uint64_t number;
    /* If set, the event waits while that process is paused, and is dropped if the process has ended. */
    struct server *process;
    struct slice bytes; /* copied when the event is planned */
};

struct world {
    uint64_t seed, now_us;
    uint64_t random;
    uint64_t fingerprint; /* of all that has happened */
    bool tracing, over;
    uint64_t *counters;
    char *broken_promise;
    struct agenda *agenda;

    struct plan *plan;
    struct network *network;
    struct witness *witness;
    struct apache *apache; /* NULL unless the ensemble begins by following one */
    struct server *servers[SERVERS_MAX];
    const struct server *speaker; /* whose code is running, for its log lines */
    size_t client_count;
    struct client *clients[CLIENTS_MAX];
    size_t contender_count;
    struct contender *contenders[CONTENDERS_MAX];
    struct list sockets;
};

void world_at(struct world *world, uint64_t at_us, struct event event);
void world_after(struct world *world, uint64_t delay_us, struct event event);
/* Runs events until one sets `over`, and drops the rest. */
void world_run(struct world *world);

/* From `low` to `high`, both included. */
uint64_t world_between(struct world *world, uint64_t low, uint64_t high);
/* The same range, with each order of magnitude about as likely as the next. */
uint64_t world_spread(struct world *world, uint64_t low, uint64_t high);
bool world_one_in(struct world *world, uint64_t count);
void world_absorb(struct world *world, struct slice bytes);

#define TRACE(world, ...) ((world)->tracing ? world_trace(world, __VA_ARGS__) : (void)0)
void world_trace(const struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);

/* Ends the process, naming the promise that was broken and how. */
#define CHECK(world, condition, promise, ...)                                                                \
    ((condition) ? (void)0 : world_fail(world, promise, __VA_ARGS__))
_Noreturn void world_fail(const struct world *world, const char *promise, const char *format, ...)
    PRINTF_LIKE(3, 4);
