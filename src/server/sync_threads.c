/* With one sync at a time, a write waits for the one under way and then for its own, on the leader and again
 * on a follower. On a slow disk the log's thread therefore only writes, and a ring of threads syncs:
 *
 *     one at a time   |--- 1 ---|--- 2 ---|--- 3 ---|
 *     overlapping     |--- 1 ---|
 *                       |--- 2 ---|
 *                         |--- 3 ---|
 *
 * Syncs are spaced evenly, or a burst would take all threads and leave the rest to wait. Where the disk
 * cannot overlap them, the kernel merges those that wait. A quick disk gains less than the hop to a thread
 * costs. */
#include "server/sync_threads.h"

#include "server/process.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 8, UNSPACED_MAX = 3, SLOW_US = 1000, TIMES_AVERAGED = 8, SLOW_STREAK = 8 };

struct sync_thread {
    struct sync_threads *all;
    pthread_t handle;
    sem_t go;
    struct store_sync *sync; /* NULL while it is idle */
    uint64_t took_us;
    atomic_bool ended, stopping;
};

struct sync_threads {
    struct store *store;
    void (*wake)(void *arg);
    void *arg;
    uint64_t begun, collected; /* counts of syncs; each has the next thread in the ring */
    uint64_t last_begun_us, typical_us;
    unsigned slow_streak;
    struct sync_thread ring[THREADS];
};

struct sync_threads *sync_threads_new(struct store *store, void (*wake)(void *arg), void *arg)
{
    return MUST_NEW(struct sync_threads, store, wake, .arg = arg);
}

static void *run_thread(void *arg)
{
    struct sync_thread *thread = arg;
    for (;;) {
        if (sem_wait(&thread->go) != 0) {
            continue;
        }
        if (thread->stopping) {
            return NULL;
        }
        uint64_t began_us = process_monotonic_us(NULL);
        store_sync_run(thread->sync);
        thread->took_us = process_monotonic_us(NULL) - began_us;
        thread->ended = true;
        thread->all->wake(thread->all->arg);
    }
}

void sync_threads_note_time(struct sync_threads *threads, uint64_t took_us)
{
    /* Capped, so that one stall does not space the syncs after it far apart. */
    uint64_t counted_us = MIN(took_us, 2 * threads->typical_us + SLOW_US);
    threads->typical_us = (threads->typical_us * (TIMES_AVERAGED - 1) + counted_us) / TIMES_AVERAGED;
    threads->slow_streak = took_us < SLOW_US ? 0 : MIN(threads->slow_streak + 1, SLOW_STREAK);
}

bool sync_threads_collect(struct sync_threads *threads, struct list *done, uint64_t *took_us)
{
    struct sync_thread *oldest = &threads->ring[threads->collected % THREADS];
    if (!oldest->ended) {
        return false;
    }
    store_sync_end(threads->store, oldest->sync, done);
    *took_us = oldest->took_us;
    oldest->sync = NULL;
    oldest->ended = false;
    threads->collected++;
    return true;
}

static void begin(struct sync_threads *threads, struct store_sync *sync)
{
    struct sync_thread *thread = &threads->ring[threads->begun++ % THREADS];
    if (thread->all == NULL) {
        thread->all = threads;
        (void)sem_init(&thread->go, 0, 0);
        thread->handle = process_start_joinable_thread("paddock-sync", run_thread, thread);
    }
    thread->sync = sync;
    (void)sem_post(&thread->go);
}

bool sync_threads_run(struct sync_threads *threads, struct list *queue, uint64_t *pause_us)
{
    uint64_t out = threads->begun - threads->collected;
    *pause_us = PAUSE_UNTIL_WOKEN;
    if (threads->slow_streak < SLOW_STREAK || list_empty(queue) || out == THREADS) {
        return out > 0;
    }
    uint64_t now_us = process_monotonic_us(NULL);
    uint64_t due_us = threads->last_begun_us + threads->typical_us / THREADS;
    if (out >= UNSPACED_MAX && now_us < due_us) {
        *pause_us = due_us - now_us;
        return true;
    }
    struct store_sync *sync = store_sync_begin(threads->store, queue);
    if (sync) {
        begin(threads, sync);
        threads->last_begun_us = now_us;
        *pause_us = 0;
    }
    return sync || out > 0;
}

void sync_threads_free(struct sync_threads *threads, struct list *done)
{
    for (uint64_t number = threads->collected; number < threads->collected + THREADS; number++) {
        struct sync_thread *thread = &threads->ring[number % THREADS];
        if (thread->all) {
            thread->stopping = true;
            (void)sem_post(&thread->go);
            (void)pthread_join(thread->handle, NULL);
        }
        if (thread->sync) {
            store_sync_end(threads->store, thread->sync, done);
        }
    }
    free(threads);
}
