/* The log: a run of numbered segments, and a manifest that says which numbers belong to it.
 *
 * Only the last segment is written to. Entries are replaced by starting a new segment at a lower index,
 * which overrules the earlier ones from there on. So each change other than a plain append is one atomic
 * save of the manifest, and a file that the manifest does not name is garbage whenever it turns up.
 *
 * An operation that fails with a shortage (fs_is_shortage) can be tried again. */
#pragma once

#include "store/segment.h"
#include "store/trash.h"
#include "store/two_copy_file.h"

#define MANIFEST_NAME "log-manifest"

struct wal {
    struct fs *fs;
    const char *dir; /* lent */
    size_t segment_bytes;
    bool keeps_history; /* set by the owner */

    struct two_copy_file manifest;
    bool manifest_stale; /* memory is ahead of the disk */

    struct segment *segments;
    size_t segment_count;
    uint64_t next_number;
    uint64_t next_index;
    uint64_t committed;

    struct appender out;                        /* to the last segment */
    uint64_t synced, written, reserved, zeroed; /* offsets in it */
    struct log_position end;                    /* of the last sync */
    struct log_position marked;                 /* what recovery must find; set by the owner */

    uint64_t garbage_number; /* from this segment up to the first live one, files are yet to be removed */
    struct trash trash;
    uint64_t unswept_bytes; /* appended while there was garbage, and not yet matched by sweeps */
};

void wal_init(struct wal *wal, struct fs *fs, const char *dir, size_t segment_bytes);
void wal_free(struct wal *wal);
int wal_exists(const struct wal *wal, bool *exists, struct error *err);
/* If the log ends before `marked`, it fills in `loss` and changes no segment. */
int wal_recover(struct wal *wal, bool read_only, uint64_t snapshot_index, store_record_visitor visit,
                void *arg, struct error *loss, struct error *err);
/* Durably removes all of the log's files, readable or not. */
int wal_erase(struct wal *wal, struct error *err);

uint64_t wal_first_index(const struct wal *wal);
/* Stores with one sync the append at the front of `queue` and those that continue it. Says how many. */
int wal_append(struct wal *wal, const struct list *queue, size_t *job_count, struct error *err);
/* Writes those appends and leaves the sync to the caller, who gets a file of its own for that. NULL, and
 * nothing has changed, if they do not just go on in the last segment, or if anything fails. */
struct fs_file *wal_write_unsynced(struct wal *wal, const struct list *queue, size_t *job_count);
/* In the order of the writes. `end` is the last job's. */
void wal_note_synced(struct wal *wal, struct log_position end);
int wal_read(struct wal *wal, struct store_read_entries *job, struct error *err);
int wal_compact(struct wal *wal, uint64_t index, struct error *err);
int wal_reset(struct wal *wal, uint64_t next_index, struct error *err);

/* Compacting and resetting leave files behind, of which each sweep removes a little. */
bool wal_has_garbage(const struct wal *wal);
/* Whether to sweep although jobs wait, or a log that is never idle would fill the disk. */
bool wal_sweep_is_due(const struct wal *wal);
void wal_sweep(struct wal *wal);

/* Between wal.c and wal_recovery.c. */

int wal_load_manifest(struct wal *wal, bool read_only, uint64_t *end_number, struct error *err);
/* A segment's file that has vanished is damage, so this never gives ENOENT. */
int wal_open_segment(const struct wal *wal, uint64_t number, enum fs_mode mode, struct fs_file **file,
                     struct error *err);
void wal_add_segment(struct wal *wal, const struct segment *segment);
/* The index from which later segments overrule the one at `position`; UINT64_MAX for the last. */
uint64_t wal_segment_limit(const struct wal *wal, size_t position);
/* Removes or keeps as history, though not durably, each segment file that the manifest does not name. */
int wal_remove_strays(struct wal *wal, struct error *err);
int wal_unreadable_entry(const struct fs_file *file, uint64_t offset, uint64_t index, struct error *err);
