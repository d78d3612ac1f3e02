#include "server/history_thread.h"

#include "base/clock.h"
#include "base/log.h"
#include "past/job.h"
#include "server/process.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { TRIM_EVERY_US = 1000 * 1000, STOP_WAIT_US = 5000 * 1000, NICENESS = 5 };
/* A second change to a folder may leave its time as it was, for this long on the coarsest file systems. */
enum { FOLDER_TIME_GRAIN_MS = 2000 };
/* Of all the answers that are being made or held, and at most this share of what the tree may take. */
#define ANSWERS_BYTES_MAX (1024 * MIB)
enum { ANSWERS_SHARE = 4 };

struct history_thread {
    const struct config *config;
    uint64_t tree_bytes_max;
    pthread_t handle;
    _Atomic bool stopping;
    _Atomic int64_t start_ms; /* of the oldest files; 0 until they have been looked at */
    _Atomic uint64_t kept_bytes;

    /* The thread's own. */
    struct past_files files;
    struct list answered;
    bool has_failed, needs_survey;
    struct timespec folder_times[2]; /* as they were last seen */
    uint64_t changed_ms;             /* when that was news */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t wake;
    struct list waiting;
};

static struct past_job *job_at(struct list_link *link)
{
    return CONTAINER_OF(link, struct past_job, link);
}

/* Returns the bytes of the answers that stay. */
static uint64_t free_abandoned(struct list *jobs)
{
    uint64_t bytes = 0;
    LIST_EACH (link, jobs) {
        if (job_at(link)->is_abandoned) {
            list_remove(jobs, link);
            past_job_free(job_at(link));
        } else {
            bytes += job_at(link)->rows.len;
        }
    }
    return bytes;
}

static int64_t floor_ms(const struct history_thread *thread)
{
    return process_wall_clock_ms(NULL) - (int64_t)thread->config->history.retain_s * 1000;
}

static uint64_t free_bytes(const char *dir)
{
    struct statvfs facts;
    return statvfs(dir, &facts) == 0 ? (uint64_t)facts.f_bavail * facts.f_frsize : UINT64_MAX / 2;
}

static void look_at_folders(struct history_thread *thread, uint64_t now_ms)
{
    const char *dirs[] = {thread->files.snapshots.dir, thread->files.log.dir};
    for (size_t i = 0; i < ARRAY_COUNT(dirs); i++) {
        struct stat facts = {0};
        struct timespec *seen = &thread->folder_times[i];
        if (stat(dirs[i], &facts) != 0 || facts.st_ctim.tv_sec != seen->tv_sec ||
            facts.st_ctim.tv_nsec != seen->tv_nsec) {
            *seen = facts.st_ctim;
            thread->changed_ms = now_ms;
            thread->needs_survey = true;
        }
    }
}

static int survey(struct history_thread *thread, struct error *err)
{
    int rc = past_files_survey(&thread->files, process_wall_clock_ms(NULL), err);
    if (rc == 0) {
        const struct past_base *oldest = past_files_oldest(&thread->files);
        thread->start_ms = oldest ? oldest->time_ms : 0;
        thread->kept_bytes = past_files_kept_bytes(&thread->files);
    }
    return rc;
}

/* History never takes more than it leaves free. The last survey holds until a file is made, renamed or
 * removed. */
static void trim(struct history_thread *thread)
{
    struct past_files *files = &thread->files;
    struct error err;
    size_t removed = 0;
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    look_at_folders(thread, now_ms);
    int rc = thread->needs_survey ? survey(thread, &err) : 0;
    uint64_t data_free = free_bytes(files->snapshots.dir), log_free = free_bytes(files->log.dir);
    uint64_t room = (MIN(data_free, log_free) + thread->kept_bytes) / 2;
    uint64_t bytes_max = MIN(room, (uint64_t)thread->config->history.size_mib * MIB);
    rc =
        rc != 0 ? rc : past_files_trim(files, floor_ms(thread), bytes_max, &thread->stopping, &removed, &err);
    rc = rc != 0 || removed == 0 ? rc : survey(thread, &err);
    if (rc != 0 && !thread->has_failed) {
        log_warn("could not trim the history, and will try again: %s", err.text);
    }
    thread->has_failed = rc != 0;
    thread->needs_survey = rc != 0 || now_ms - thread->changed_ms < FOLDER_TIME_GRAIN_MS;
}

