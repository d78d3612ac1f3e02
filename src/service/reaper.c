/* The leader's sweep for empty containers and TTL nodes, a slice a turn. It only names them in the log:
 * each server checks again, as it applies the entry, that they are still due. */
#include "service/internal.h"

/* Paths may be long, and an entry has a limit. */
#define ENTRY_BYTES (256 * KIB)

enum { NODES_PER_TURN = 1000, MINUTE_MS = 60000 };

struct sweep {
    struct service *service;
    struct buf paths;
};

/* If the log has no room, the next sweep finds them again. */
static void decree(struct sweep *sweep)
{
    (void)cluster_decree(sweep->service->cluster, ENTRY_REAP, buf_slice(&sweep->paths));
    sweep->paths.len = 0;
}

static void note_due(void *arg, struct slice path)
{
    struct sweep *sweep = arg;
    struct reaper *reaper = &sweep->service->reaper;
    if (reaper->reaped_this_minute < sweep->service->options.reaps_per_minute_max) {
        reaper->reaped_this_minute++;
        buf_put_sized(&sweep->paths, path);
    }
    if (sweep->paths.len >= ENTRY_BYTES) {
        decree(sweep);
    }
}

void reaper_run(struct service *service)
{
    struct reaper *reaper = &service->reaper;
    if (!service->expiry.leading || service->now_ms < reaper->due_ms) {
        return;
    }
    if (service->now_ms >= reaper->minute_ends_ms) {
        reaper->minute_ends_ms = service->now_ms + MINUTE_MS;
        reaper->reaped_this_minute = 0;
    }
    const struct cluster_host *host = cluster_host(service->cluster);
    struct sweep sweep = {service, {0}};
    if (state_find_reapable(service_state(service), host->wall_clock_ms(host->arg), NODES_PER_TURN, note_due,
                            &sweep)) {
        reaper->due_ms = service->now_ms + service->options.reap_interval_ms;
    }
    if (sweep.paths.len > 0) {
        decree(&sweep);
    }
    buf_free(&sweep.paths);
}
