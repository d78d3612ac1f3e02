/* A simulated machine, and the server process on it: the real cluster, service and store behind a host that
 * does what src/server does. */
#pragma once

#include "service/service.h"
#include "support/memory_fs.h"
#include "world.h"

#define DATA_DIR "/data"
#define LOG_DIR "/log"

struct lane {
    struct list queue, done;
    bool running;
};

struct disk {
    struct memory_fs *fs;
    struct lane lanes[STORE_LANES];
    uint64_t slow_until_us, hung_until_us, full_until_us;
    uint64_t last_appended;
    uint64_t received_index;            /* of the newest snapshot that came from a leader */
    enum memory_fs_crash planned_crash; /* how the process ends if `fs` halts */
    bool sync_will_fail, damaged;
};

struct server {
    struct world *world;
    uint64_t id;
    bool in_use; /* it has a configuration, and is started again whenever it ends */
    struct cluster_options options;
    struct disk disk;
    bool has_meta;
    bool has_former_log; /* from before a refounding, which the witness has forgotten */
    bool is_stranger;    /* it runs on that log, and belongs to no ensemble any more */
    bool was_stranger;   /* so that its messages may still be on their way */
    bool whole; /* its disk holds all that the ensemble may count on: it has been a member since any wipe */
    int64_t wall_clock_offset_ms;
    uint64_t uptime_offset_us;

    /* The process. */
    uint64_t life; /* rises when it ends */
    struct store *store;
    struct cluster *cluster; /* NULL while it is down */
    struct service *service;
    unsigned listed; /* bits by id: the servers that it keeps links to */
    bool members_stale, turn_planned, leads;
    uint64_t paused_until_us, timer_us, due_us;
    uint64_t idle_turns;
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
/* On a server that is down: whether its folders can be read. */
bool server_can_recover(struct server *server, struct error *err);
/* What `paddock reseed` does, on a server that is down. Returns the seed's header. */
struct seed_header server_reseed(struct server *server);

/* disk.c */
void disk_take_job(void *arg, struct store_job *job);
void disk_drop_jobs(struct disk *disk);
/* These four are for a server that is down. */
void disk_wipe(struct server *server);
void disk_wipe_log(struct server *server);
void disk_clone(struct server *server, const struct server *original);
/* Flips a byte in an old segment. True if the server then refuses to start, as it must for a byte in use. */
bool disk_damage_log(struct server *server);

/* Does nothing unless there is something to fall back to. */
void disk_damage_newest_snapshot(struct server *server);
