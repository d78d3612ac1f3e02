/* What a server keeps on disk: a small meta record, the log, snapshots, and perhaps a seed.
 * The store gives their contents no meaning. It checksums and versions them, and makes them durable. */
#pragma once

#include "store/job.h"

struct fs; /* store/fs.h */
struct store;

enum store_progress {
    STORE_IDLE, /* the queue is empty, and so is the store's own list of chores */
    STORE_MORE, /* call again */
    STORE_FULL, /* log queue only: the front job found no room and stays queued. Call again after a pause. */
};

/* Blocks for one step: moves jobs from the front of `queue` to the end of `done`, or does one short chore.
 * All appends at the front share one sync. A log job that ends in an error, such as a failed sync, leaves
 * the store unusable; only ENOENT from STORE_READ_ENTRIES does not. */
enum store_progress store_run(struct store *store, enum store_queue which, struct list *queue,
                              struct list *done);

/* On a slow disk, syncs of the log can overlap, so that an append need not wait for the one under way. While
 * any is out, store_run must not be called for the log queue. */
struct store_sync;
/* Writes the appends at the front of `queue`, and takes them. NULL if the next step is store_run's. */
struct store_sync *store_sync_begin(struct store *store, struct list *queue);
/* Blocks, on any thread. */
void store_sync_run(struct store_sync *sync);
/* In the order in which they began. Frees it, and moves its jobs to `done`. If it never ran, they fail. */
void store_sync_end(struct store *store, struct store_sync *sync, struct list *done);

/* Start-up. These block, and come before any job. */

struct store_options {
    const char *data_dir, *log_dir; /* files go in a folder "paddock" under each, made if missing */
    size_t segment_bytes;           /* 0 for the default; tests use small ones */
    bool read_only;                 /* change nothing and take no lock; only reading jobs may follow */
    bool keeps_history;             /* see store/history.h; otherwise any that it finds is removed */
};

struct store_contents {
    struct slice meta;         /* null if none was ever saved; lent until the first job runs */
    const uint64_t *snapshots; /* newest first; lent likewise */
    size_t snapshot_count;
    struct log_mark mark; /* zeroed if there is none */
    bool has_seed;
    bool has_log;        /* false if no log was ever started here, or its folder was emptied */
    bool log_dir_failed; /* the only field set when store_open fails: false if it was `data_dir` */
};

/* Locks both folders and syncs what a killed process may have left unsynced. `fs` must outlive the store. */
struct store *store_open(struct fs *fs, const struct store_options *options, struct store_contents *contents,
                         struct error *err);
void store_close(struct store *store);

/* Visitors stop a read by returning nonzero, having filled in `err`. What they get is lent. */
typedef int (*store_chunk_visitor)(void *arg, struct slice chunk, struct error *err);
/* Reads a snapshot or the seed to its end, and gives the file's size. An error names the file and offset. */
int store_read_snapshot(struct store *store, uint64_t index, store_chunk_visitor visit, void *arg,
                        uint64_t *size, struct error *err);

struct store_record {
    uint64_t index, term;
    uint8_t type;
    struct slice payload;
};
typedef int (*store_record_visitor)(void *arg, const struct store_record *record, struct error *err);

struct store_log_range {
    uint64_t first, next; /* equal if the log is empty; 1 and 1 if there is none */
    uint64_t committed;   /* the highest index that an append called committed */
    struct log_position end;
    struct error
        loss; /* if its code is set, the log ends before the mark, and only reading jobs may follow */
};

/* Before store_recover_log, if the mark is left from another ensemble's log. */
void store_ignore_mark(struct store *store);
/* Checks the whole log and visits each live entry once, in order. Call it once, before any log job. Damage
 * within the last syncs' records is cut off and logged, if it is past the mark. Earlier damage is an error
 * naming file and offset; the entries in `range` can still be read. Damage up to `snapshot_index` loses
 * nothing, and is skipped: the visits then go on at a later index, and the entries before it cannot be read.
 */
int store_recover_log(struct store *store, uint64_t snapshot_index, store_record_visitor visit, void *arg,
                      struct store_log_range *range, struct error *err);

/* Where the seed lives, for store/snapshot_file.h to write. Lent until store_close. */
const char *store_seed_path(const struct store *store);
/* Durably removes the log, the snapshots, the history and, last of all, the meta record. The seed stays. */
int store_erase(struct store *store, struct error *err);
/* Moves the log and the snapshots into a new folder beside "paddock" in both places, with a copy of the meta
 * record. If it is cut short, what is left never passes for a whole log. The history goes. Close the store
 * afterwards. */
int store_set_aside(struct store *store, struct error *err);
/* For a clean stop, after the last job: marks the whole log as synced. */
int store_mark_log(struct store *store, uint64_t ensemble_id, struct error *err);
