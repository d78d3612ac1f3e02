/* Opens the folders, and hands each job to the part that does it. The two queues share nothing mutable. */
#include "store/store.h"

#include "base/log.h"
#include "store/history.h"
#include "store/mark.h"
#include "store/snapshots.h"
#include "store/wal.h"

#include <errno.h>
#include <stdlib.h>

#define META_NAME "meta"
#define MARK_NAME "synced"
#define SEGMENT_BYTES_DEFAULT (16 * MIB)

static const struct format meta_format = {"PDKMETAR", 1, "meta record"};
static const struct format mark_format = {"PDKSYNCD", 1, "record of the synced log"};

struct store {
    struct fs *fs;
    char *data_dir, *log_dir; /* the folders "paddock" */
    struct fs_file *data_lock, *log_lock;
    bool read_only, keeps_history;

    /* The log queue's. */
    struct two_copy_file meta;
    struct wal wal;
    bool recovered;
    bool read_only_log; /* it is damaged or has lost its end, and appending would hide that */
    bool short_of_room;
    struct error failure; /* if its code is set, every log job ends with it */

    /* The bulk queue's. */
    struct snapshots snapshots;
    struct two_copy_file mark;
};

/* The two locks have different names, so the two folders may be one, by whatever path. */
static int claim_dir(struct fs *fs, const char *dir, const char *lock_name, struct fs_file **lock,
                     struct error *err)
{
    char *path = must_format("%s/%s", dir, lock_name);
    int rc = fs_make_dirs(fs, dir, err);
    rc = rc != 0 ? rc : fs_open(fs, path, FS_UPDATE_OR_CREATE, lock, err);
    if (rc == 0) {
        rc = fs->lock(*lock);
        if (rc == EWOULDBLOCK) {
            error_invalid(err, "another server uses the folder %s: it holds the lock on %s", dir, path);
            err->code = rc;
        } else if (rc != 0) {
            error_set(err, rc, "lock %s", path);
        }
    }
    free(path);
    return rc != 0 ? rc : fs_sync_dir(fs, dir, err);
}

static int drop_history(const struct store *store, size_t *count, struct error *err)
{
    int rc = history_drop(store->fs, store->log_dir, count, err);
    return rc != 0 ? rc : history_drop(store->fs, store->data_dir, count, err);
}

/* After a failure with that code. True if trying again may now succeed. */
static bool history_makes_room(const struct store *store, int code)
{
    size_t count = 0;
    if (store->keeps_history && (code == ENOSPC || code == EDQUOT)) {
        (void)drop_history(store, &count, &(struct error){0});
    }
    if (count > 0) {
        log_warn("the disk is full, so the history from before the oldest snapshot has been removed");
    }
    return count > 0;
}

static int survey(struct store *store, struct store_contents *contents, struct error *err)
{
    int rc = two_copy_load(&store->meta, store->read_only, err);
    if (rc == 0) {
        contents->meta = buf_slice(&store->meta.loaded);
    } else if (rc != ENOENT) {
        return rc;
    }
    rc = mark_load(&store->mark, store->read_only, &contents->mark, err);
    store->wal.marked = contents->mark.synced;
    rc = rc != 0 ? rc : snapshots_survey(&store->snapshots, store->read_only, contents, err);
    if (rc == 0) {
        rc = wal_exists(&store->wal, &contents->has_log, err);
        contents->log_dir_failed = rc != 0;
    }
    return rc;
}

struct store *store_open(struct fs *fs, const struct store_options *options, struct store_contents *contents,
                         struct error *err)
{
    struct store *store = MUST_NEW(struct store, fs, .read_only = options->read_only);
    store->data_dir = must_format("%s/paddock", options->data_dir);
    store->log_dir = must_format("%s/paddock", options->log_dir ? options->log_dir : options->data_dir);
    two_copy_init(&store->meta, fs, store->data_dir, META_NAME, &meta_format);
    wal_init(&store->wal, fs, store->log_dir,
             options->segment_bytes ? options->segment_bytes : SEGMENT_BYTES_DEFAULT);
    snapshots_init(&store->snapshots, fs, store->data_dir);
    two_copy_init(&store->mark, fs, store->data_dir, MARK_NAME, &mark_format);
    store->keeps_history = store->wal.keeps_history = store->snapshots.keeps_history = options->keeps_history;

