/* What a server keeps on disk: a small meta record, the log, snapshots, and perhaps a seed.
 * The store gives their contents no meaning. It checksums and versions them, and makes them durable.
 *
 * Work arrives as jobs in two lanes. Each lane is run by one thread at a time, in order,
 * so that a large file never holds up a log sync. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"

struct fs; /* store/fs.h */
struct store;

/* Immutable once made. Only the thread that submits jobs counts references. */
struct log_entry {
    uint64_t index, term;
    uint32_t references;
    uint32_t size;
    uint8_t type;
    uint8_t payload[];
};

#define LOG_ENTRY_BYTES_MAX (512 * MIB)
#define STORE_META_BYTES_MAX (2 * KIB)

/* With one reference. The payload is `head` followed by `tail`. */
struct log_entry *log_entry_new(uint64_t index, uint64_t term, uint8_t type, struct slice head,
                                struct slice tail);
struct log_entry *log_entry_hold(struct log_entry *entry);
void log_entry_release(struct log_entry *entry);

/* The end of a sync in the log's files. Positions only rise, also when entries are replaced. */
struct log_position {
    uint64_t segment, offset; /* segment 0 is before the first */
    uint64_t next_index;
};

/* How far the log of that ensemble is known to be synced. */
struct log_mark {
    uint64_t ensemble_id;
    struct log_position synced;
};

enum store_lane { STORE_LANE_LOG, STORE_LANE_BULK, STORE_LANES };

/* A snapshot is a run of chunks, named by its log index. The seed is a file of the same kind. */
#define STORE_SEED UINT64_MAX

/* Our own snapshot and one from the leader can be under way together. */
enum store_draft { STORE_DRAFT_OWN, STORE_DRAFT_RECEIVED, STORE_DRAFTS };

enum store_job_kind {
    /* The log lane. A job that changes something is durable when it is done. */
    STORE_SAVE_META, /* `bytes` replace the meta record */
    /* `entries` replace the log from the first one's index on; `index` is known committed; gives
       `mark.synced` */
    STORE_APPEND,
    STORE_READ_ENTRIES, /* gives `entries` from `index` on: 1 or more, about `size` bytes; ENOENT if gone */
    STORE_COMPACT,      /* entries up to `index` may go */
    STORE_RESET_LOG,    /* all entries go, and the next one will have `index` */

    /* The bulk lane. */
    STORE_WRITE_CHUNK,  /* adds `bytes` to `draft`; `first` starts it afresh */
    STORE_COMMIT_DRAFT, /* `draft` durably becomes snapshot `index`; gives its `size` */
    STORE_DROP_DRAFT,
    STORE_READ_CHUNK, /* gives snapshot `index`'s `bytes` at `offset` (0 first), the next `offset`, `last` */
    STORE_PRUNE,      /* snapshots before `index` go */
    STORE_REMOVE_SNAPSHOT, /* snapshot `index` goes */
    STORE_SAVE_MARK,       /* `mark` is stored */
    STORE_RETIRE_SEED,     /* the seed durably stops being one; `keep` leaves it under another name */
};

/* The job owns `bytes` and one reference to each entry. */
struct store_job {
    struct list_link link;
    enum store_job_kind kind;
    enum store_draft draft;
    uint64_t index, offset, size;
    bool first, last, keep;
    struct buf bytes;
    struct log_entry **entries;
    size_t entry_count;
    struct log_mark mark;
    uint64_t tag, tag2;  /* the submitter's */
    struct error *error; /* NULL on success. After a failed chunk, its draft's later jobs fail too. */
};

struct store_job *store_job_new(enum store_job_kind kind);
void store_job_free(struct store_job *job);
enum store_lane store_job_lane(const struct store_job *job);

enum store_progress {
    STORE_IDLE, /* the queue is empty, and so is the store's own list of chores */
    STORE_MORE, /* call again */
    STORE_FULL, /* log lane only: the front job found no room and stays queued. Call again after a pause. */
};

/* Blocks for one step: moves jobs from the front of `queue` to the end of `done`, or does one short chore.
 * All appends at the front share one sync. A log job that ends in an error, such as a failed sync, leaves
 * the store unusable; only ENOENT from STORE_READ_ENTRIES does not. */
enum store_progress store_run(struct store *store, enum store_lane lane, struct list *queue,
                              struct list *done);

/* Start-up. These block, and come before any job. */

struct store_options {
    const char *data_dir, *log_dir; /* files go in a folder "paddock" under each, made if missing */
    size_t segment_bytes;           /* 0 for the default; tests use small ones */
    bool read_only;                 /* change nothing and take no lock; only reading jobs may follow */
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
 * within the last sync's records is cut off and logged, if it is past the mark. Earlier damage is an error
 * naming file and offset; the entries in `range` can still be read. */
int store_recover_log(struct store *store, store_record_visitor visit, void *arg,
                      struct store_log_range *range, struct error *err);

/* Where the seed lives, for store/image.h to write. Lent until store_close. */
const char *store_seed_path(const struct store *store);
/* Durably removes the log, the snapshots and, last of all, the meta record. The seed stays. */
int store_erase(struct store *store, struct error *err);
/* Moves the log and the snapshots into a new folder beside "paddock" in both places, with a copy of the meta
 * record. If it is cut short, what is left never passes for a whole log. Close the store afterwards. */
int store_set_aside(struct store *store, struct error *err);
/* For a clean stop, after the last job: marks the whole log as synced. */
int store_mark_log(struct store *store, uint64_t ensemble_id, struct error *err);
