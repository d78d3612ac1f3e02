#include "service/reaper.h"

/* Paths may be long, and an entry has a limit. */
#define ENTRY_BYTES (256 * KIB)

enum { NODES_PER_TURN = 1000, MINUTE_MS = 60000 };

struct reaper {
    const struct service_context *context;
    uint64_t due_ms, minute_ends_ms;
    uint32_t reaped_this_minute;
    struct buf paths; /* found and not yet proposed; empty between turns */
};

struct reaper *reaper_new(const struct service_context *context)
{
    return MUST_NEW(struct reaper, context, .due_ms = context->now_ms + context->options.reap_interval_ms);
}

/* If the log has no room, the next sweep finds them again. */
static void propose_paths(struct reaper *reaper)
{
    (void)cluster_propose_as_leader(reaper->context->cluster,
                                    (struct entry){ENTRY_REAP, .reaped = buf_slice(&reaper->paths)});
    buf_free(&reaper->paths);
}

static void note_due(void *arg, struct slice path)
{
    struct reaper *reaper = arg;
    if (reaper->reaped_this_minute < reaper->context->options.reaps_per_minute_max) {
        reaper->reaped_this_minute++;
        buf_put_sized(&reaper->paths, path);
    }
    if (reaper->paths.len >= ENTRY_BYTES) {
        propose_paths(reaper);
    }
}

void reaper_run(struct reaper *reaper)
{
    const struct service_context *context = reaper->context;
    if (context->now_ms < reaper->due_ms) {
        return;
    }
    if (context->now_ms >= reaper->minute_ends_ms) {
        reaper->minute_ends_ms = context->now_ms + MINUTE_MS;
        reaper->reaped_this_minute = 0;
    }
    int64_t time_ms = cluster_wall_clock_ms(context->cluster);
    if (state_find_reapable(cluster_state(context->cluster), time_ms, NODES_PER_TURN, note_due, reaper)) {
        reaper->due_ms = context->now_ms + context->options.reap_interval_ms;
    }
    if (reaper->paths.len > 0) {
        propose_paths(reaper);
    }
}
