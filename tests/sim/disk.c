/* A server's two disk threads, and what can befall its folders. A job takes time before it runs and before
 * the loop hears of it, so a crash can fall on either side. */
#include "base/random.h"
#include "plan.h"
#include "server.h"

#include <stdlib.h>

#define FULL_RETRY_US (100 * MS)

static struct store_job *job_of(struct list_link *link)
{
    return CONTAINER_OF(link, struct store_job, link);
}

static void note_done(struct server *server, const struct store_job *job)
{
    uint64_t *counters = server->world->counters;
    struct meta meta;
    struct error err;
    if (job->error) {
        return;
    }
    if (job->kind == STORE_SAVE_META && meta_decode(buf_slice(&job->bytes), &meta, &err) == 0) {
        server->has_meta = true;
        server->whole = meta.phase == PHASE_MEMBER && meta.ensemble_id != 0;
    } else if (job->kind == STORE_COMMIT_DRAFT) {
        counters[job->draft == STORE_DRAFT_OWN ? COUNT_SNAPSHOTS : COUNT_INSTALLS]++;
    }
    counters[COUNT_LOG_READS] += job->kind == STORE_READ_ENTRIES;
}

static void report(struct world *world, const struct event *event)
{
    (void)world;
    struct server *server = event->process;
    for (struct list_link *link; (link = list_pop(&server->disk.lanes[event->number].done));) {
        note_done(server, job_of(link));
        cluster_job_done(server->cluster, job_of(link));
    }
    server_wake(server);
}

static void run_lane(struct world *world, const struct event *event);

static void plan_run(struct server *server, enum store_lane lane, uint64_t wait_us)
{
    struct world *world = server->world;
    uint64_t limit_us = world->now_us < server->disk.slow_until_us ? 400 * MS : world->plan->sync_us;
    server->disk.lanes[lane].running = true;
    world_after(world, wait_us + world_between(world, limit_us / 8, limit_us),
                (struct event){run_lane, .number = lane, .process = server});
}

static void run_lane(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    struct disk *disk = &server->disk;
    enum store_lane which = (enum store_lane)event->number;
    struct lane *lane = &disk->lanes[which];
    if (world->now_us < disk->hung_until_us) {
        world_at(world, disk->hung_until_us, *event);
        return;
    }
    if (world->now_us >= disk->full_until_us) {
        memory_fs_set_room(disk->fs, MEMORY_FS_UNLIMITED);
    }
    enum store_progress progress = store_run(server->store, which, &lane->queue, &lane->done);
    if (memory_fs_halted(disk->fs)) {
        world->counters[COUNT_MID_JOB_CRASHES]++;
        server_crash(server, disk->planned_crash);
        return;
    }
    if (!list_empty(&lane->done)) {
        world_after(world, world_between(world, 5, 100),
                    (struct event){report, .number = which, .process = server});
    }
    world->counters[COUNT_DISK_FULL] += progress == STORE_FULL;
    lane->running = false;
    if (progress != STORE_IDLE) {
        plan_run(server, which, progress == STORE_FULL ? FULL_RETRY_US : 0);
    }
}

void disk_take_job(void *arg, struct store_job *job)
{
    struct server *server = arg;
    struct disk *disk = &server->disk;
    enum store_lane lane = store_job_lane(job);
    if (job->kind == STORE_APPEND) {
        server->world->counters[COUNT_TRUNCATIONS] += job->entries[0]->index <= disk->last_appended;
        disk->last_appended = job->entries[job->entry_count - 1]->index;
    } else if (job->kind == STORE_COMMIT_DRAFT && job->draft == STORE_DRAFT_RECEIVED) {
        disk->received_index = MAX(disk->received_index, job->index);
    }
    list_append(&disk->lanes[lane].queue, &job->link);
    if (!disk->lanes[lane].running) {
        plan_run(server, lane, 0);
    }
}

void disk_drop_jobs(struct disk *disk)
{
    for (struct lane *lane = disk->lanes; lane < disk->lanes + STORE_LANES; lane++) {
        for (struct list_link *link; (link = list_pop(&lane->queue)) || (link = list_pop(&lane->done));) {
            store_job_free(job_of(link));
        }
        lane->running = false;
    }
}

void disk_wipe(struct server *server)
{
    TRACE(server->world, "server %" PRIu64 " has its folders emptied", server->id);
    memory_fs_free(server->disk.fs);
    server->disk = (struct disk){.fs = memory_fs_new(random_next(&server->world->random))};
    server->has_meta = server->whole = false;
}

struct copy {
    const struct memory_fs *from;
    struct memory_fs *to;
    const char *dir;
};

static void copy_file(void *arg, const char *name)
{
    const struct copy *copy = arg;
    char *path = must_format("%s/%s", copy->dir, name);
    memory_fs_put(copy->to, path, memory_fs_contents(copy->from, path));
    free(path);
}

static void copy_folder(struct memory_fs *from, struct memory_fs *to, const char *dir)
{
    struct error err;
    int rc = fs_list(memory_fs_interface(from), dir, copy_file, &(struct copy){from, to, dir}, &err);
    ASSERT(rc == 0);
}

void disk_wipe_log(struct server *server)
{
    TRACE(server->world, "server %" PRIu64 " has its log folder emptied", server->id);
    struct memory_fs *fresh = memory_fs_new(random_next(&server->world->random));
    copy_folder(server->disk.fs, fresh, DATA_DIR "/paddock");
    memory_fs_free(server->disk.fs);
    server->disk.fs = fresh;
    server->disk.damaged = true;
    server->whole = false;
}

void disk_clone(struct server *server, const struct server *original)
{
    disk_wipe(server);
    TRACE(server->world, "server %" PRIu64 " gets a copy of server %" PRIu64 "'s", server->id, original->id);
    copy_folder(original->disk.fs, server->disk.fs, DATA_DIR "/paddock");
    copy_folder(original->disk.fs, server->disk.fs, LOG_DIR "/paddock");
    server->has_former_log = true;
}

/* A snapshot from the leader replaces all that came before it, and a second damage may hit the fall-back from
 * the first. In both cases the server rightly refuses to start. */
void disk_damage_newest_snapshot(struct server *server)
{
    struct disk *disk = &server->disk;
    uint64_t *indexes;
    size_t count;
    struct error err;
    int rc = fs_list_numbered(memory_fs_interface(disk->fs), DATA_DIR "/paddock", "snapshot-", &indexes,
                              &count, &err);
    ASSERT(rc == 0);
    if (count > 0 && indexes[0] > disk->received_index && !disk->damaged) {
        char *path = fs_numbered_path(DATA_DIR "/paddock", "snapshot-", indexes[0]);
        TRACE(server->world, "server %" PRIu64 " has a byte flipped in %s", server->id, path);
        memory_fs_flip(disk->fs, path,
                       world_between(server->world, 0, memory_fs_contents(disk->fs, path).len - 1));
        server->world->counters[COUNT_DAMAGED_SNAPSHOTS]++;
        disk->damaged = true;
        free(path);
    }
    free(indexes);
}
