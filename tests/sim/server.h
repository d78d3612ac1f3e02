/* A simulated machine, and the server process on it: the real cluster, service and store behind a host that
 * does what src/server does. */
#pragma once

#include "service/service.h"
#include "support/memory_fs.h"
#include "world.h"

#define DATA_DIR "/data"
#define LOG_DIR "/log"

enum { SYNCS_MAX = 4 };

struct disk_queue {
    struct list jobs, done;
    bool running;
};

struct disk {
    struct memory_fs *fs;
    struct disk_queue queues[STORE_QUEUES];
    struct store_sync *syncs[SYNCS_MAX]; /* a ring of those that overlap */
    uint64_t syncs_begun, syncs_ended;
    uint64_t slow_until_us, hung_until_us, full_until_us;
    uint64_t last_appended;
    uint64_t received_index;            /* of the newest snapshot that came from a leader */
    enum memory_fs_crash planned_crash; /* how the process ends if `fs` halts */
    bool sync_will_fail;
    bool has_lost_entries;     /* so that it may set its data aside */
    uint64_t snapshots_to_rot; /* each of the next so many is damaged once it is written */
};

/* What is done between the end of a process and the next start. */
enum ending { ENDS_PLAINLY, ENDS_CLEANLY, ENDS_CLEANLY_AND_LOSES_TAIL, ENDS_TO_START_OVER, ENDS_WIPED };

/* What a process showed at the last check of its invariants. */
struct standing {
    uint64_t ensemble_id, term;
    uint64_t leader_id; /* the one that it has known in this term, if any */
    uint64_t last_index, committed_index, applied_index;
    bool leads;
};

struct server {
    struct world *world;
    uint64_t id;
    bool in_use; /* it has a configuration, and is started again whenever it ends */
    struct cluster_options options;
    enum version version; /* of the Paddock that is installed */
    struct disk disk;
    bool has_meta;
    bool joins_only;        /* as with db.autocreate=false */
    uint64_t settled_lines; /* the `configured_hash` of its meta record */
    bool has_former_log;    /* from before a new bootstrap, which the witness has forgotten */
    bool is_stranger;       /* it runs on that log, and belongs to no ensemble any more */
    bool was_stranger;      /* so that its messages may still be on their way */
    bool is_forked;         /* it may hold entries that the witness has forgotten since a rollback */
    bool whole; /* its disk holds all that the ensemble may count on: it has been a member since any wipe */
    int64_t wall_clock_offset_ms;
    uint64_t uptime_offset_us;

    /* The process. */
    uint64_t life; /* rises when it ends */
    struct store *store;
    struct cluster *cluster; /* NULL while it is down */
    struct service *service;
    struct follow *follow;
    bool neighbour_is_busy;
    unsigned listed; /* bits by id: the servers that it keeps links to */
    bool members_stale, turn_planned, leads;
    uint64_t paused_until_us, timer_us, due_us;
    uint64_t idle_turns;
    struct standing standing;
    enum ending ending;
    uint64_t down_us; /* how long it stays down when it next ends */
};

struct server *server_new(struct world *world, uint64_t id);
void server_free(struct server *server);

static inline bool server_is_paused(const struct server *server)
{
    return server->world->now_us < server->paused_until_us;
}

/* Whether the simulator may call into it now. */
static inline bool server_is_awake(const struct server *server)
{
    return server->cluster && !server_is_paused(server);
}

/* Does nothing unless it is in use and down. */
void server_start(struct server *server);
void server_start_after(struct server *server, uint64_t delay_us);
/* It starts again after `down_us`. */
void server_crash(struct server *server, enum memory_fs_crash kind);
void server_stop(struct server *server);
void server_pause(struct server *server, uint64_t duration_us);
/* Something was fed to it, so it takes a turn soon. */
void server_wake(struct server *server);
/* On a server that is down: what a lone server would refuse to start with. Its code is 0 if there is nothing.
 */
struct error server_find_loss(struct server *server);
/* On a server that is down. `*mark` is what its folders say of the log, and the result where that really
 * ends. */
struct log_position server_find_log_end(struct server *server, struct log_position *mark);
/* On an empty server that is down. */
void server_plant_seed(struct server *server);
/* What `paddock reseed` does, on a server that is down. Returns the seed's header. */
struct seed_header server_reseed(struct server *server);

void invariants_check(struct server *server);

/* disk.c */
void disk_take_job(void *arg, struct store_job *job);
void disk_drop_jobs(struct server *server);
/* All that its folders hold at this moment, for disk_replace. */
struct memory_fs *disk_copy(const struct server *server);

/* These are for a server that is down. */
void disk_replace(struct server *server, struct memory_fs *copy);
void disk_wipe(struct server *server);
void disk_wipe_log(struct server *server);
void disk_clone(struct server *server, struct memory_fs *original);
/* Flips a byte in an old segment. */
void disk_damage_log(struct server *server);
/* As a server does that stops cleanly. */
void disk_await_syncs(struct server *server);
/* Cuts, zeroes or changes records that are known to be synced: all of them after a clean stop, and else those
 * before the mark. A server without peers must refuse to start, and then gets its file back. */
void disk_lose_tail(struct server *server, bool stopped_cleanly);

/* Does nothing unless there is something to fall back to. */
void disk_damage_newest_snapshot(struct server *server);
