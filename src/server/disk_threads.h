/* The disk threads, one for each of the store's queues. The loop never waits for them. */
#pragma once

#include "monitor/status.h"

#include <uv.h>

struct disk_threads;

struct disk_threads_options {
    struct store *store;
    struct disk_metrics *metrics;
    uint32_t sync_warning_ms;
    /* On the loop's thread, in each queue's order. It takes the job. */
    void (*done)(void *arg, struct store_job *job);
    void *arg;
};

struct disk_threads *disk_threads_start(uv_loop_t *loop, const struct disk_threads_options *options);
/* Jobs gather until disk_threads_kick, so that a turn wakes a thread once and its appends share a sync. */
void disk_threads_submit(struct disk_threads *disk, struct store_job *job);
void disk_threads_kick(struct disk_threads *disk);
/* Drops the jobs that are left. The memory goes once the loop has run dry. False if a thread hangs in the
 * kernel: the store is then still in use, and the process can only exit. */
bool disk_threads_stop(struct disk_threads *disk);
