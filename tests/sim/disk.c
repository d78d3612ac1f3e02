/* A server's two disk threads, and what can befall its folders. A job takes time before it runs and before
 * the loop hears of it, so a crash can fall on either side. */
#include "base/random.h"
#include "past/files.h"
#include "plan.h"
#include "server.h"
#include "store/format.h"
#include "store/segment.h"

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
    if (job->kind == STORE_SAVE_META && meta_decode(buf_slice(&job->save_meta), &meta, &err) == 0) {
        server->has_meta = true;
        server->settled_lines = meta.configured_hash;
        server->whole = meta.hard_state.phase == PHASE_MEMBER && meta.hard_state.ensemble_id != 0;
    } else if (job->kind == STORE_FINISH_SNAPSHOT) {
        counters[job->finish_snapshot.file == STORE_SNAPSHOT_OWN ? COUNT_SNAPSHOTS : COUNT_INSTALLS]++;
        if (job->finish_snapshot.file == STORE_SNAPSHOT_OWN && server->disk.snapshots_to_rot > 0) {
            server->disk.snapshots_to_rot--;
            disk_damage_newest_snapshot(server);
        }
    }
    counters[COUNT_LOG_READS] += job->kind == STORE_READ_ENTRIES;
}

static void report(struct world *world, const struct event *event)
{
    (void)world;
    struct server *server = event->process;
    for (struct list_link *link; (link = list_pop(&server->disk.queues[event->number].done));) {
        note_done(server, job_of(link));
        cluster_job_done(server->cluster, job_of(link));
    }
    server_wake(server);
}

static void run_queue(struct world *world, const struct event *event);

static uint64_t step_us(struct server *server)
{
    struct world *world = server->world;
    uint64_t limit_us = world->now_us < server->disk.slow_until_us ? 400 * MS : world->plan->sync_us;
    return world_between(world, limit_us / 8, limit_us);
}

/* Where syncs overlap, writing takes little of the time. */
static void plan_run(struct server *server, enum store_queue which, uint64_t wait_us)
{
    bool overlaps = which == STORE_QUEUE_LOG && server->world->plan->overlaps_syncs;
    server->disk.queues[which].running = true;
    world_after(server->world, wait_us + step_us(server) / (overlaps ? SYNCS_MAX : 1),
                (struct event){run_queue, .number = which, .process = server});
}

/* False if the disk hangs, and the event then comes again. */
static bool disk_answers(struct world *world, const struct event *event)
{
    const struct disk *disk = &event->process->disk;
    if (world->now_us < disk->hung_until_us) {
        world_at(world, disk->hung_until_us, *event);
    } else if (world->now_us >= disk->full_until_us) {
        memory_fs_set_room(disk->fs, MEMORY_FS_UNLIMITED);
    }
    return world->now_us >= disk->hung_until_us;
}

/* False if the process has ended in that step. */
static bool end_step(struct server *server, enum store_queue which)
{
    struct world *world = server->world;
    if (memory_fs_halted(server->disk.fs)) {
        world->counters[COUNT_MID_JOB_CRASHES]++;
        server_crash(server, server->disk.planned_crash);
        return false;
    }
    if (!list_empty(&server->disk.queues[which].done)) {
        world_after(world, world_between(world, 5, 100),
                    (struct event){report, .number = which, .process = server});
    }
    return true;
}

static void run_oldest_sync(struct server *server)
{
    struct disk *disk = &server->disk;
    struct store_sync *sync = disk->syncs[disk->syncs_ended++ % SYNCS_MAX];
    store_sync_run(sync);
    store_sync_end(server->store, sync, &disk->queues[STORE_QUEUE_LOG].done);
}

void disk_await_syncs(struct server *server)
{
    while (server->disk.syncs_ended < server->disk.syncs_begun) {
        run_oldest_sync(server);
    }
}

static void end_oldest_sync(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    struct disk *disk = &server->disk;
    if (!disk_answers(world, event)) {
        return;
    }
    run_oldest_sync(server);
    if (end_step(server, STORE_QUEUE_LOG) && !disk->queues[STORE_QUEUE_LOG].running) {
        plan_run(server, STORE_QUEUE_LOG, 0);
    }
}

/* As src/server/sync_threads.c. False if the step is store_run's. */
static bool overlap(struct server *server, enum store_progress *progress)
{
    struct world *world = server->world;
    struct disk *disk = &server->disk;
    struct list *jobs = &disk->queues[STORE_QUEUE_LOG].jobs;
    uint64_t out = disk->syncs_begun - disk->syncs_ended;
    struct store_sync *sync =
        out < SYNCS_MAX && !list_empty(jobs) ? store_sync_begin(server->store, jobs) : NULL;
    if (sync) {
        disk->syncs[disk->syncs_begun++ % SYNCS_MAX] = sync;
        world->counters[COUNT_OVERLAPS] += out > 0;
        world_after(world, step_us(server), (struct event){end_oldest_sync, .process = server});
    }
    *progress = sync && !list_empty(jobs) ? STORE_MORE : STORE_IDLE;
    return sync || out > 0;
}

