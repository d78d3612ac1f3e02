/* What `paddock bench` can measure. */
#pragma once

#include "bench/nodes.h"

struct workload {
    const char *name;
    /* The defaults. A field that is 0 has no meaning for it. No depth is one request at a time. */
    struct workload_size size;
    bool usual;             /* runs when none is named */
    bool has_extra_session; /* the last, which watches the others or wakes them */
    int32_t session_timeout_ms;
    /* Runs on the open sessions, and is not measured. If NULL, no sessions are opened for the workload. */
    void (*prepare)(struct bench *bench);
    void (*measure)(struct bench *bench);
};

/* Ends with a zeroed one. */
extern const struct workload bench_workloads[];
