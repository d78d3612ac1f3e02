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
    bool is_milestone =
        job->kind == STORE_SAVE_META || job->kind == STORE_RESET_LOG || job->kind == STORE_RETIRE_SEED;
    if (job->kind == STORE_APPEND) {
        bool truncates = job->entries[0]->index <= disk->last_appended;
        is_milestone = truncates || job->entries[0]->type == ENTRY_ROSTER;
        server->world->counters[COUNT_TRUNCATIONS] += truncates;
        disk->last_appended = job->entries[job->entry_count - 1]->index;
    } else if (job->kind == STORE_COMMIT_DRAFT && job->draft == STORE_DRAFT_RECEIVED) {
        disk->received_index = MAX(disk->received_index, job->index);
        is_milestone = true;
    }
    if (is_milestone) {
        faults_note_milestone(server);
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
    server->has_meta = server->whole = server->has_former_log = server->is_stranger = false;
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

static size_t list_numbered(struct disk *disk, const char *dir, const char *prefix, uint64_t **numbers)
{
    size_t count;
    struct error err;
    int rc = fs_list_numbered(memory_fs_interface(disk->fs), dir, prefix, numbers, &count, &err);
    ASSERT(rc == 0);
    return count;
}

/* Returns the offset. */
static uint64_t flip_some_byte(struct server *server, const char *path)
{
    struct world *world = server->world;
    uint64_t offset = world_between(world, 0, memory_fs_contents(server->disk.fs, path).len - 1);
    TRACE(world, "server %" PRIu64 " has byte %" PRIu64 " of %s flipped", server->id, offset, path);
    memory_fs_flip(server->disk.fs, path, offset);
    return offset;
}

/* The newest segments are spared, since damage to the last sync's records passes for a torn write. */
bool disk_damage_log(struct server *server)
{
    uint64_t *numbers;
    struct error err;
    bool refuses = false;
    /* Recovery clears away the files that the log no longer needs. */
    size_t count = server_can_recover(server, &err)
                       ? list_numbered(&server->disk, LOG_DIR "/paddock", "log-", &numbers)
                       : SIZE_MAX;
    CHECK(server->world, count != SIZE_MAX, "recovery", "server %" PRIu64 " cannot start: %s", server->id,
          err.text);
    if (count > 2) {
        char *path =
            fs_numbered_path(LOG_DIR "/paddock", "log-", numbers[world_between(server->world, 2, count - 1)]);
        uint64_t offset = flip_some_byte(server, path);
        refuses = !server_can_recover(server, &err);
        CHECK(server->world, !refuses || strstr(err.text, path), "damage is named", "%s", err.text);
        server->world->counters[COUNT_DAMAGED_LOGS] += refuses;
        memory_fs_flip(server->disk.fs, path, offset);
        free(path);
    }
    free(numbers);
    return refuses;
}

/* A snapshot from the leader replaces all that came before it, and a second damage may hit the fall-back from
 * the first. In both cases the server rightly refuses to start. */
void disk_damage_newest_snapshot(struct server *server)
{
    struct disk *disk = &server->disk;
    uint64_t *indexes;
    size_t count = list_numbered(disk, DATA_DIR "/paddock", "snapshot-", &indexes);
    if (count > 0 && indexes[0] > disk->received_index && !disk->damaged) {
        char *path = fs_numbered_path(DATA_DIR "/paddock", "snapshot-", indexes[0]);
        (void)flip_some_byte(server, path);
        server->world->counters[COUNT_DAMAGED_SNAPSHOTS]++;
        disk->damaged = true;
        free(path);
    }
    free(indexes);
}