/* As src/server/history_thread.c. */
static void trim_history(struct server *server)
{
    uint64_t bytes_max = server->world->plan->history_bytes_max;
    struct past_files files = past_files_of(memory_fs_interface(server->disk.fs), DATA_DIR, LOG_DIR);
    const _Atomic bool stops = false;
    struct error err;
    size_t removed = 0;
    if (past_files_survey(&files, 0, &err) == 0 &&
        past_files_trim(&files, INT64_MIN, bytes_max, &stops, &removed, &err) == 0 && removed > 0 &&
        past_files_survey(&files, 0, &err) == 0) {
        CHECK(server->world, past_files_kept_bytes(&files) <= bytes_max, "history is bounded",
              "server %" PRIu64 " keeps %" PRIu64 " bytes", server->id, past_files_kept_bytes(&files));
    }
    past_files_free(&files);
}

static void run_queue(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    enum store_queue which = (enum store_queue)event->number;
    struct disk_queue *queue = &server->disk.queues[which];
    if (!disk_answers(world, event)) {
        return;
    }
    if (world->plan->history_bytes_max > 0 && !list_empty(&queue->jobs) &&
        job_of(queue->jobs.first)->kind == STORE_PRUNE) {
        trim_history(server);
    }
    enum store_progress progress;
    if (which != STORE_QUEUE_LOG || !world->plan->overlaps_syncs || !overlap(server, &progress)) {
        progress = store_run(server->store, which, &queue->jobs, &queue->done);
    }
    if (!end_step(server, which)) {
        return;
    }
    world->counters[COUNT_DISK_FULL] += progress == STORE_FULL;
    queue->running = false;
    if (progress != STORE_IDLE) {
        plan_run(server, which, progress == STORE_FULL ? FULL_RETRY_US : 0);
    }
}

void disk_take_job(void *arg, struct store_job *job)
{
    struct server *server = arg;
    struct disk *disk = &server->disk;
    enum store_queue which = store_job_queue(job);
    bool is_milestone =
        job->kind == STORE_SAVE_META || job->kind == STORE_RESET_LOG || job->kind == STORE_RETIRE_SEED;
    if (job->kind == STORE_APPEND) {
        bool truncates = job->append.entries.all[0]->index <= disk->last_appended;
        is_milestone = truncates || job->append.entries.all[0]->type == ENTRY_CONFIGURATION;
        server->world->counters[COUNT_TRUNCATIONS] += truncates;
        disk->last_appended = job->append.entries.all[job->append.entries.count - 1]->index;
    } else if (job->kind == STORE_FINISH_SNAPSHOT && job->finish_snapshot.file == STORE_SNAPSHOT_RECEIVED) {
        disk->received_index = MAX(disk->received_index, job->finish_snapshot.index);
        is_milestone = true;
    }
    if (is_milestone) {
        faults_note_milestone(server);
    }
    list_append(&disk->queues[which].jobs, &job->link);
    if (!disk->queues[which].running) {
        plan_run(server, which, 0);
    }
}

void disk_drop_jobs(struct server *server)
{
    struct disk *disk = &server->disk;
    while (disk->syncs_ended < disk->syncs_begun) {
        store_sync_end(server->store, disk->syncs[disk->syncs_ended++ % SYNCS_MAX], &disk->queues[0].done);
    }
    for (struct disk_queue *queue = disk->queues; queue < disk->queues + STORE_QUEUES; queue++) {
        for (struct list_link *link; (link = list_pop(&queue->jobs)) || (link = list_pop(&queue->done));) {
            store_job_free(job_of(link));
        }
        queue->running = false;
    }
}

void disk_wipe(struct server *server)
{
    TRACE(server->world, "server %" PRIu64 " has its folders emptied", server->id);
    memory_fs_free(server->disk.fs);
    server->disk = (struct disk){.fs = memory_fs_new(random_next(&server->world->random))};
    server->has_meta = server->whole = server->has_former_log = server->is_stranger = server->is_forked =
        false;
}

static void copy_folder(struct memory_fs *from, struct memory_fs *to, const char *dir)
{
    struct error err;
    struct buf names = {0};
    int rc = fs_list(memory_fs_interface(from), dir, &names, &err);
    ASSERT(rc == 0);
    TEXTS_EACH (name, names) {
        char *path = must_format("%s/%s", dir, name);
        memory_fs_put(to, path, memory_fs_contents(from, path));
        free(path);
    }
    buf_free(&names);
}

static void note_loss(struct server *server)
{
    server->disk.has_lost_entries = true;
    server->whole = false;
}

void disk_wipe_log(struct server *server)
{
    TRACE(server->world, "server %" PRIu64 " has its log folder emptied", server->id);
    struct memory_fs *fresh = memory_fs_new(random_next(&server->world->random));
    copy_folder(server->disk.fs, fresh, DATA_DIR "/paddock");
    memory_fs_free(server->disk.fs);
    server->disk.fs = fresh;
    note_loss(server);
}

