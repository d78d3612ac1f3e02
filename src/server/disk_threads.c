/* Each of the store's queues has a thread, so that writing a snapshot never delays a sync of the log.
 *
 * A job moves through four lists: `gathered` while the loop's turn lasts, `inbox` until the thread takes it,
 * `queue` until it is done, and `outbox` until the loop collects it. Jobs are made and freed only on the
 * loop's thread, since that changes reference counts that are not atomic. */
#include "server/disk_threads.h"

#include "base/log.h"
#include "server/process.h"
#include "server/sync_threads.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { FULL_DISK_PAUSE_US = 100 * 1000, STOP_WAIT_US = 5000 * 1000 };

struct disk_thread {
    struct disk_threads *disk;
    enum store_queue id;
    pthread_t handle;
    struct list gathered; /* the loop's own */
    struct list queue;    /* the thread's own, until it has ended */
    _Atomic bool stopping;

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t wake;
    struct list inbox, outbox;
    bool woken;
};

struct disk_threads {
    struct disk_threads_options options;
    uv_async_t finished;
    struct log_limit log_limit;
    struct disk_thread all[STORE_QUEUES];
};

static void move_all(struct list *from, struct list *to)
{
    for (struct list_link *link; (link = list_pop(from));) {
        list_append(to, link);
    }
}

static void free_jobs(struct list *jobs)
{
    while (!list_empty(jobs)) {
        store_job_free(store_job_pop(jobs));
    }
}

/* Returns false when it is to stop. */
static bool await_work(struct disk_thread *thread, uint64_t pause_us)
{
    (void)pthread_mutex_lock(&thread->mutex);
    if (!thread->woken && pause_us == PAUSE_UNTIL_WOKEN) {
        (void)pthread_cond_wait(&thread->wake, &thread->mutex);
    } else if (!thread->woken && pause_us > 0) {
        struct timespec until = process_deadline(CLOCK_MONOTONIC, (long)pause_us);
        (void)pthread_cond_clockwait(&thread->wake, &thread->mutex, CLOCK_MONOTONIC, &until);
    }
    thread->woken = false;
    move_all(&thread->inbox, &thread->queue);
    (void)pthread_mutex_unlock(&thread->mutex);
    return !thread->stopping;
}

/* `jobs` may be empty. */
static void wake_with(struct disk_thread *thread, struct list *jobs)
{
    (void)pthread_mutex_lock(&thread->mutex);
    move_all(jobs, &thread->inbox);
    thread->woken = true;
    (void)pthread_mutex_unlock(&thread->mutex);
    (void)pthread_cond_signal(&thread->wake);
}

static void on_sync_ended(void *thread)
{
    wake_with(thread, &(struct list){0});
}

static void hand_back(struct disk_thread *thread, struct sync_threads *syncs, struct list *done,
                      uint64_t took_us)
{
    struct store_job *first = STORE_JOB_OF(done->first);
    if (first->kind == STORE_APPEND) {
        first->timed = true;
        first->took_us = took_us;
        sync_threads_note_time(syncs, took_us);
    }
    (void)pthread_mutex_lock(&thread->mutex);
    move_all(done, &thread->outbox);
    (void)pthread_mutex_unlock(&thread->mutex);
    (void)uv_async_send(&thread->disk->finished);
}

/* Returns how long to pause. The bulk queue has no appends, so its syncs never overlap. */
static uint64_t take_step(struct disk_thread *thread, struct sync_threads *syncs)
{
    struct list done = {0};
    for (uint64_t took_us; sync_threads_collect(syncs, &done, &took_us);) {
        hand_back(thread, syncs, &done, took_us);
    }
    uint64_t pause_us;
    if (sync_threads_run(syncs, &thread->queue, &pause_us)) {
        return pause_us;
    }
    uint64_t start_ns = uv_hrtime();
    enum store_progress progress = store_run(thread->disk->options.store, thread->id, &thread->queue, &done);
    if (!list_empty(&done)) {
        hand_back(thread, syncs, &done, (uv_hrtime() - start_ns) / 1000);
    }
    return progress == STORE_IDLE ? PAUSE_UNTIL_WOKEN : progress == STORE_FULL ? FULL_DISK_PAUSE_US : 0;
}

static void *run_thread(void *arg)
{
    struct disk_thread *thread = arg;
    struct sync_threads *syncs = sync_threads_new(thread->disk->options.store, on_sync_ended, thread);
    for (uint64_t pause_us = 0; await_work(thread, pause_us);) {
        pause_us = take_step(thread, syncs);
    }
    sync_threads_free(syncs, &thread->queue);
    return NULL;
}

static void note_sync(struct disk_threads *disk, uint64_t took_us)
{
    histogram_add(&disk->options.metrics->sync_us, took_us, 1);
    if (took_us / 1000 > disk->options.sync_warning_ms) {
        disk->options.metrics->slow_syncs++;
        if (log_limit_allows(&disk->log_limit, uv_now(disk->finished.loop))) {
            log_warn("a sync of the log took %" PRIu64 " ms, and writes wait for it", took_us / 1000);
        }
    }
}

static void on_finished(uv_async_t *handle)
{
    struct disk_threads *disk = handle->data;
    for (struct disk_thread *thread = disk->all; thread < disk->all + STORE_QUEUES; thread++) {
        (void)pthread_mutex_lock(&thread->mutex);
        struct list done = thread->outbox;
        thread->outbox = (struct list){0};
        (void)pthread_mutex_unlock(&thread->mutex);
        for (struct store_job *job; (job = store_job_pop(&done));) {
            if (job->timed) {
                note_sync(disk, job->took_us);
            }
            disk->options.done(disk->options.arg, job);
        }
    }
}

struct disk_threads *disk_threads_start(uv_loop_t *loop, const struct disk_threads_options *options)
{
    static const char *const names[STORE_QUEUES] = {"paddock-log", "paddock-bulk"};
    struct disk_threads *disk = MUST_NEW(struct disk_threads, .options = *options);
    int rc = uv_async_init(loop, &disk->finished, on_finished);
    ASSERT(rc == 0);
    disk->finished.data = disk;

    for (enum store_queue id = 0; id < STORE_QUEUES; id++) {
        struct disk_thread *thread = &disk->all[id];
        *thread = (struct disk_thread){disk, id, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .wake = PTHREAD_COND_INITIALIZER};
        thread->handle = process_start_joinable_thread(names[id], run_thread, thread);
    }
    return disk;
}

void disk_threads_submit(struct disk_threads *disk, struct store_job *job)
{
    list_append(&disk->all[store_job_queue(job)].gathered, &job->link);
}

void disk_threads_kick(struct disk_threads *disk)
{
    for (struct disk_thread *thread = disk->all; thread < disk->all + STORE_QUEUES; thread++) {
        if (!list_empty(&thread->gathered)) {
            wake_with(thread, &thread->gathered);
        }
    }
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

bool disk_threads_stop(struct disk_threads *disk)
{
    struct timespec until = process_deadline(CLOCK_REALTIME, STOP_WAIT_US);
    for (struct disk_thread *thread = disk->all; thread < disk->all + STORE_QUEUES; thread++) {
        thread->stopping = true;
        wake_with(thread, &thread->gathered);
        if (pthread_timedjoin_np(thread->handle, NULL, &until) != 0) {
            return false;
        }
        free_jobs(&thread->inbox);
        free_jobs(&thread->queue);
        free_jobs(&thread->outbox);
    }
    uv_close((uv_handle_t *)&disk->finished, on_closed);
    return true;
}
