/* Drives a store from one thread, with entries and chunks whose bytes follow from their numbers. */
#pragma once

#include "store/store.h"
#include "support/memory_fs.h"

#define RIG_ENTRIES_MAX 4096

struct rig {
    struct memory_fs *disk; /* NULL on the real file system */
    struct fs *fs;
    struct store_options options;
    struct store *store;
    struct list queue; /* for one of the store's queues at a time */
    struct error err;  /* the latest */
    struct buf logged;

    /* What the latest start found. */
    struct store_contents contents;
    struct store_log_range range;
    uint64_t terms[RIG_ENTRIES_MAX]; /* by index */
};

/* On a disk in memory, with the folders /data and /wal. Collects the operator's log until it is freed. */
struct rig *rig_new(uint64_t seed, size_t segment_bytes);
/* On the real file system, with one folder. `dir` is lent. */
struct rig *rig_new_at(const char *dir, size_t segment_bytes);
void rig_free(struct rig *rig);

/* Closes the store if it is open, opens it, recovers the log, and checks each entry's bytes. */
int rig_start(struct rig *rig);
void rig_stop(struct rig *rig);
int rig_restart(struct rig *rig, enum memory_fs_crash kind);

/* These queue a job. The pointer lasts until the job has run. */
struct store_job *rig_queue(struct rig *rig, enum store_job_kind kind, uint64_t index);
struct store_job *rig_queue_entries(struct rig *rig, uint64_t first, size_t count, uint64_t term,
                                    size_t size);
struct store_job *rig_queue_meta(struct rig *rig, const char *text);
struct store_job *rig_queue_chunk(struct rig *rig, enum store_temporary file, uint64_t number, size_t size);

/* Runs the queue and then the chores. Gives the first job's error, or ENOSPC if jobs wait for room. */
int rig_run(struct rig *rig);
/* Runs the one job in the queue and hands it over. */
struct store_job *rig_take(struct rig *rig);

int rig_append(struct rig *rig, uint64_t first, size_t count, uint64_t term, size_t size);
int rig_do(struct rig *rig, enum store_job_kind kind, uint64_t index);
int rig_write_snapshot(struct rig *rig, uint64_t index, size_t chunk_count, size_t chunk_size);
/* Checks each chunk's bytes. */
int rig_read_snapshot(struct rig *rig, uint64_t index, size_t *chunk_count);

/* The bytes of the entry with this index and term. A chunk has its number for index, and term 0. */
struct buf rig_pattern(uint64_t index, uint64_t term, size_t size);
bool rig_is_pattern(struct slice bytes, uint64_t index, uint64_t term);
/* A chunk visitor that checks patterns. `arg` is a size_t that counts them. */
int rig_count_chunk(void *arg, struct slice chunk, struct error *err);

static inline bool rig_said(const struct rig *rig, const char *words)
{
    return strstr(rig->err.text, words) != NULL;
}

static inline bool rig_logged(const struct rig *rig, const char *words)
{
    return memmem(buf_slice(&rig->logged).data, rig->logged.len, words, strlen(words)) != NULL;
}