struct memory_fs *disk_copy(const struct server *server)
{
    struct memory_fs *copy = memory_fs_new(random_next(&server->world->random));
    copy_folder(server->disk.fs, copy, DATA_DIR "/paddock");
    copy_folder(server->disk.fs, copy, LOG_DIR "/paddock");
    return copy;
}

void disk_replace(struct server *server, struct memory_fs *copy)
{
    memory_fs_free(server->disk.fs);
    server->disk.fs = copy;
}

void disk_clone(struct server *server, struct memory_fs *original)
{
    disk_wipe(server);
    TRACE(server->world, "server %" PRIu64 " gets a copy of another's", server->id);
    copy_folder(original, server->disk.fs, DATA_DIR "/paddock");
    copy_folder(original, server->disk.fs, LOG_DIR "/paddock");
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

/* A file whose format version has risen is taken for a newer Paddock's, so those bytes are spared. */
static void flip_some_byte(struct server *server, const char *path)
{
    struct world *world = server->world;
    uint64_t offset = world_between(world, 0, memory_fs_contents(server->disk.fs, path).len - 1);
    offset = offset >= 8 && offset < FORMAT_BYTES ? 0 : offset;
    TRACE(world, "server %" PRIu64 " has byte %" PRIu64 " of %s flipped", server->id, offset, path);
    memory_fs_flip(server->disk.fs, path, offset);
}

/* The newest segments are disk_lose_tail's. The byte may be one that is not in use. */
void disk_damage_log(struct server *server)
{
    uint64_t *numbers;
    struct log_position mark;
    (void)server_find_log_end(server,
                              &mark); /* Recovery clears away the files that the log no longer needs. */
    size_t count = list_numbered(&server->disk, LOG_DIR "/paddock", "log-", &numbers);
    if (count > 2) {
        char *path =
            fs_numbered_path(LOG_DIR "/paddock", "log-", numbers[world_between(server->world, 2, count - 1)]);
        flip_some_byte(server, path);
        struct error loss = server_find_loss(server);
        if (loss.code != 0) {
            CHECK(server->world, strstr(loss.text, path), "damage is named", "%s", loss.text);
            server->world->counters[COUNT_DAMAGED_LOGS]++;
            note_loss(server);
        } else {
            /* If the snapshot covers the damage, there is no falling back past it. */
            server->disk.received_index = UINT64_MAX;
        }
        free(path);
    }
    free(numbers);
}

static void spoil_from(struct server *server, const char *path, uint64_t offset)
{
    struct buf bytes = {0};
    buf_put_slice(&bytes, memory_fs_contents(server->disk.fs, path));
    uint64_t how = world_between(server->world, 0, 2);
    TRACE(server->world, "server %" PRIu64 " has %s spoiled from byte %" PRIu64, server->id, path, offset);
    ASSERT(offset < bytes.len);
    bytes.data[offset] ^= 0xff;
    if (how == 0) {
        bytes.len = offset;
    } else if (how == 1) {
        memset(bytes.data + offset + 1, 0, bytes.len - offset - 1);
    }
    memory_fs_put(server->disk.fs, path, buf_slice(&bytes));
    buf_free(&bytes);
}

void disk_lose_tail(struct server *server, bool stopped_cleanly)
{
    struct world *world = server->world;
    struct configuration configuration;
    struct log_position mark;
    bool is_alone = server->options.standalone;
    if (!server->whole || !(is_alone || operator_may_harm(server, &configuration))) {
        return;
    }
    struct log_position end = server_find_log_end(server, &mark);
    uint64_t synced = stopped_cleanly ? end.offset : mark.segment == end.segment ? mark.offset : 0;
    if (synced <= SEGMENT_HEADER_BYTES) {
        return;
    }
    char *path = fs_numbered_path(LOG_DIR "/paddock", "log-", end.segment);
    struct memory_fs *before = disk_copy(server);
    spoil_from(server, path, world_between(world, SEGMENT_HEADER_BYTES, synced - 1));
    struct error loss = server_find_loss(server);
    /* The snapshot may cover the damage. */
    CHECK(world, loss.code != 0 || server_find_log_end(server, &mark).next_index == end.next_index,
          "lost entries are noticed", "server %" PRIu64 " would start without them", server->id);
    CHECK(world, loss.code == 0 || strstr(loss.text, path), "damage is named", "%s", loss.text);
    world->counters[COUNT_CUT_LOGS]++;
    if (is_alone || loss.code == 0) {
        disk_replace(server, before);
    } else {
        memory_fs_free(before);
        note_loss(server);
    }
    free(path);
}

/* A snapshot from the leader replaces all that came before it, so there is then nothing to fall back to. */
void disk_damage_newest_snapshot(struct server *server)
{
    struct disk *disk = &server->disk;
    uint64_t *indexes;
    size_t count = list_numbered(disk, DATA_DIR "/paddock", "snapshot-", &indexes);
    if (count > 0 && indexes[0] > disk->received_index) {
        char *path = fs_numbered_path(DATA_DIR "/paddock", "snapshot-", indexes[0]);
        flip_some_byte(server, path);
        server->world->counters[COUNT_DAMAGED_SNAPSHOTS]++;
        free(path);
    }
    free(indexes);
}
