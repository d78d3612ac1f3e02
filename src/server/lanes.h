/* The disk threads, one for each of the store's lanes. The loop never waits for them. */
#pragma once

#include "admin/admin.h"

struct lanes;

struct lanes_options {
    struct store *store;
    struct disk_metrics *metrics;
    uint32_t sync_warning_ms;
    /* On the loop's thread, in each lane's order. It takes the job. */
    void (*done)(void *arg, struct store_job *job);
    void *arg;
};

struct lanes *lanes_start(uv_loop_t *loop, const struct lanes_options *options);
/* Jobs gather until lanes_kick, so that a turn wakes a thread once and its appends share a sync. */
void lanes_submit(struct lanes *lanes, struct store_job *job);
void lanes_kick(struct lanes *lanes);
/* Drops the jobs that are left. The memory goes once the loop has run dry. False if a thread hangs in the
 * kernel: the store is then still in use, and the process can only exit. */
bool lanes_stop(struct lanes *lanes);
