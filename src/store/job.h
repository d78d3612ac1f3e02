/* What can be asked of the store once it is open. A job that changes something is durable when it is done. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"

/* Immutable once it is in a log. Only the thread that submits jobs counts references. */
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

static inline struct slice log_entry_payload(const struct log_entry *entry)
{
    return slice_of(entry->payload, entry->size);
}

/* Consecutive entries, with one reference to each. A zeroed one is empty. */
struct store_entries {
    struct log_entry **all;
    size_t count;
};

/* Takes the reference. */
void store_entries_add(struct store_entries *entries, struct log_entry *entry);
/* Leaves it empty. */
void store_entries_free(struct store_entries *entries);

/* The end of a sync in the log's files. Positions only rise, also when entries are replaced. */
struct log_position {
    uint64_t segment, offset; /* segment 0 is before the first */
    uint64_t next_index;
    uint64_t salt, commit_index; /* these tell the log from another with the same numbers */
};

/* How far the log of that ensemble is known to be synced. */
struct log_mark {
    uint64_t ensemble_id;
    struct log_position synced;
};

/* Each queue is run by one thread at a time, in order, so that a large file never holds up a log sync. */
enum store_queue { STORE_QUEUE_LOG, STORE_QUEUE_BULK, STORE_QUEUES };

/* A snapshot is a run of chunks, named by its log index. The seed is a file of the same kind. */
#define STORE_SEED UINT64_MAX

/* Our own snapshot and one from the leader can be under way together, each in a temporary file. */
enum store_temporary { STORE_SNAPSHOT_OWN, STORE_SNAPSHOT_RECEIVED, STORE_TEMPORARIES };

enum store_job_kind {
    /* The log queue. */
    STORE_SAVE_META,
    STORE_APPEND,
    STORE_READ_ENTRIES,
    STORE_COMPACT,
    STORE_RESET_LOG,

    /* The bulk queue. */
    STORE_WRITE_CHUNK,
    STORE_FINISH_SNAPSHOT,
    STORE_DROP_SNAPSHOT,
    STORE_READ_CHUNK,
    STORE_PRUNE,
    STORE_REMOVE_SNAPSHOT,
    STORE_SAVE_MARK,
    STORE_RETIRE_SEED,
};

/* The entries replace the log from the first one's index on. */
struct store_append {
    struct store_entries entries;
    uint64_t commit_index;
    struct log_position synced; /* result */
};

/* Fails with ENOENT if the first is gone. */
struct store_read_entries {
    uint64_t first_index, bytes;
    struct store_entries entries; /* result: one or more, of about that many bytes */
};

/* After one has failed, the later jobs for that file fail too. */
struct store_write_chunk {
    enum store_temporary file;
    bool first; /* starts the file afresh */
    struct buf bytes;
};

/* The temporary file becomes the snapshot of that index. */
struct store_finish_snapshot {
    enum store_temporary file;
    uint64_t index;
    uint64_t size; /* result */
};

struct store_read_chunk {
    uint64_t index;
    uint64_t offset;  /* 0 for the first; the job moves it to the next chunk */
    struct buf bytes; /* result */
    bool last;        /* result */
};

/* It owns its buffers and entries. */
struct store_job {
    enum store_job_kind kind;
    union {
        struct buf save_meta;
        struct store_append append;
        struct store_read_entries read_entries;
        uint64_t compact_through;  /* entries up to this index may go */
        uint64_t reset_next_index; /* all entries go, and the next one will have this index */
        struct store_write_chunk write_chunk;
        struct store_finish_snapshot finish_snapshot;
        enum store_temporary drop_snapshot;
        struct store_read_chunk read_chunk;
        uint64_t prune_before; /* snapshots before this index go */
        uint64_t remove_snapshot;
        struct log_mark save_mark;
        bool keep_seed; /* under another name */
    };
    struct error *error; /* NULL on success */

    /* The submitter's: whom to tell, and which of its attempts the job belongs to. */
    void (*done)(void *arg, struct store_job *job);
    void *arg;
    uint64_t attempt;
    /* For the thread that runs it to fill in, on the first of the appends that share a sync. */
    bool timed;
    uint64_t took_us;

    struct list_link link;
};

/* Moves it to the heap. */
struct store_job *store_job_new(struct store_job job);
void store_job_free(struct store_job *job);
enum store_queue store_job_queue(const struct store_job *job);

#define STORE_JOB_OF(pointer) CONTAINER_OF(pointer, struct store_job, link)

/* NULL if the list is empty. */
static inline struct store_job *store_job_pop(struct list *jobs)
{
    return list_empty(jobs) ? NULL : STORE_JOB_OF(list_pop(jobs));
}