    *contents = (struct store_contents){0};
    int rc = 0;
    if (!store->read_only) {
        rc = claim_dir(fs, store->data_dir, "data.lock", &store->data_lock, err);
        if (rc == 0) {
            rc = claim_dir(fs, store->log_dir, "log.lock", &store->log_lock, err);
            contents->log_dir_failed = rc != 0;
        }
        rc = rc != 0 || store->keeps_history ? rc : drop_history(store, &(size_t){0}, err);
    }
    if (rc != 0 || survey(store, contents, err) != 0) {
        *contents = (struct store_contents){.log_dir_failed = contents->log_dir_failed};
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (!store) {
        return;
    }
    snapshots_free(&store->snapshots);
    wal_free(&store->wal);
    two_copy_free(&store->mark);
    two_copy_free(&store->meta);
    fs_close(store->log_lock);
    fs_close(store->data_lock);
    free(store->log_dir);
    free(store->data_dir);
    free(store);
}

int store_read_snapshot(struct store *store, uint64_t index, store_chunk_visitor visit, void *arg,
                        uint64_t *size, struct error *err)
{
    char *path = snapshots_path(&store->snapshots, index);
    int rc = snapshot_file_read(store->fs, path, visit, arg, size, err);
    free(path);
    return rc;
}

void store_ignore_mark(struct store *store)
{
    store->wal.marked = (struct log_position){0};
}

int store_recover_log(struct store *store, uint64_t snapshot_index, store_record_visitor visit, void *arg,
                      struct store_log_range *range, struct error *err)
{
    struct wal *wal = &store->wal;
    ASSERT(wal->manifest.file == NULL);
    struct error loss = {0};
    int rc = wal_recover(wal, store->read_only, snapshot_index, visit, arg, &loss, err);
    store->recovered = true;
    store->read_only_log = rc != 0 || loss.code != 0;
    *range = (struct store_log_range){wal_first_index(wal), wal->next_index, wal->committed, wal->end, loss};
    return rc;
}

const char *store_seed_path(const struct store *store)
{
    return store->snapshots.seed_path;
}

int store_erase(struct store *store, struct error *err)
{
    ASSERT(!store->read_only);
    /* A member's copy of its server lines ends with its membership. */
    char *lines = must_format("%s/server-lines", store->data_dir);
    int rc = fs_remove(store->fs, lines, err);
    free(lines);
    rc = rc != 0 ? rc : two_copy_remove(&store->mark, err);
    rc = rc != 0 ? rc : fs_sync_dir(store->fs, store->data_dir, err);
    rc = rc != 0 ? rc : wal_erase(&store->wal, err);
    rc = rc != 0 ? rc : snapshots_prune(&store->snapshots, STORE_SEED, err);
    trash_clear(&store->snapshots.trash);
    rc = rc != 0 ? rc : drop_history(store, &(size_t){0}, err);
    rc = rc != 0 ? rc : two_copy_remove(&store->meta, err);
    rc = rc != 0 ? rc : fs_sync_dir(store->fs, store->data_dir, err);
    store->recovered = rc == 0;
    return rc;
}

/* Laid out as a data folder, so that `paddock inspect` and the other tools read it as one. */
static char *aside_path(const char *dir, unsigned number)
{
    return must_format("%s-aside-%u/paddock", dir, number);
}

/* The meta record is copied last, so a folder without one is from an attempt that was cut short. */
static int choose_aside_number(struct store *store, unsigned *number, struct error *err)
{
    int rc = 0;
    *number = 0;
    for (bool taken = true; taken && rc == 0;) {
        char *dir = aside_path(store->data_dir, ++*number);
        rc = fs_find(store->fs, dir, META_NAME, &taken, err);
        free(dir);
    }
    return rc;
}

int store_set_aside(struct store *store, struct error *err)
{
    ASSERT(!store->read_only);
    struct fs *fs = store->fs;
    unsigned number;
    int rc = choose_aside_number(store, &number, err);
    char *data_to = aside_path(store->data_dir, number);
    char *log_to = aside_path(store->log_dir, number);
    struct two_copy_file meta;
    two_copy_init(&meta, fs, data_to, META_NAME, &meta_format);
    rc = rc != 0 ? rc : drop_history(store, &(size_t){0}, err);
    rc = rc != 0 ? rc : fs_make_dirs(fs, data_to, err);
    rc = rc != 0 ? rc : fs_make_dirs(fs, log_to, err);
    rc = rc != 0 ? rc : fs_move(fs, store->log_dir, MANIFEST_NAME, log_to, err);
    rc = rc != 0 ? rc : fs_move(fs, store->data_dir, SNAPSHOT_PREFIX, data_to, err);
    rc = rc != 0 ? rc : fs_move(fs, store->data_dir, MARK_NAME, data_to, err);
    rc = rc != 0 ? rc : fs_move(fs, store->log_dir, SEGMENT_PREFIX, log_to, err);
    rc = rc != 0 ? rc : two_copy_save(&meta, buf_slice(&store->meta.loaded), err);
    if (rc == 0) {
        log_warn("this server's log and snapshots are now in the folder paddock-aside-%u under dataDir and "
                 "dataLogDir. Remove it once you have no more use for it",
                 number);
    }
    two_copy_free(&meta);
    free(log_to);
    free(data_to);
    return rc;
}

int store_mark_log(struct store *store, uint64_t ensemble_id, struct error *err)
{
    bool sound = store->recovered && !store->read_only_log && store->wal.end.segment != 0;
    return sound ? mark_save(&store->mark, (struct log_mark){ensemble_id, store->wal.end}, err) : 0;
}

static struct store_job *front_job(const struct store *store, enum store_queue which,
                                   const struct list *queue)
{
    struct store_job *job = STORE_JOB_OF(queue->first);
    ASSERT(store_job_queue(job) == which);
    ASSERT(!store->read_only || job->kind == STORE_READ_ENTRIES || job->kind == STORE_READ_CHUNK);
    return job;
}

static void finish(struct list *queue, struct list *done, size_t count, const struct error *failure)
{
    for (size_t i = 0; i < count; i++) {
        struct store_job *job = store_job_pop(queue);
        if (failure) {
            job->error = must_alloc(sizeof *job->error);
            *job->error = *failure;
        }
        list_append(done, &job->link);
    }
}

static int run_log_jobs(struct store *store, const struct list *queue, size_t *count, struct error *err)
{
    struct store_job *job = front_job(store, STORE_QUEUE_LOG, queue);
    ASSERT(store->recovered || job->kind == STORE_SAVE_META);
    switch (job->kind) {
    case STORE_SAVE_META:
        ASSERT(job->save_meta.len <= STORE_META_BYTES_MAX);
        return two_copy_save(&store->meta, buf_slice(&job->save_meta), err);
    case STORE_APPEND:
        ASSERT(!store->read_only_log);
        return wal_append(&store->wal, queue, count, err);
    case STORE_READ_ENTRIES:
        return wal_read(&store->wal, &job->read_entries, err);
    case STORE_COMPACT:
        return wal_compact(&store->wal, job->compact_through, err);
    default:
        return wal_reset(&store->wal, job->reset_next_index, err);
    }
}

/* The compaction that would make room may be waiting behind the job that needs it. So it takes effect
 * early, as far as it leaves alone what the jobs before it replace or read. */
static int compact_early(struct store *store, const struct list *queue, struct error *err)
{
    uint64_t needed = UINT64_MAX;
    uint64_t index = 0;
    for (struct list_link *link = queue->first; link; link = link->next) {
        const struct store_job *job = STORE_JOB_OF(link);
        if (job->kind == STORE_APPEND && job->append.entries.count > 0) {
            needed = MIN(needed, job->append.entries.all[0]->index);
        } else if (job->kind == STORE_READ_ENTRIES) {
            needed = MIN(needed, MAX(job->read_entries.first_index, 1));
        } else if (job->kind == STORE_COMPACT) {
            index = MAX(index, MIN(job->compact_through, needed - 1));
        }
    }
    return index > 0 ? wal_compact(&store->wal, index, err) : 0;
}

/* Returns false if the front job must wait for room. */
static bool step_log_queue(struct store *store, struct list *queue, struct list *done)
{
    if (store->failure.code != 0) {
        finish(queue, done, 1, &store->failure);
        return true;
    }
    struct error err;
    size_t count = 1;
    int rc = run_log_jobs(store, queue, &count, &err);
    if (history_makes_room(store, rc)) {
        return true;
    }
    if (fs_is_shortage(rc)) {
        if (!store->short_of_room) {
            log_warn("%s; the log waits until there is room", err.text);
        }
        store->short_of_room = true;
        rc = compact_early(store, queue, &err);
        if (rc == 0 || fs_is_shortage(rc)) {
            return false;
        }
    } else if (rc == 0 && store->short_of_room) {
        log_info("there is room in %s again", store->log_dir);
        store->short_of_room = false;
    }
    if (rc != 0 && (rc != ENOENT || STORE_JOB_OF(queue->first)->kind != STORE_READ_ENTRIES)) {
        store->failure = err;
    }
    finish(queue, done, count, rc == 0 ? NULL : &err);
    return true;
}

static bool can_sweep(const struct store *store)
{
    return store->failure.code == 0 && wal_has_garbage(&store->wal);
}

static enum store_progress run_log_queue(struct store *store, struct list *queue, struct list *done)
{
    if (can_sweep(store) && (list_empty(queue) || wal_sweep_is_due(&store->wal))) {
        wal_sweep(&store->wal);
    } else if (!list_empty(queue) && !step_log_queue(store, queue, done)) {
        if (!can_sweep(store)) {
            return STORE_FULL;
        }
        wal_sweep(&store->wal);
    }
    return list_empty(queue) && !can_sweep(store) ? STORE_IDLE : STORE_MORE;
}

static enum store_progress run_bulk_queue(struct store *store, struct list *queue, struct list *done)
{
    struct snapshots *snapshots = &store->snapshots;
    trash_step(&snapshots->trash);
    if (!list_empty(queue)) {
        struct error err;
        struct store_job *job = front_job(store, STORE_QUEUE_BULK, queue);
        int rc = job->kind == STORE_SAVE_MARK ? mark_save(&store->mark, job->save_mark, &err)
                                              : snapshots_run(snapshots, job, &err);
        (void)history_makes_room(store, rc);
        finish(queue, done, 1, rc == 0 ? NULL : &err);
    }
    return list_empty(queue) && trash_empty(&snapshots->trash) ? STORE_IDLE : STORE_MORE;
}

enum store_progress store_run(struct store *store, enum store_queue which, struct list *queue,
                              struct list *done)
{
    return which == STORE_QUEUE_LOG ? run_log_queue(store, queue, done) : run_bulk_queue(store, queue, done);
}

struct store_sync {
    struct fs_file *file;
    struct list jobs;
    size_t job_count;
    struct error failure;
};

struct store_sync *store_sync_begin(struct store *store, struct list *queue)
{
    if (front_job(store, STORE_QUEUE_LOG, queue)->kind != STORE_APPEND || store->failure.code != 0 ||
        store->short_of_room || wal_sweep_is_due(&store->wal)) {
        return NULL;
    }
    ASSERT(store->recovered && !store->read_only_log);
    size_t job_count = 0;
    struct fs_file *file = wal_write_unsynced(&store->wal, queue, &job_count);
    if (file == NULL) {
        return NULL;
    }
    struct store_sync *sync = MUST_NEW(struct store_sync, file, .job_count = job_count);
    (void)error_set(&sync->failure, ECANCELED, "sync the log");
    finish(queue, &sync->jobs, job_count, NULL);
    return sync;
}

void store_sync_run(struct store_sync *sync)
{
    sync->failure.code = fs_sync(sync->file, &sync->failure);
}

void store_sync_end(struct store *store, struct store_sync *sync, struct list *done)
{
    /* After a failure there may be a hole, so the syncs behind it count for nothing. */
    if (store->failure.code == 0 && sync->failure.code == 0) {
        wal_note_synced(&store->wal, STORE_JOB_OF(sync->jobs.last)->append.synced);
    } else if (store->failure.code == 0) {
        store->failure = sync->failure;
    }
    finish(&sync->jobs, done, sync->job_count, store->failure.code != 0 ? &store->failure : NULL);
    fs_close(sync->file);
    free(sync);
}
