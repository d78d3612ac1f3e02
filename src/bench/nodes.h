/* The nodes that a benchmark works on, all under a root of its own:
 *
 *     ROOT/007/node-0000001007    those that are read and written, dealt out over the folders
 *     ROOT/live/node-0000000042   ephemeral ones, and the names of watches */
#pragma once

#include "bench/load.h"

#define BENCH_LIVE_FOLDER "/live"
#define BENCH_LIVE_PREFIX "/live/node-"

enum { BENCH_FOLDERS = 1000 };

struct workload_size {
    uint64_t connections, depth, count, duration_ms;
    uint64_t write_percent, rate; /* of the requests to random nodes; the rest read */
};

/* Set `load`'s fields and the next two, then call bench_open. */
struct bench {
    struct load load;
    uint64_t folder_count, value_bytes;

    /* Of the running workload. */
    struct workload_size size;
    struct load_result result;

    char *root;
    bool has_root;
    uint64_t folders_made, nodes_made; /* those that were asked for, so after a failure some may be missing */
    int64_t last_ticket;
    uint64_t changed_ns, random;
    struct buf path, value;
};

static inline struct bench *bench_of(const struct load_session *session)
{
    return CONTAINER_OF(session->load, struct bench, load);
}

void bench_open(struct bench *bench);
void bench_close(struct bench *bench);

/* Each is built in `path`, and lent until the next. `rest` follows the root. */
struct slice bench_path(struct bench *bench, const char *rest);
struct slice bench_node_path(struct bench *bench, uint64_t number);
struct slice bench_live_path(struct bench *bench, uint64_t number);

void bench_send_create(struct load_session *session, struct slice path, enum wire_create_mode mode);
void bench_send_set(struct load_session *session, struct slice path);
void bench_send_delete(struct load_session *session, struct slice path);
void bench_send_read(struct load_session *session, enum wire_opcode opcode, struct slice path, bool watch);

/* These open sessions of their own. */
void bench_make_root(struct bench *bench);
void bench_remove_all(struct bench *bench);

/* These use the open sessions. */
void bench_make_folders(struct bench *bench);
/* Adds `count` nodes to those that there are. `result` may be NULL. */
void bench_make_nodes(struct bench *bench, uint64_t count, uint64_t depth, struct load_result *result);
/* Lets every session see all that was written. */
void bench_sync(struct bench *bench);
