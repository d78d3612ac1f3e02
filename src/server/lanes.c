#include "server/lanes.h"

#include "base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

enum { FULL_DISK_PAUSE_MS = 100, STOP_WAIT_MS = 5000, TIMINGS_MAX = 16 };

struct lane {
    struct lanes *lanes;
    enum store_lane id;
    pthread_t thread;
    struct list gathered; /* the loop's own */

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t wake;
    struct list inbox, outbox;
    bool stopping;
    size_t timing_count;
    uint64_t timings_us[TIMINGS_MAX]; /* of the syncs behind the outbox */
};

struct lanes {
    struct lanes_options options;
    uv_async_t finished;
    struct log_limit log_limit;
    struct lane all[STORE_LANES];
};

static void move_all(struct list *from, struct list *to)
{
    for (struct list_link *link; (link = list_pop(from));) {
        list_append(to, link);
    }
}

static void free_jobs(struct list *jobs)
{
    for (struct list_link *link; (link = list_pop(jobs));) {
        store_job_free(CONTAINER_OF(link, struct store_job, link));
    }
}

static struct timespec in_ms(clockid_t clock, long ms)
{
    struct timespec at;
    (void)clock_gettime(clock, &at);
    long nanoseconds = at.tv_nsec + ms % 1000 * 1000000;
    return (struct timespec){at.tv_sec + ms / 1000 + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* Returns false when it is to stop. */
static bool await_work(struct lane *lane, enum store_progress progress, struct list *queue)
{
    (void)pthread_mutex_lock(&lane->mutex);
    if (progress == STORE_FULL && !lane->stopping) {
        struct timespec until = in_ms(CLOCK_MONOTONIC, FULL_DISK_PAUSE_MS);
        (void)pthread_cond_clockwait(&lane->wake, &lane->mutex, CLOCK_MONOTONIC, &until);
    }
    while (progress == STORE_IDLE && list_empty(&lane->inbox) && !lane->stopping) {
        (void)pthread_cond_wait(&lane->wake, &lane->mutex);
    }
    move_all(&lane->inbox, queue);
    bool stopping = lane->stopping;
    (void)pthread_mutex_unlock(&lane->mutex);
    return !stopping;
}

static void hand_back(struct lane *lane, struct list *done, uint64_t took_us)
{
    bool synced = CONTAINER_OF(done->first, struct store_job, link)->kind == STORE_APPEND;
    (void)pthread_mutex_lock(&lane->mutex);
    move_all(done, &lane->outbox);
    if (synced && lane->timing_count < TIMINGS_MAX) {
        lane->timings_us[lane->timing_count++] = took_us;
    }
    (void)pthread_mutex_unlock(&lane->mutex);
    (void)uv_async_send(&lane->lanes->finished);
}

static void *run_lane(void *arg)
{
    struct lane *lane = arg;
    struct list queue = {0};
    for (enum store_progress progress = STORE_MORE; await_work(lane, progress, &queue);) {
        struct list done = {0};
        uint64_t start_ns = uv_hrtime();
        progress = store_run(lane->lanes->options.store, lane->id, &queue, &done);
        if (!list_empty(&done)) {
            hand_back(lane, &done, (uv_hrtime() - start_ns) / 1000);
        }
    }
    /* Only the loop's thread may count an entry's references. */
    (void)pthread_mutex_lock(&lane->mutex);
    move_all(&queue, &lane->inbox);
    (void)pthread_mutex_unlock(&lane->mutex);
    return NULL;
}

static void note_sync(struct lanes *lanes, uint64_t took_us)
{
    histogram_add(&lanes->options.metrics->sync_us, took_us, 1);
    if (took_us / 1000 > lanes->options.sync_warning_ms) {
        lanes->options.metrics->slow_syncs++;
        if (log_limit_allows(&lanes->log_limit, uv_now(lanes->finished.loop))) {
            log_warn("a sync of the log took %" PRIu64 " ms, and writes wait for it", took_us / 1000);
        }
    }
}

static void on_finished(uv_async_t *handle)
{
    struct lanes *lanes = handle->data;
    for (struct lane *lane = lanes->all; lane < lanes->all + STORE_LANES; lane++) {
        uint64_t timings_us[TIMINGS_MAX];
        (void)pthread_mutex_lock(&lane->mutex);
        struct list done = lane->outbox;
        size_t timing_count = lane->timing_count;
        memcpy(timings_us, lane->timings_us, sizeof timings_us);
        lane->outbox = (struct list){0};
        lane->timing_count = 0;
        (void)pthread_mutex_unlock(&lane->mutex);
        for (size_t i = 0; i < timing_count; i++) {
            note_sync(lanes, timings_us[i]);
        }
        for (struct list_link *link; (link = list_pop(&done));) {
            lanes->options.done(lanes->options.arg, CONTAINER_OF(link, struct store_job, link));
        }
    }
}

struct lanes *lanes_start(uv_loop_t *loop, const struct lanes_options *options)
{
    static const char *const names[STORE_LANES] = {"paddock-log", "paddock-bulk"};
    struct lanes *lanes = must_zalloc(sizeof *lanes);
    lanes->options = *options;
    int rc = uv_async_init(loop, &lanes->finished, on_finished);
    ASSERT(rc == 0);
    lanes->finished.data = lanes;

    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &before);
    for (enum store_lane id = 0; id < STORE_LANES; id++) {
        struct lane *lane = &lanes->all[id];
        *lane =
            (struct lane){lanes, id, .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&lane->thread, NULL, run_lane, lane) != 0) {
            panic(__FILE__, __LINE__, "no thread can be started");
        }
        (void)pthread_setname_np(lane->thread, names[id]);
    }
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return lanes;
}

void lanes_submit(struct lanes *lanes, struct store_job *job)
{
    list_append(&lanes->all[store_job_lane(job)].gathered, &job->link);
}

void lanes_kick(struct lanes *lanes)
{
    for (struct lane *lane = lanes->all; lane < lanes->all + STORE_LANES; lane++) {
        if (!list_empty(&lane->gathered)) {
            (void)pthread_mutex_lock(&lane->mutex);
            move_all(&lane->gathered, &lane->inbox);
            (void)pthread_mutex_unlock(&lane->mutex);
            (void)pthread_cond_signal(&lane->wake);
        }
    }
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

bool lanes_stop(struct lanes *lanes)
{
    struct timespec until = in_ms(CLOCK_REALTIME, STOP_WAIT_MS);
    for (struct lane *lane = lanes->all; lane < lanes->all + STORE_LANES; lane++) {
        (void)pthread_mutex_lock(&lane->mutex);
        lane->stopping = true;
        (void)pthread_mutex_unlock(&lane->mutex);
        (void)pthread_cond_signal(&lane->wake);
        if (pthread_timedjoin_np(lane->thread, NULL, &until) != 0) {
            return false;
        }
        free_jobs(&lane->gathered);
        free_jobs(&lane->inbox);
        free_jobs(&lane->outbox);
    }
    uv_close((uv_handle_t *)&lanes->finished, on_closed);
    return true;
}
