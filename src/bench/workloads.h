/* What `paddock bench` can measure. */
#pragma once

#include "bench/nodes.h"

struct workload {
    const char *name;
    /* The defaults. A field that is 0 has no meaning for it. No depth is one request at a time. */
    struct workload_size size;
    bool has_extra_session; /* the last, which watches the others or wakes them */
    int32_t session_timeout_ms;
    /* Runs on the open sessions, and is not measured. If NULL, no sessions are opened for the workload. */
    void (*prepare)(struct bench *bench);
    void (*measure)(struct bench *bench);
};

/* The first few run when none is named. */
enum { BENCH_USUAL_WORKLOADS = 7 };

/* Ends with a zeroed one. */
extern const struct workload bench_workloads[];
