#include "server/memory.h"

#include "server/cgroup.h"

#include <malloc.h>
#include <sys/resource.h>
#include <uv.h>

/* A server holds two trees while it installs a snapshot, and needs the rest for its log and its clients. */
enum { TREE_PERCENT = 40 };
/* Code, libraries and threads' stacks: what `ulimit -v` and `ulimit -d` count beside the heap. */
#define MAPPED_BYTES (160 * MIB)

/* A trim takes time in proportion to what it gives back, so it must not wait for more than this. */
#define TRIM_AT_ONCE_BYTES (16 * MIB)
enum { TRIM_PAUSE_MS = 1000 };

static uint64_t heap_bytes_within(int resource)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    if (getrlimit((__rlimit_resource_t)resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        return UINT64_MAX;
    }
    (void)mallopt(M_ARENA_MAX, 1); /* Each further one reserves 64 MiB of addresses. */
    return limit.rlim_cur - MIN(MAPPED_BYTES, limit.rlim_cur / 4 * 3);
}

uint64_t memory_prepare(const struct config *config)
{
    /* Batches and chunks come and go all the time. Giving each back costs a page fault every 4 KiB. */
    (void)mallopt(M_MMAP_THRESHOLD, (int)(4 * MIB));
    (void)mallopt(M_TRIM_THRESHOLD, (int)(8 * MIB));
    /* Otherwise small nodes that are freed pile up unmerged, and some later call merges all in one long step.
     */
    (void)mallopt(M_MXFAST, 0);

    const uint64_t limits[] = {cgroup_memory_bytes(""), heap_bytes_within(RLIMIT_AS),
                               heap_bytes_within(RLIMIT_DATA)};
    uint64_t least = uv_get_total_memory();
    for (size_t i = 0; i < ARRAY_COUNT(limits); i++) {
        least = MIN(least, limits[i]);
    }
    return config_is_set(config, &config->tree_memory_mib) ? config->tree_memory_mib * MIB
                                                           : least / 100 * TREE_PERCENT;
}

void memory_trim(struct memory_trimmer *trimmer, uint64_t used_bytes, uint64_t now_ms)
{
    trimmer->peak_bytes = MAX(trimmer->peak_bytes, used_bytes);
    uint64_t freed_bytes = trimmer->peak_bytes - used_bytes;
    if (freed_bytes >= TRIM_AT_ONCE_BYTES ||
        (freed_bytes >= MIB && now_ms - trimmer->trimmed_ms >= TRIM_PAUSE_MS)) {
        (void)malloc_trim(0);
        *trimmer = (struct memory_trimmer){used_bytes, now_ms};
    }
}