static void answer(struct history_thread *thread, struct past_job *job, uint64_t held_bytes)
{
    uint64_t tree_bytes_max = thread->tree_bytes_max ? thread->tree_bytes_max : UINT64_MAX / 2;
    uint64_t answers_max = MIN(ANSWERS_BYTES_MAX, tree_bytes_max / ANSWERS_SHARE);
    /* The writes that were under way can take a tree a little past its limit. Others' answers must not keep
     * the super user from a full tree. */
    uint64_t bytes_max = tree_bytes_max + tree_bytes_max / 8 - (job->is_supers ? 0 : held_bytes);
    past_job_run(job, &thread->files,
                 (struct past_bounds){floor_ms(thread), bytes_max, answers_max - MIN(held_bytes, answers_max),
                                      slice_of_text(thread->config->auth.any_sasl_user)});
    thread->needs_survey = true; /* The job's own may have failed, or it may have found damage. */
    list_append(&thread->answered, &job->link);
    job->is_done = true;
}

/* NULL if none has come within the time between two trims. */
static struct past_job *await_job(struct history_thread *thread)
{
    struct timespec until = process_deadline(CLOCK_MONOTONIC, TRIM_EVERY_US);
    (void)pthread_mutex_lock(&thread->mutex);
    if (list_empty(&thread->waiting) && !thread->stopping) {
        (void)pthread_cond_clockwait(&thread->wake, &thread->mutex, CLOCK_MONOTONIC, &until);
    }
    (void)free_abandoned(&thread->waiting);
    struct list_link *next = list_pop(&thread->waiting);
    (void)pthread_mutex_unlock(&thread->mutex);
    return next ? job_at(next) : NULL;
}

static void *run(void *arg)
{
    struct history_thread *thread = arg;
    (void)setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
    while (!thread->stopping) {
        trim(thread);
        struct past_job *job = await_job(thread);
        bool had_answers = !list_empty(&thread->answered);
        uint64_t held_bytes = free_abandoned(&thread->answered);
        if (job) {
            answer(thread, job, held_bytes);
        } else if (had_answers && list_empty(&thread->answered)) {
            (void)malloc_trim(0);
        }
    }
    return NULL;
}

struct history_thread *history_thread_start(const struct config *config, uint64_t tree_bytes_max)
{
    if (config->history.retain_s == 0) {
        return NULL;
    }
    struct history_thread *thread =
        MUST_NEW(struct history_thread, config, tree_bytes_max,
                 .files = past_files_of(fs_posix(), config->data_dir, config->data_log_dir),
                 .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER);
    thread->handle = process_start_joinable_thread("paddock-history", run, thread);
    return thread;
}

bool history_thread_stop(struct history_thread *thread)
{
    if (thread == NULL) {
        return true;
    }
    (void)pthread_mutex_lock(&thread->mutex);
    thread->stopping = true;
    (void)pthread_mutex_unlock(&thread->mutex);
    (void)pthread_cond_signal(&thread->wake);
    struct timespec until = process_deadline(CLOCK_REALTIME, STOP_WAIT_US);
    if (pthread_timedjoin_np(thread->handle, NULL, &until) != 0) {
        return false;
    }
    (void)free_abandoned(&thread->waiting);
    (void)free_abandoned(&thread->answered);
    past_files_free(&thread->files);
    free(thread);
    return true;
}

static void submit(void *arg, struct past_job *job)
{
    struct history_thread *thread = arg;
    (void)pthread_mutex_lock(&thread->mutex);
    (void)free_abandoned(&thread->waiting);
    (job->is_supers ? list_prepend : list_append)(&thread->waiting, &job->link);
    (void)pthread_mutex_unlock(&thread->mutex);
    (void)pthread_cond_signal(&thread->wake);
}

static int64_t reach_ms(void *arg)
{
    const struct history_thread *thread = arg;
    int64_t start_ms = thread->start_ms, earliest_ms = floor_ms(thread);
    return start_ms == 0 ? 0 : MAX(start_ms, earliest_ms);
}

struct service_history history_thread_hooks(struct history_thread *thread)
{
    return thread ? (struct service_history){thread, submit, reach_ms} : (struct service_history){0};
}

void history_thread_measure(struct history_thread *thread, struct host_metrics *metrics)
{
    metrics->history_start_s = thread ? reach_ms(thread) / 1000 : 0;
    metrics->history_bytes = thread ? thread->kept_bytes : 0;
}
